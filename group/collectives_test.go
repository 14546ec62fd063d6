package group

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/group/internal/raw"
	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

// data is what one rank has for another.
func data(from, to, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(from), byte(to)}).Read(b)
	return b
}

func joined(count int, block func(rank int) []byte) (all []byte) {
	for rank := range count {
		all = append(all, block(rank)...)
	}
	return all
}

func compare(err error, got, want []byte) error {
	if err == nil && !bytes.Equal(got, want) {
		return errors.New("the result is wrong")
	}
	return err
}

func number(rank, i int) int32 { return int32(i+1) << (rank % 20) * int32(2*rank+1) }

func vector(rank, length int) []int32 {
	v := make([]int32, length)
	for i := range v {
		v[i] = number(rank, i)
	}
	return v
}

func sumOfRun(count, first, length int) []int32 {
	sum := make([]int32, length)
	for rank := range count {
		for i := range sum {
			sum[i] += number(rank, first+i)
		}
	}
	return sum
}

func sumOfVectors(count, length int) []byte { return raw.Bytes(sumOfRun(count, 0, length)) }

// checks run one collective on one rank, with size bytes for each, and compare the result.
var checks = map[kind]func(ctx context.Context, g *Group, size, root int) error{
	kindBarrier: func(ctx context.Context, g *Group, _, _ int) error { return g.Barrier(ctx) },
	kindBroadcast: func(ctx context.Context, g *Group, size, root int) error {
		buf := data(g.rank, 0, size)
		return compare(g.Broadcast(ctx, buf, root), buf, data(root, 0, size))
	},
	kindGather: func(ctx context.Context, g *Group, size, root int) error {
		var want []byte
		if g.rank == root {
			want = joined(g.size, func(rank int) []byte { return data(rank, 0, size) })
		}
		all := make([]byte, len(want))
		return compare(g.Gather(ctx, data(g.rank, 0, size), all, root), all, want)
	},
	kindScatter: func(ctx context.Context, g *Group, size, root int) error {
		var all []byte
		if g.rank == root {
			all = joined(g.size, func(rank int) []byte { return data(root, rank, size) })
		}
		own := make([]byte, size)
		return compare(g.Scatter(ctx, all, own, root), own, data(root, g.rank, size))
	},
	kindAllgather: func(ctx context.Context, g *Group, size, _ int) error {
		all := make([]byte, g.size*size)
		return compare(g.Allgather(ctx, data(g.rank, 0, size), all), all, joined(g.size, func(rank int) []byte { return data(rank, 0, size) }))
	},
	kindAlltoall: func(ctx context.Context, g *Group, size, _ int) error {
		out, in := joined(g.size, func(rank int) []byte { return data(g.rank, rank, size) }), make([]byte, g.size*size)
		return compare(g.Alltoall(ctx, out, in), in, joined(g.size, func(rank int) []byte { return data(rank, g.rank, size) }))
	},
	kindReduce: func(ctx context.Context, g *Group, size, root int) error {
		v, want := vector(g.rank, size/4), raw.Bytes(vector(g.rank, size/4))
		if g.rank == root {
			want = sumOfVectors(g.size, size/4)
		}
		return compare(Reduce(ctx, g, v, Sum, root), raw.Bytes(v), want)
	},
	kindAllreduce: func(ctx context.Context, g *Group, size, _ int) error {
		v := vector(g.rank, size/4)
		return compare(Allreduce(ctx, g, v, Sum), raw.Bytes(v), sumOfVectors(g.size, size/4))
	},
	kindReduceScatter: func(ctx context.Context, g *Group, size, root int) error {
		n := size / 4
		all, own := vector(g.rank, g.size*n), make([]int32, n)
		if (g.rank+root)%2 == 0 {
			own = all[g.rank*n:][:n]
		}
		err := compare(ReduceScatter(ctx, g, all, own, Sum), raw.Bytes(own), raw.Bytes(sumOfRun(g.size, g.rank*n, n)))
		before := vector(g.rank, g.size*n)
		if (g.rank+root)%2 == 0 {
			copy(before[g.rank*n:], own)
		}
		return compare(err, raw.Bytes(all), raw.Bytes(before))
	},
}

// checkCollectives tries sizes on both sides of each change of algorithm.
func checkCollectives(ctx context.Context, g *Group) error {
	for i, size := range []int{0, 1, 28, largeAlltoall, 9001, largeBroadcast + 13} {
		for k := kindBarrier; k <= kindReduceScatter; k++ {
			roots := []int{(i + int(k)) % g.size}
			if size == 28 {
				roots = []int{0, g.size / 2, g.size - 1}
			}
			for _, root := range roots {
				if err := checks[k](ctx, g, size, root); err != nil {
					return fmt.Errorf("rank %d, %v of %d bytes with root %d: %w", g.rank, k, size, root, err)
				}
			}
		}
	}
	return nil
}

