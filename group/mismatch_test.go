package group

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

// attempt is a call on zeros. Its size is a multiple of 8.
type attempt struct {
	kind                     kind
	size, root, number, with int
}

func (a attempt) make(ctx context.Context, g *Group) error {
	switch {
	case a.kind < kindReduce:
		err := checks[a.kind](ctx, g, a.size, a.root)
		if f := (*Failure)(nil); err != nil && !errors.As(err, &f) {
			return fmt.Errorf("no error, but %w", err)
		}
		return err
	case a.kind == kindSplit:
		_, err := g.Split(ctx, 0, 0)
		return err
	}
	return []func(context.Context, *Group, attempt) error{reduceAs[float32], reduceAs[int32], reduceAs[uint32], reduceAs[float64]}[a.number](ctx, g, a)
}

func reduceAs[T Number](ctx context.Context, g *Group, a attempt) error {
	v := make([]T, a.size/int(elementOf[T](false).size()))
	combine := operatorsFor(v)[a.with]
	switch a.kind {
	case kindReduce:
		return Reduce(ctx, g, v, combine, a.root)
	case kindAllreduce:
		return Allreduce(ctx, g, v, combine)
	default:
		return ReduceScatter(ctx, g, slices.Repeat(v, g.size), v, combine)
	}
}

func operatorsFor[T Number]([]T) []func(dst, src []T) {
	for _, all := range []any{
		[]func(dst, src []float32){Sum[float32], Min[float32], Max[float32]},
		[]func(dst, src []float64){Sum[float64], Min[float64], Max[float64]},
		[]func(dst, src []int32){Sum[int32], Min[int32], Max[int32]},
		[]func(dst, src []uint32){Sum[uint32], Min[uint32], Max[uint32]},
	} {
		if found, ok := all.([]func(dst, src []T)); ok {
			return found
		}
	}
	return nil
}

// plain clears what the call does not use.
func (a attempt) plain() attempt {
	if a.kind < kindReduce || a.kind == kindSplit {
		a.number, a.with = 0, 0
	}
	if !a.kind.rooted() {
		a.root = 0
	}
	if a.kind == kindBarrier || a.kind == kindSplit {
		a.size = 0
	}
	return a
}

func randomAttempt(r *rand.Rand, size int) attempt {
	sizes := []int{0, 8, 16, largeAlltoall - 8, largeAlltoall, largeReduce - 8, largeReduce, largeBroadcast, pieceLen + 8}
	return attempt{kindBarrier + kind(r.IntN(int(kindSplit-kindJoin))), sizes[r.IntN(len(sizes))], r.IntN(size), r.IntN(4), r.IntN(3)}
}

// randomMismatch returns a call for each rank. Some differ from the rest, mostly in one respect.
func randomMismatch(r *rand.Rand, size int) []attempt {
	usual := randomAttempt(r, size)
	calls := slices.Repeat([]attempt{usual.plain()}, size)
	for odd := 1 + r.IntN(size); odd > 0 || slices.Equal(calls[1:], calls[:size-1]); odd-- {
		a, other := usual, randomAttempt(r, size)
		switch r.IntN(6) {
		case 0:
			a.kind = other.kind
		case 1:
			a.size = other.size
		case 2:
			a.root = other.root
		case 3:
			a.number = other.number
		case 4:
			a.with = other.with
		default:
			a = other
		}
		calls[r.IntN(size)] = a.plain()
	}
	return calls
}

// sideBySide runs cases that mostly wait, more of them at once than there are cores.
func sideBySide(t *testing.T, count int, test func(t *testing.T, i int)) {
	const lanes = 8
	atOnce(lanes, func(lane int) error {
		for i := lane; i < count; i += lanes {
			t.Run(fmt.Sprint(i), func(t *testing.T) { test(t, i) })
		}
		return nil
	})
}

func TestEveryMismatchIsInvalid(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		seeds, most := 40, min(9, large())
		if jobs.Emulated() {
			seeds = 4
		} else if testenv.Long() {
			seeds = 1500
		}
		sideBySide(t, seeds, func(t *testing.T, seed int) {
			r := rand.New(rand.NewPCG(uint64(seed), 0))
			size := 2 + r.IntN(most-1)
			first, calls := randomAttempt(r, size), randomMismatch(r, size)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			errs := start(t, size).each(func(g *Group) error {
				if err := first.make(ctx, g); err != nil {
					return err
				}
				err := calls[g.rank].make(ctx, g)
				if err == nil && !calls[g.rank].kind.rooted() {
					return errors.New("a call that depends on all ranks succeeded")
				}
				return thenBarrier(ctx, g, err)
			})
			if wantAll(t, errs, fabric.ErrInvalid); t.Failed() || ctx.Err() != nil {
				t.Errorf("the calls were %+v", calls)
			}
		})
	})
}

