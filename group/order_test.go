package group

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestStartKeepsTheOrder(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		ctx := t.Context()
		must(t, errors.Join(start(t, 3).each(func(g *Group) error {
			var pending []*Pending
			var errs []error
			gate := make(chan struct{})
			g.Start(func(*Group) error { <-gate; return nil })
			for i := range 40 {
				call := func(g *Group) error { return checks[kindBarrier+kind(i%9)](ctx, g, 4*i*i*i, i%3) }
				if i == 5 {
					close(gate) // so none of those has blocked
				}
				switch {
				case i >= 5 && (i+g.rank)%4 == 0:
					errs = append(errs, call(g))
				case i%7 == 0:
					pending = append(pending, g.Start(func(g *Group) error { g.Start(call); return nil }))
				default:
					pending = append(pending, g.Start(call))
				}
			}
			for _, p := range pending {
				errs = append(errs, p.Wait())
			}
			return errors.Join(errs...)
		})...))
	})
}

func TestOverlappingCallsBreakTheGroup(t *testing.T) {
	onFirstProvider(t)
	j := start(t, 2)
	errs := atOnce(2, func(int) error { return Allreduce(t.Context(), j.groups[0], []int{1}, Sum) })
	<-j.groups[1].Done()
	wantAll(t, append(errs, j.groups[1].Err()), fabric.ErrInvalid, "use Start")
}

// With one processor, and no other rank to wait for, the first call would be over before the second began.
func TestGoroutinesThatRaceAreRefused(t *testing.T) {
	onFirstProvider(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	g := start(t, 1).groups[0]
	atOnce(64, func(int) error { return Allreduce(t.Context(), g, []int{1}, Sum) })
	wantAll(t, []error{g.Err()}, fabric.ErrInvalid, "use Start")
}

func TestMisuseOfStart(t *testing.T) {
	onFirstProvider(t)
	ctx, own := t.Context(), errors.New("the program's own")
	cases := []struct {
		misuse func(g *Group) error
		kind   error
		says   string
	}{
		{func(g *Group) error { return g.Start(func(*Group) error { return g.Barrier(ctx) }).Wait() }, fabric.ErrInvalid, "Group that it is given"},
		{func(g *Group) error {
			started := make(chan struct{})
			p := g.Start(func(*Group) error { <-started; return g.Start(func(*Group) error { return nil }).Wait() })
			close(started)
			return p.Wait()
		}, fabric.ErrInvalid, "Group that it is given"},
		{func(g *Group) error {
			var kept *Group
			must(t, g.Start(func(g *Group) error { kept = g; return nil }).Wait())
			return kept.Barrier(ctx)
		}, fabric.ErrInvalid, "had returned"},
		{func(g *Group) error {
			failed, next := g.Start(func(*Group) error { return own }), g.Start(func(*Group) error { panic("it ran") })
			wantAll(t, []error{failed.Wait()}, own)
			return next.Wait()
		}, fabric.ErrAborted, own.Error()},
		{func(g *Group) error { return g.Start(func(*Group) error { runtime.Goexit(); return nil }).Wait() }, fabric.ErrAborted, "exited"},
	}
	sideBySide(t, len(cases), func(t *testing.T, i int) {
		j := start(t, 2)
		wantAll(t, []error{cases[i].misuse(j.groups[0]), j.groups[1].Barrier(ctx)}, cases[i].kind, cases[i].says)
	})
}

func TestCloseEndsPendingCalls(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		g, began := start(t, 2).groups[0], make(chan struct{})
		long := func(g *Group) error { return g.Broadcast(t.Context(), make([]byte, 8<<20), 0) }
		first, second := g.Start(func(g *Group) error { close(began); return long(g) }), g.Start(long)
		<-began
		must(t, g.Close())
		wantAll(t, []error{first.Wait(), second.Wait()}, fabric.ErrClosed)
	})
}

// Rows and columns of a grid work at once, while the whole job does too.
func TestSplit(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		ctx, size := t.Context(), min(7, large())
		must(t, errors.Join(start(t, size).each(func(g *Group) error {
			row, err := g.Split(ctx, g.rank/3, -g.rank)
			if err != nil {
				return err
			}
			column, err := g.Split(ctx, g.rank%3-1, 0)
			if err != nil {
				return err
			}
			last := min(g.rank/3*3+2, size-1)
			if row.Rank() != last-g.rank || row.Size() != last%3+1 || row.Addr(0) != g.Addr(last) ||
				(column == nil) != (g.rank%3 == 0) || column != nil && column.Rank() != g.rank/3 {
				return fmt.Errorf("rank %d has the wrong place", g.rank)
			}
			groups := []*Group{g, row, column}
			return errors.Join(atOnce(3, func(i int) error {
				if groups[i] == nil {
					return nil
				}
				again, err := groups[i].Split(ctx, 0, 0)
				if err != nil {
					return err
				}
				return errors.Join(checkCollectives(ctx, again), again.Close(), groups[i].Barrier(ctx))
			})...)
		})...))
	})
}

func TestFailuresInAPart(t *testing.T) {
	onFirstProvider(t)
	ctx := t.Context()
	cases := []struct {
		odd   func(part *Group) error
		kind  error
		ranks []int
	}{
		{func(part *Group) error { return part.Broadcast(ctx, nil, 0) }, fabric.ErrInvalid, []int{1, 3}},
		{(*Group).Close, fabric.ErrUnreachable, []int{3}},
	}
	sideBySide(t, len(cases), func(t *testing.T, i int) {
		errs := start(t, 4).each(func(g *Group) error {
			part, err := g.Split(ctx, g.rank%2, 0)
			switch {
			case err != nil:
			case g.rank == 3:
				_ = cases[i].odd(part)
			case g.rank == 1:
				return part.Barrier(ctx)
			default:
				<-part.Done()
			}
			<-g.Done()
			return g.Err()
		})
		wantAll(t, errs, cases[i].kind)
		wantRanks(t, errs, cases[i].ranks...)
	})
}

func TestMailboxesAreReusedAndBounded(t *testing.T) {
	onFirstProvider(t)
	g := start(t, 1).groups[0]
	for i := range 2*maxGroups - 1 {
		part, err := g.Split(t.Context(), 0, 0)
		if must(t, err); i < maxGroups {
			must(t, part.Close())
		}
	}
	_, err := g.Split(t.Context(), 0, 0)
	wantAll(t, []error{err}, fabric.ErrInvalid, "groups open")
}