func TestCollectives(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		sizes := []int{1, 2, 3, 4, 5, 6, 11}
		if jobs.Emulated() {
			sizes = []int{2, 5}
		} else if testenv.Long() {
			sizes = append(sizes, 7, 8, 9, 10, 12, 13, 14, 15, 16, 17, 31, 32, 33)
		}
		for _, size := range sizes {
			t.Run(fmt.Sprint(size), func(t *testing.T) {
				must(t, errors.Join(start(t, size).each(func(g *Group) error {
					return errors.Join(checkCollectives(t.Context(), g), g.Close())
				})...))
			})
		}
	})
}

// Long vectors go in more pieces than the window holds, of which the last is short.
func TestLongReductions(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		for _, size := range []int{2, 3, 5}[:min(3, large()-3)] {
			must(t, errors.Join(start(t, size).each(func(g *Group) error {
				const long = (window+1)*pieceLen + 52
				return errors.Join(checks[kindAllreduce](t.Context(), g, 2*long, 0), checks[kindReduce](t.Context(), g, long, 1),
					checks[kindReduceScatter](t.Context(), g, long, 0))
			})...))
		}
	})
}

func TestNaNsAgreeOnEveryRank(t *testing.T) {
	onFirstProvider(t)
	j := start(t, min(large(), 6))
	for _, combine := range []func(dst, src []float64){Sum[float64], Min[float64], Max[float64]} {
		for _, length := range []int{1, 70, 5003} {
			results := make([][]float64, len(j.groups))
			must(t, errors.Join(j.each(func(g *Group) error {
				results[g.rank] = slices.Repeat([]float64{math.Float64frombits(0x7ff8<<48 | 1<<g.rank)}, length)
				return Allreduce(t.Context(), g, results[g.rank], combine)
			})...))
			for rank, result := range results {
				if !bytes.Equal(Bytes(result), Bytes(results[0])) {
					t.Errorf("of %d NaNs, rank %d has other bits than rank 0", length, rank)
				}
			}
		}
	}
}

func TestPeersShowsTheGroupsTraffic(t *testing.T) {
	onFirstProvider(t)
	j := start(t, 2)
	must(t, errors.Join(j.each(func(g *Group) error { return g.Broadcast(t.Context(), make([]byte, 50_000), 0) })...))
	var received uint64
	for _, p := range j.groups[1].Peers() {
		for _, path := range p.Paths {
			received += path.BytesReceived
		}
	}
	if received < 50_000 {
		t.Errorf("Peers shows %d bytes received", received)
	}
}

func TestBarrierWaitsForAll(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		var entered atomic.Int64
		must(t, errors.Join(start(t, large()).each(func(g *Group) error {
			for round := 1; round <= 50; round++ {
				entered.Add(1)
				if err := g.Barrier(t.Context()); err != nil {
					return err
				}
				if n := entered.Load(); n < int64(round*g.size) {
					t.Errorf("barrier %d ended after %d entries in all", round, n)
				}
			}
			return nil
		})...))
	})
}

// TestCost counts what the busiest rank sends or receives: messages for small data, and bytes for large.
func TestCost(t *testing.T) {
	const count, size = 13, 13 * 8000
	t.Setenv("FI_PROVIDER", jobs.Providers()[0])
	defer func(usual time.Duration) { watchInterval = usual }(watchInterval)
	watchInterval = time.Hour // or the statuses of calls that stall would count
	j, steps := start(t, count), uint64(bits.Len(count))
	cost := func(k kind, size int) (messages, bytes uint64) {
		var before [count]fabric.Stats
		for i, g := range j.groups {
			before[i] = g.job.ep.Stats()
		}
		must(t, errors.Join(j.each(func(g *Group) error { return checks[k](t.Context(), g, size, 5) })...))
		for i, g := range j.groups {
			s := g.job.ep.Stats()
			messages = max(messages, s.MessagesSent-before[i].MessagesSent, s.MessagesReceived-before[i].MessagesReceived)
			bytes = max(bytes, s.BytesSent-before[i].BytesSent, s.BytesReceived-before[i].BytesReceived)
		}
		return messages, bytes
	}
	for k := kindBarrier; k <= kindReduceScatter; k++ {
		if messages, _ := cost(k, 8); messages == 0 || messages > steps {
			t.Errorf("a small %v takes %d messages, want 1 to %d", k, messages, steps)
		}
		limit := uint64(count-1) * size
		if k == kindBroadcast || k == kindReduce || k == kindAllreduce {
			limit = 2 * limit / count
		}
		if _, bytes := cost(k, size); bytes > limit {
			t.Errorf("a large %v moves %d bytes, want at most %d", k, bytes, limit)
		}
	}
}

