package cases

import (
	"bytes"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var resourceCases = []stage.Case{
	{
		Name: "resource/allocations", Types: everyType, Needs: fabric.CapMsg, Cast: stage.Apart, Run: allocations,
		Rule: "A steady send, receive and poll allocate nothing.",
	},
	{
		Name: "resource/cycles", Promise: 7, Types: everyType, Needs: fabric.CapMsg, Cast: stage.Apart, Run: cycles,
		Rule: "After many cycles of open, use and close, goroutines, descriptors, mappings and the heap are as before.",
	},
	{
		Name: "resource/kept-cost", Promise: 4, Types: reliable, Needs: sendFirst, Cast: stage.Apart, Run: keptCost,
		Rule: "A small message that waits for its receive costs little more than its size.",
	},
}

func memStats() (m runtime.MemStats) {
	runtime.ReadMemStats(&m)
	return m
}

// loopback opens two connected endpoints on this side, in one domain.
func loopback(s *side) (from, to *end) {
	if s.Info.Type != fabric.MSG {
		from, to = s.Open(attr{}), s.Open(attr{})
		from.To, to.To = from.Insert(to.Name()), to.Insert(from.Name())
		return from, to
	}
	l, err := s.Fabric.Listen(fabric.ListenAttr{})
	s.OK(err)
	s.Together(func() { from = s.Dial(l.Name(), attr{}) }, func() { to = s.Accept(l, attr{}) })
	s.OK(l.Close())
	return from, to
}

// allocations keeps both ends on one goroutine, so that nothing needs to sleep. Sleeping, and the work of
// the runtime, may allocate now and then: that is less than one allocation in two rounds. The best batch is the steady
// one, since a session is set up in the background, and on auto may move at any time.
func allocations(s *side) {
	const rounds, batches = 300, 6
	s.B(func() {
		from, to := loopback(s)
		out, in, entries, token := room(64), room(64), make([]cq.Entry, 4), new(int)
		await := func(q *cq.Queue) {
			for n := 0; n == 0; {
				var err error
				n, err = q.Poll(entries)
				s.OK(err)
				s.OK(s.Ctx.Err())
			}
			s.OK(entries[0].Err)
		}
		round := func() {
			s.OK(to.PostRecv(in, av.Any, token))
			s.OK(from.PostSend(out, from.To, token))
			await(to.RxCQ())
			await(from.TxCQ())

			s.OK(from.Post(&op{Kind: fabric.OpRecv, Buf: in, Token: token}))
			s.OK(to.TryInject(out[:8], to.To))
			await(from.RxCQ())
		}
		made := uint64(math.MaxUint64)
		for range batches {
			before := memStats().Mallocs
			for range rounds {
				round()
			}
			made = min(made, memStats().Mallocs-before)
		}
		s.True(made < pick[uint64](underRaceDetector(), 5*rounds, rounds/2), "%d rounds made %d allocations", rounds, made)
	})
}

// underRaceDetector reports whether sync.Pool drops a quarter of what it is given, as it then does on purpose.
func underRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// holdings are what a process holds. Descriptors and mappings are zero where there is no /proc.
type holdings struct{ goroutines, descriptors, mappings, heap int }

func held() holdings {
	runtime.GC()
	descriptors, _ := os.ReadDir("/proc/self/fd")
	maps, _ := os.ReadFile("/proc/self/maps")
	return holdings{runtime.NumGoroutine(), len(descriptors), bytes.Count(maps, []byte("/memfd:")), int(memStats().HeapAlloc)}
}

func cycles(s *side) {
	const rounds, heapSlack = 20, mib
	want := pattern(1, s.Fit(100*kib))
	cycle := func() {
		s.Domain = s.OpenDomain()
		from, to := loopback(s)
		to.Start(recv(room(len(want))), nil)
		from.Run(send(want))
		s.Bytes("the message", to.Rx().Buf, want)
		if s.Has(fabric.CapRMA) {
			region, err := s.Domain.Alloc(len(want), readWrite)
			s.OK(err)
			from.Run(write(region.Remote(), 0, want))
			s.OK(region.Close())
		}
		s.OK(s.Domain.Close())
		s.Forget()
	}
	s.B(func() {
		cycle()
		before := held()
		for range rounds {
			cycle()
		}
		after := held()
		for limit := s.Within(s.Scale(promptly)); ; after = held() {
			if after.goroutines <= before.goroutines && after.descriptors <= before.descriptors &&
				after.mappings <= before.mappings && after.heap <= before.heap+heapSlack {
				return
			}
			s.True(limit.Err() == nil, "the process held %+v, and after %d cycles holds %+v", before, rounds, after)
			time.Sleep(moment)
		}
	})
}

func keptCost(s *side) {
	const count, size, overhead = 4000, 16, 512
	e := s.Pair()
	greet(s, e)
	var before holdings
	s.B(func() { before = held() })
	s.A(func() {
		for range count - 1 {
			s.OK(e.Inject(s.Ctx, room(size), e.To))
		}
		e.Run(with(fabric.Delivery, send(room(size))))
	})
	s.B(func() {
		grown := held().heap - before.heap
		s.True(grown < count*(size+overhead), "%d messages of %d bytes take %d bytes", count, size, grown)
	})
}
