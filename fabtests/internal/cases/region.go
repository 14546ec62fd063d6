package cases

import (
	"context"
	"errors"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var regionCases = []stage.Case{
	{
		Name: "region/keys", Types: reliable, Needs: rma, Run: keys,
		Rule: "Many regions get distinct keys, and each handle reaches its own region.",
	},
	{
		Name: "region/chosen-key", Types: reliable, Needs: rma, Run: chosenKey,
		Rule: "A chosen key is used or is ErrUnsupported. It is refused while in use, and free after Close.",
	},
	{
		Name: "region/wait", Promise: 5, Types: reliable, Needs: rma, Run: inEachMemory(regionWait),
		Rule: "Wait returns when a write's last byte is there, and then all of the write is.",
	},
	{
		Name: "region/wait-ends", Types: reliable, Needs: rma, Cast: stage.Solo, Run: inEachMemory(regionWaitEnds),
		Rule: "Wait needs Watch, and ends with its context or with Close.",
	},
	{
		Name: "region/local-buffers", Types: reliable, Needs: rma, Run: inEachMemory(localBuffers),
		Rule: "Buffers that lie in a region work for sends, receives, writes and reads.",
	},
	{
		Name: "region/outlives-domain", Promise: 7, Types: reliable, Needs: rma, Cast: stage.Solo, Run: outlivesDomain,
		Rule: "Memory from Alloc is zeroed, and stays valid after its domain has closed, until its own Close.",
	},
	{
		Name: "region/close-under-writes", Promise: 8, Types: reliable, Needs: rma | fabric.CapAccessErrors, Run: closeUnderWrites,
		Rule: "Once Close has returned, a peer that keeps writing changes nothing.",
	},
	{
		Name: "region/counters", Types: reliable, Needs: rma | fabric.CapRMAEvent, Run: inEachMemory(regionCounters),
		Rule: "A region's counters count peers' writes and plain atomics, and their reads and fetching atomics.",
	},
}

func keys(s *side) {
	const count = 64
	e := s.Pair()
	var regions []*fabric.Region
	remotes := stage.FromB(s, func() (remotes []fabric.Remote) {
		for i := range count {
			regions = append(regions, openRegion(s, i%2 == 0, 16, readWrite))
			remotes = append(remotes, regions[i].Remote())
		}
		return remotes
	})
	s.A(func() {
		seen := make(map[uint64]bool)
		for i, remote := range remotes {
			s.True(!seen[remote.Key], "two regions have the key %#x", remote.Key)
			seen[remote.Key] = true
			s.Equal("Remote.Len", remote.Len, uint64(16))
			e.Run(write(remote, 0, pattern(i, 16)))
		}
	})
	settle(s, e)
	for i, region := range regions {
		s.Bytes("the region", region.Bytes(), pattern(i, 16))
	}
}

func chosenKey(s *side) {
	e, a := s.Pair(), fabric.RegionAttr{RemoteRead: true, Key: 4711}
	remote := stage.FromB(s, func() *fabric.Remote {
		first, err := s.Domain.Register(room(3), a)
		if errors.Is(err, fabric.ErrUnsupported) {
			return nil
		}
		s.OK(err)
		_, err = s.Domain.Register(room(3), a)
		s.Is(err, fabric.ErrInvalid)
		s.OK(first.Close())
		second, err := s.Domain.Register([]byte("new"), a)
		s.OK(err)
		return new(second.Remote())
	})
	s.A(func() {
		if remote != nil {
			s.Equal("Remote.Key", remote.Key, a.Key)
			s.Bytes("the region", fetch(e, *remote, 0, 3), []byte("new"))
		}
	})
}

func regionWait(s *side, m memory) {
	e := s.Pair()
	for _, size := range someSizes(s) {
		region, remote := target(s, m, size, fabric.RegionAttr{RemoteWrite: true, Watch: true})
		for round, pause := range []time.Duration{0, 0, 5 * time.Millisecond} {
			want := append(pattern(round, size-1), byte(round+1))
			s.Both(func() {
				time.Sleep(pause)
				e.Run(write(remote, 0, want))
			}, func() {
				s.OK(region.Wait(s.Ctx, func(mem []byte) bool { return mem[size-1] == want[size-1] }))
				s.Bytes("the region", region.Bytes(), want)
			})
			publish(s, e)
		}
	}
}

func regionWaitEnds(s *side, m memory) {
	never := func([]byte) bool { return false }
	s.Is(openRegion(s, m, 8, readWrite).Wait(s.Ctx, never), fabric.ErrInvalid)
	region := openRegion(s, m, 8, fabric.RegionAttr{RemoteWrite: true, Watch: true})
	s.OK(region.Wait(s.Ctx, func(mem []byte) bool { return len(mem) == 8 }))
	s.Is(region.Wait(s.Within(moment), never), context.DeadlineExceeded)
	s.Together(func() { s.Is(region.Wait(s.Ctx, never), fabric.ErrClosed) }, func() {
		time.Sleep(moment)
		s.OK(region.Close())
	})
}

func localBuffers(s *side, m memory) {
	e := s.Pair()
	largest := s.Fit(600 * kib)
	_, remote := target(s, m, largest, readWrite)
	local := openRegion(s, m, 2*largest+1, fabric.RegionAttr{}).Bytes()
	for _, size := range someSizes(s) {
		want, out, in := pattern(1, size), local[1:][:size], local[1+largest:][:size]
		s.Both(func() {
			copy(out, want)
			e.Run(send(out))
			e.Run(write(remote, 0, out))
			e.Run(read(remote, 0, in))
		}, func() { e.Run(recv(in)) })
		s.Bytes("the data", in, want)
	}
}

func outlivesDomain(s *side) {
	const size = 100*kib + 1
	region, err := s.Domain.Alloc(size, readWrite)
	s.OK(err)
	mem := region.Bytes()
	s.Bytes("new memory", mem, room(size))
	copy(mem, pattern(2, size))
	s.OK(s.Domain.Close())
	s.Bytes("the memory", mem, pattern(2, size))
	s.OK(region.Close())
	s.OK(region.Close())
	s.True(region.Bytes() == nil, "a closed region still gives its memory")
}

func closeUnderWrites(s *side) {
	s.MayLose()
	e, size := s.Pair(), s.Fit(600*kib)
	region, remote := target(s, registered, size, readWrite)
	mem, want := region.Bytes(), pattern(3, size)
	s.A(func() { e.Run(write(remote, 0, want)) })
	s.Both(func() {
		var err error
		for err == nil {
			_, err = e.Try(write(remote, 0, want))
		}
		s.True(errors.Is(err, fabric.ErrAccess) || errors.Is(err, fabric.ErrUnreachable), "the writes ended with %v", err)
	}, func() {
		time.Sleep(moment / 10)
		s.OK(region.Close())
		clear(mem)
	})
	s.B(func() { s.Bytes("the memory", mem, room(size)) })
}

func regionCounters(s *side, m memory) {
	e, writes, reads := s.Pair(), openCounter(s), openCounter(s)
	large := s.Fit(600 * kib)
	region, remote := target(s, m, large, fabric.RegionAttr{RemoteRead: true, RemoteWrite: true, WriteCounter: writes, ReadCounter: reads})
	want := pattern(4, large)
	s.Both(func() {
		e.Run(write(remote, 0, want[:8]))
		e.Run(write(remote, 0, want))
		fetch(e, remote, 0, large)
	}, func() {
		s.OK(writes.Wait(s.Ctx, 2))
		s.Bytes("the region", region.Bytes(), want)
		s.OK(reads.Wait(s.Ctx, 1))
	})
	publish(s, e)
	var atomics uint64
	if s.Has(fabric.CapAtomic) {
		atomics = 1
		s.A(func() {
			e.Run(op{Kind: fabric.OpAtomic, Atomic: fabric.AtomicSum, Datatype: fabric.Uint64, Remote: remote, Buf: room(8)})
			_, err := fabric.FetchAdd(s.Ctx, e.Endpoint, e.To, remote, 0, uint64(1))
			s.OK(err)
		})
	}
	s.B(func() {
		counts(s, writes, 2+atomics, 0)
		counts(s, reads, 1+atomics, 0)
	})
}