func TestFloatsAgreeOnEveryRank(t *testing.T) {
	t.Setenv("FI_PROVIDER", jobs.Providers()[0])
	j := start(t, 7)
	for _, length := range []int{50, 5003} {
		results := make([][]float64, 7)
		must(t, errors.Join(j.each(func(g *Group) error {
			random := rand.New(rand.NewPCG(uint64(g.rank), 0))
			for range length {
				results[g.rank] = append(results[g.rank], math.Exp(10*random.NormFloat64()))
			}
			return Allreduce(t.Context(), g, results[g.rank], Sum)
		})...))
		for rank, result := range results {
			if !slices.Equal(result, results[0]) {
				t.Errorf("rank %d has another sum of %d floats than rank 0", rank, length)
			}
		}
	}
	must(t, errors.Join(j.each(func(g *Group) error {
		least, greatest := []int{g.rank, -g.rank}, []uint8{uint8(g.rank), 3}
		err := errors.Join(Allreduce(t.Context(), g, least, Min), Allreduce(t.Context(), g, greatest, Max))
		if !slices.Equal(least, []int{0, -6}) || !slices.Equal(greatest, []uint8{6, 3}) {
			t.Errorf("the least are %v, and the greatest %v", least, greatest)
		}
		return err
	})...))
}

func TestApplicationsMessagesAreApart(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		j := start(t, 3)
		must(t, errors.Join(j.each(func(g *Group) error {
			ctx, ep := t.Context(), j.endpoints[g.rank]
			if err := ep.Post(&fabric.Op{Kind: fabric.OpRecvTagged, Ignore: math.MaxUint64}); err != nil {
				return err
			}
			if err := errors.Join(ep.Send(ctx, []byte{byte(g.rank)}, g.Addr(g.at(1))), g.Barrier(ctx), g.Close()); err != nil {
				return err
			}
			entry, err := ep.Recv(ctx, make([]byte, 8), av.Any)
			if entry.Source != g.Addr(g.at(-1)) || ep.Stats().RxPosted != 1 {
				t.Errorf("rank %d got a message from %v, and has %d receives left", g.rank, entry.Source, ep.Stats().RxPosted)
			}
			return compare(err, entry.Buf, []byte{byte(g.at(-1))})
		})...))
	})
}

func TestMisuseWithoutAGroup(t *testing.T) {
	onFirstProvider(t)
	j, ctx, buf := start(t, 1), t.Context(), make([]byte, 6)
	g := j.groups[0]
	_, noEndpoint := Join(ctx, nil, Config{Size: 1})
	wantAll(t, []error{
		noEndpoint,
		new(Group).Barrier(ctx),
		Allreduce(ctx, nil, buf, Sum),
		(*Group)(nil).Start(func(*Group) error { return nil }).Wait(),
		j.endpoints[0].Send(ctx, buf, g.Addr(2)),
		j.endpoints[0].PostRecv(buf, g.Addr(-1), nil),
	}, fabric.ErrInvalid)
	must(t, g.Barrier(ctx))
}

// follow is rank 1 for lead: it repeats each allreduce that rank 0 announces, or for length 0 a barrier.
func follow(ctx context.Context, g *Group) error {
	for {
		order := make([]int, 2)
		if err := g.Broadcast(ctx, raw.Bytes(order), 0); err != nil || order[0] == 0 {
			return err
		}
		if err := repeat(ctx, g, order[0], make([]float64, order[1])); err != nil {
			return err
		}
	}
}

func repeat(ctx context.Context, g *Group, times int, v []float64) (err error) {
	for ; times > 0 && err == nil; times-- {
		if len(v) == 0 {
			err = g.Barrier(ctx)
		} else {
			err = Allreduce(ctx, g, v, Sum)
		}
	}
	return err
}

// lead is rank 0 of two processes.
func lead(t testing.TB) *Group {
	root := jobs.FreeAddress(t)
	jobs.Start(t, []string{"GOFABRIC_ROOT=" + root, "GOFABRIC_RANK=1", "GOFABRIC_SIZE=2"}, jobs.Self(t), "follow")
	g, err := Join(t.Context(), open(t), Config{Root: root, Size: 2})
	must(t, err)
	t.Cleanup(func() { _ = g.Close() })
	return g
}

func TestNoAllocation(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		const runs, batches = 100, 10 // on auto, the move to shm falls into some batch
		g, ctx := lead(t), t.Context()
		for _, v := range [][]float64{nil, make([]float64, 8)} {
			must(t, g.Broadcast(ctx, raw.Bytes([]int{batches * (runs + 1), len(v)}), 0))
			n := math.Inf(1)
			for range batches {
				n = min(n, testing.AllocsPerRun(runs, func() { must(t, repeat(ctx, g, 1, v)) }))
			}
			if n > 0 && !testenv.Racing() {
				t.Errorf("a collective of %d numbers allocates %v times", len(v), n)
			}
		}
	})
}

func BenchmarkTwoRanks(b *testing.B) {
	for _, provider := range jobs.Providers() {
		for _, length := range []int{0, 1, 1 << 10, 8 << 10, 128 << 10} {
			b.Run(fmt.Sprintf("%s/%d", provider, length), func(b *testing.B) {
				b.Setenv("FI_PROVIDER", provider)
				g, v := lead(b), make([]float64, length)
				must(b, g.Broadcast(b.Context(), raw.Bytes([]int{b.N, length}), 0))
				b.ResetTimer()
				must(b, repeat(b.Context(), g, b.N, v))
				b.StopTimer()
			})
		}
	}
}