func TestMismatchesAreDescribed(t *testing.T) {
	onFirstProvider(t)
	ctx := t.Context()
	floats := func(g *Group) error { return Allreduce(ctx, g, make([]float32, 2), Sum) }
	halves := func(with func(dst, src []uint16)) func(*Group) error {
		return func(g *Group) error { return Allreduce(ctx, g, make([]uint16, 2), with) }
	}
	broadcast := func(root int) func(*Group) error {
		return func(g *Group) error { return thenBarrier(ctx, g, g.Broadcast(ctx, make([]byte, 3), root)) }
	}
	const usual = "Allreduce of 2 float32 by Sum"
	cases := []struct {
		calls [2]func(*Group) error
		say   [2]string
	}{
		{[2]func(*Group) error{floats, func(g *Group) error { return g.Barrier(ctx) }}, [2]string{usual, "Barrier"}},
		{[2]func(*Group) error{floats, func(g *Group) error { return Allreduce(ctx, g, []int32{1, 2}, Sum) }}, [2]string{usual, "Allreduce of 2 int32"}},
		{[2]func(*Group) error{halves(SumFloat16), halves(SumBFloat16)}, [2]string{"Allreduce of 2 uint16 by SumFloat16", "Allreduce of 2 uint16 by SumBFloat16"}},
		{[2]func(*Group) error{broadcast(0), broadcast(1)}, [2]string{"Broadcast of 3 bytes with root 0", "Broadcast of 3 bytes with root 1"}},
		{[2]func(*Group) error{broadcast(1), broadcast(0)}, [2]string{"Broadcast of 3 bytes with root 1", "Broadcast of 3 bytes with root 0"}},
		{[2]func(*Group) error{floats, func(g *Group) error {
			g.job.bigEndian = !g.job.bigEndian
			return floats(g)
		}}, [2]string{"Allreduce of 2", "Allreduce of 2 big-endian float32"}},
	}
	sideBySide(t, len(cases), func(t *testing.T, i int) {
		errs := start(t, 2).each(func(g *Group) error { return cases[i].calls[g.rank](g) })
		wantAll(t, errs, fabric.ErrInvalid, "rank 0 called "+cases[i].say[0], "rank 1 called "+cases[i].say[1])
		wantRanks(t, errs, 0, 1)
	})
}

// Rank 0 is a leaf of a gather to rank 2, and rank 1 waits for a broadcast from it.
func TestMismatchWithARankThatOnlySent(t *testing.T) {
	onFirstProvider(t)
	sideBySide(t, 2, func(t *testing.T, leaves int) {
		j := start(t, 3)
		must(t, j.groups[0].Gather(t.Context(), nil, nil, 2))
		if leaves == 1 {
			must(t, j.groups[0].Close())
		}
		wantAll(t, []error{j.groups[1].Broadcast(t.Context(), nil, 0)}, fabric.ErrInvalid, "rank 0 called Gather")
	})
}

func genericSum[T Number](ctx context.Context, g *Group, v []T) error {
	return Allreduce(ctx, g, v, Sum[T])
}

func TestOtherSpellingsOfOneCallMatch(t *testing.T) {
	onFirstProvider(t)
	type metres float64
	must(t, errors.Join(start(t, 4).each(func(g *Group) error {
		switch ctx := t.Context(); g.rank {
		case 0:
			return Allreduce(ctx, g, []metres{1}, Sum)
		case 1:
			return genericSum(ctx, g, []float64{1})
		case 2:
			return Allreduce(ctx, g, []float64{1}, func(dst, src []float64) { Max(dst, dst); Sum(dst, src) })
		default:
			return Allreduce(ctx, g, []float64{1}, Sum)
		}
	})...))
}

// Ranks 0 and 3 never exchange a message.
func TestOperatorsAreComparedAcrossCustomOnes(t *testing.T) {
	onFirstProvider(t)
	own := func(dst, src []int) { Sum(dst, src) }
	wantAll(t, start(t, 4).each(func(g *Group) error {
		return Allreduce(t.Context(), g, []int{1}, []func(dst, src []int){Sum[int], own, own, Max[int]}[g.rank])
	}), fabric.ErrInvalid)
}

func TestBadArgumentsBreakTheGroup(t *testing.T) {
	onFirstProvider(t)
	ctx, buf := t.Context(), make([]byte, 6)
	misuses := []func(g *Group) error{
		func(g *Group) error { return g.Broadcast(ctx, buf, 2) },
		func(g *Group) error { return g.Broadcast(ctx, buf, -1) },
		func(g *Group) error { return g.Gather(ctx, buf[:2], buf, 0) },
		func(g *Group) error { return g.Scatter(ctx, nil, buf, 0) },
		func(g *Group) error { return g.Allgather(ctx, buf, buf) },
		func(g *Group) error { return g.Alltoall(ctx, buf[:3], buf[3:]) },
		func(g *Group) error { return g.Alltoall(ctx, buf[:2], buf[2:]) },
		func(g *Group) error { return g.Alltoall(ctx, buf[:4], buf[2:]) },
		func(g *Group) error { return Allreduce(ctx, g, buf, nil) },
		func(g *Group) error { return Reduce(ctx, g, buf, Sum, 7) },
		func(g *Group) error { return ReduceScatter(ctx, g, buf, make([]byte, 2), Sum) },
		func(g *Group) error { return ReduceScatter(ctx, g, buf, buf[3:], Sum) },
		func(g *Group) error { return g.Start(nil).Wait() },
		func(g *Group) error { return g.Barrier(nil) }, //nolint:staticcheck // the misuse under test
	}
	sideBySide(t, len(misuses), func(t *testing.T, i int) {
		j := start(t, 2)
		errs := append([]error{misuses[i](j.groups[0])}, j.each(func(g *Group) error { return g.Barrier(ctx) })...)
		wantAll(t, errs, fabric.ErrInvalid)
		wantRanks(t, errs, 0)
	})
}
