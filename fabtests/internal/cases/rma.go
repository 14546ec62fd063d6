package cases

import (
	"bytes"
	"math"
	"slices"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var rmaCases = []stage.Case{
	{
		Name: "rma/sizes", Promise: 3, Types: reliable, Needs: rma, Run: inEachMemory(rmaSizes),
		Rule: "Writes and reads of any size are served while the target makes no call, and give it no entry.",
	},
	{
		Name: "rma/applied", Promise: 6, Types: reliable, Needs: rma | sendFirst, Run: inEachMemory(applied),
		Rule: "A write that has completed has been applied. With Local, its buffer is free.",
	},
	{
		Name: "rma/message-after-write", Promise: 5, Types: reliable, Needs: rma, Run: inEachMemory(messageAfterWrite),
		Rule: "A message that follows a write is seen after it, and the write uses no receive.",
	},
	{
		Name: "rma/remote-data", Promise: 5, Types: reliable, Needs: rma | fabric.CapRemoteData, Run: inEachMemory(writeWithData),
		Rule: "A write with data gives the target an entry with no token, after that write and earlier ones.",
	},
	{
		Name: "rma/order", Promise: 5, Types: reliable, Needs: rma, Run: inEachMemory(rmaOrder),
		Rule: "Overlapping writes take effect in order, and a read sees earlier writes.",
	},
	{
		Name: "rma/fence", Types: reliable, Needs: rma | fabric.CapFence, Run: inEachMemory(fence),
		Rule: "A fenced write waits for earlier reads, and holds up what follows it.",
	},
	{
		Name: "rma/inject", Types: reliable, Needs: rma, Run: inEachMemory(injectWrite),
		Rule: "An injected write frees its buffer on return.",
	},
	{
		Name: "rma/vectors", Types: reliable, Needs: rma, Run: inEachMemory(rmaVectors),
		Rule: "A vector is written and read as one range.",
	},
	{
		Name: "rma/pieces", Types: reliable, Needs: rma | fabric.CapRMAPieces, Run: pieces,
		Rule: "One write or read spans up to MaxPieces ranges, of several regions.",
	},
	{
		Name: "rma/pages", Promise: 1, Types: reliable, Needs: rma | fabric.CapRMAPieces | fabric.CapAccessErrors, Run: pages,
		Rule: "An access of thousands of pieces completes once, or if one is denied touches none. A region may be of many parts too.",
	},
	{
		Name: "rma/denied", Promise: 11, Types: reliable, Needs: rma | fabric.CapAccessErrors, Run: inEachMemory(denied),
		Rule: "A bad key, range or permission, or a closed region, fails at the initiator and changes no memory.",
	},
	{
		Name: "rma/denied-quietly", Promise: 1, Types: rdm, Needs: rma | fabric.CapAccessErrors, Run: deniedQuietly,
		Rule: "A denied write is reported, also with NoCompletion or Local, and the peer can still be reached.",
	},
	{
		Name: "rma/denied-before-fence", Promise: 9, Types: reliable, Needs: rma | fabric.CapAccessErrors | fabric.CapFence, Run: deniedBeforeFence,
		Rule: "A denied write that reported nothing fails the next Fence, which the peer does not see.",
	},
	{
		Name: "rma/denied-flood", Promise: 11, Types: reliable, Needs: rma | fabric.CapAccessErrors, Run: deniedFlood,
		Rule: "Denied injected writes whose entries nobody reads do not pile up.",
	},
	{
		Name: "rma/both-ways", Types: reliable, Needs: rma, Run: rmaBothWays,
		Rule: "Sides that read and write much of each other at once do not deadlock.",
	},
	{
		Name: "rma/self", Types: rdm, Needs: rma, Cast: stage.Solo, Run: inEachMemory(rmaSelf),
		Rule: "An endpoint can write and read its own regions.",
	},
	{
		Name: "rma/stranger", Promise: 10, Types: rdm, Needs: rma | fabric.CapSource | fabric.CapPeerFailure, Run: rmaToStranger,
		Rule: "A server can reach the memory of a client that it never inserted.",
	},
}

// memory is a way to get a region.
type memory bool

const (
	registered memory = false
	allocated  memory = true
)

var readWrite = fabric.RegionAttr{RemoteRead: true, RemoteWrite: true}

func inEachMemory(run func(*side, memory)) func(*side) {
	return func(s *side) {
		run(s, registered)
		run(s, allocated)
	}
}

func openRegion(s *side, m memory, size int, a fabric.RegionAttr) (region *fabric.Region) {
	var err error
	if m == allocated {
		region, err = s.Domain.Alloc(size, a)
	} else {
		region, err = s.Domain.Register(room(size), a)
	}
	s.OK(err)
	s.Cleanup(func() { _ = region.Close() })
	return region
}

// target is a step that opens a region on B, and gives both sides its marshalled handle.
func target(s *side, m memory, size int, a fabric.RegionAttr) (region *fabric.Region, remote fabric.Remote) {
	remote = stage.FromB(s, func() fabric.Remote {
		region = openRegion(s, m, size, a)
		return region.Remote()
	})
	return region, remote
}

func fetch(e *end, remote fabric.Remote, offset, size int) []byte {
	buf := room(size)
	e.Run(read(remote, offset, buf))
	return buf
}

// settle is a step after which B may read what A has written: it passes a message from A to B.
func settle(s *side, e *end) {
	s.Both(func() { e.Run(send(nil)) }, func() { e.Run(recv(nil)) })
}

// publish is a step after which A may access what B has changed.
func publish(s *side, e *end) {
	s.Both(func() { e.Run(recv(nil)) }, func() { e.Run(send(nil)) })
}

func rmaSizes(s *side, m memory) {
	const offset = 3
	e, all := s.Pair(), sizes(s)
	whole := offset + slices.Max(all) + 1
	region, remote := target(s, m, whole, readWrite)
	s.A(func() {
		for _, size := range all {
			want := pattern(1, size)
			e.Start(write(remote, offset, want), size)
			s.Entry(e.Tx(), cq.Entry{Token: size, Flags: cq.Write, Len: size, Source: e.To})
			buf, check := fenced(s, size)
			e.Start(read(remote, offset, buf), size)
			entry := e.Tx()
			entry.Buf = nil
			s.Entry(entry, cq.Entry{Token: size, Flags: cq.Read, Len: size, Source: e.To})
			s.Bytes("what was read", buf, want)
			check()
		}
	})
	settle(s, e)
	s.B(func() {
		s.Bytes("the region", region.Bytes(), slices.Concat(room(offset), pattern(1, slices.Max(all)), room(1)))
	})
}

func applied(s *side, m memory) {
	e, other := s.Pair(), s.Pair()
	_, remote := target(s, m, s.Fit(600*kib), readWrite)
	s.A(func() {
		for _, size := range someSizes(s) {
			// Nothing orders a read through another endpoint, except that the write has completed.
			e.Run(write(remote, 0, pattern(2, size)))
			s.Bytes("the region", fetch(other, remote, 0, size), pattern(2, size))

			buf := pattern(3, size)
			e.Run(with(fabric.Local, write(remote, 0, buf)))
			clear(buf)
			s.Bytes("the region", fetch(e, remote, 0, size), pattern(3, size))
		}
	})
}

func messageAfterWrite(s *side, m memory) {
	e, all := s.Pair(), append(someSizes(s), s.Fit(5*mib))
	region, remote := target(s, m, slices.Max(all), readWrite)
	for _, size := range all {
		want := pattern(4, size)
		s.B(func() { e.Start(recv(room(4)), nil) })
		s.Both(func() {
			e.Start(write(remote, 0, want), 0)
			e.Start(send([]byte("done")), 1)
			s.Succeed(e.TxCQ(), 2)
		}, func() {
			s.Bytes("the message", e.Rx().Buf, []byte("done"))
			s.Bytes("the region", region.Bytes()[:size], want)
		})
		publish(s, e)
	}
}

func writeWithData(s *side, m memory) {
	e := s.Pair()
	region, remote := target(s, m, 2*s.Fit(600*kib), readWrite)
	for _, size := range append(someSizes(s), 0) {
		want := pattern(5, 2*size)
		s.Both(func() {
			e.Start(write(remote, 0, want[:size]), 0)
			e.Start(withData(someData(s), write(remote, size, want[size:])), 1)
			s.Succeed(e.TxCQ(), 2)
		}, func() {
			entry := e.Rx()
			if entry.Len == 0 && !s.Has(fabric.CapTruncation) { // which is the promise of full lengths
				entry.Len = size
			}
			s.Entry(entry, cq.Entry{Flags: cq.RemoteWrite | cq.RemoteData, Len: size, Data: someData(s), Source: e.To})
			s.Bytes("the region", region.Bytes()[:2*size], want)
		})
		publish(s, e)
	}
}

func rmaOrder(s *side, m memory) {
	e, whole := s.Pair(), s.Fit(600*kib)
	_, remote := target(s, m, whole, readWrite)
	s.A(func() {
		want, got := room(whole), room(whole)
		writes := []int{whole, 8, 40 * kib, 100, whole / 2, 5 * kib, 1}
		for i, size := range writes {
			e.Start(write(remote, 0, pattern(i, size)), i)
			copy(want, pattern(i, size))
		}
		e.Start(read(remote, 0, got), len(writes))
		s.Succeed(e.TxCQ(), len(writes)+1)
		s.Bytes("the region", got, want)
	})
}

func fence(s *side, m memory) {
	e, whole := s.Pair(), s.Fit(3*mib)
	_, remote := target(s, m, whole, readWrite)
	s.A(func() {
		before, got := pattern(6, whole), room(whole)
		e.Run(write(remote, 0, before))
		e.Start(read(remote, 0, got), 0)
		e.Start(with(fabric.Fence, write(remote, whole-8, []byte("fenced.."))), 1)
		e.Start(write(remote, whole-16, []byte("behind..")), 2)
		s.Succeed(e.TxCQ(), 3)
		s.Bytes("the read before the fence", got, before)
		s.Bytes("the end of the region", fetch(e, remote, whole-16, 16), []byte("behind..fenced.."))
	})
}

func injectWrite(s *side, m memory) {
	e, size := s.Pair(), s.Info.InjectSize
	_, remote := target(s, m, 2*size, readWrite)
	s.A(func() {
		buf := pattern(7, 2*size)
		e.Start(with(fabric.Inject|fabric.NoCompletion, write(remote, 0, buf[:size])), "quiet")
		e.Start(with(fabric.Inject, write(remote, size, buf[size:])), "loud")
		clear(buf)
		s.Ended(e.Tx(), "loud", nil)
		s.Bytes("the region", fetch(e, remote, 0, 2*size), pattern(7, 2*size))
	})
}

func rmaVectors(s *side, m memory) {
	e := s.Pair()
	_, remote := target(s, m, s.Fit(600*kib)+1, readWrite)
	s.A(func() {
		for _, size := range someSizes(s) {
			want, into := pattern(8, size), cut(room(size), 1, size/2, size/2)
			e.Run(op{Kind: fabric.OpWrite, Remote: remote, Offset: 1, Vec: cut(want, 0, size/3, size-1)})
			e.Run(op{Kind: fabric.OpRead, Remote: remote, Offset: 1, Vec: into})
			s.Bytes("the pieces", bytes.Join(into, nil), want)
		}
	})
}

func pieces(s *side) {
	e, count := s.Pair(), min(s.Info.MaxPieces, 4)
	s.True(count > 1, "Info.MaxPieces is %d", s.Info.MaxPieces)
	largest := s.Fit(1200*kib) / count
	_, first := target(s, registered, count*largest, readWrite)
	_, second := target(s, allocated, count*largest, readWrite)
	s.A(func() {
		for _, size := range []int{5, largest} {
			var ranges []fabric.Piece
			for i := range count {
				ranges = append(ranges, fabric.Piece{Remote: []fabric.Remote{first, second}[i%2], Offset: uint64((count - 1 - i) * size), Len: size})
			}
			want, got := pattern(9, count*size), room(count*size)
			e.Run(op{Kind: fabric.OpWrite, Pieces: ranges, Vec: cut(want, 7)})
			for i, r := range ranges {
				s.Bytes("a piece", fetch(e, r.Remote, int(r.Offset), size), want[i*size:][:size])
			}
			e.Run(op{Kind: fabric.OpRead, Pieces: ranges, Buf: got})
			s.Bytes("the pieces", got, want)
		}
		e.Fails(op{Kind: fabric.OpWrite, Pieces: slices.Repeat([]fabric.Piece{{Remote: first}}, s.Info.MaxPieces+1)}, fabric.ErrInvalid)
	})
}

func pages(s *side) {
	e := s.Pair()
	const page, count = 4 * kib, 300
	var regions [3]fabric.Remote
	_, regions[0] = target(s, registered, page*count, readWrite)
	_, regions[1] = target(s, allocated, page*count, readWrite)
	parts := [][]byte{nil}
	for part := range slices.Chunk(room(page*count), 3*page+1) {
		parts = append(parts, slices.Clone(part))
	}
	regions[2] = stage.FromB(s, func() fabric.Remote {
		r, err := s.Domain.RegisterVec(parts, readWrite)
		s.OK(err)
		s.True(r.Bytes() == nil, "a region of several parts has Bytes")
		return r.Remote()
	})
	want := pattern(1, page*count)
	s.A(func() {
		for _, remote := range regions {
			for _, size := range []int{16, page, 10 * page} {
				n := min(len(want)/size, 1<<16)
				ranges, from, into := make([]fabric.Piece, n), make([][]byte, n), make([][]byte, n)
				for i := range n {
					at := i * 7919 % n * size
					ranges[i], from[i], into[i] = fabric.Piece{Remote: remote, Offset: uint64(at), Len: size}, want[at:][:size], room(size)
				}
				e.Run(write(remote, 0, room(len(want))))
				stale := slices.Clone(ranges)
				stale[n-1].Remote.Key++
				e.Fails(op{Kind: fabric.OpWrite, Pieces: stale, Vec: from}, fabric.ErrAccess)
				s.Bytes("the region after a denial", fetch(e, remote, 0, len(want)), room(len(want)))

				e.Run(op{Kind: fabric.OpWrite, Pieces: ranges, Vec: from})
				s.Bytes("the region", fetch(e, remote, 0, n*size), want[:n*size])
				e.Run(op{Kind: fabric.OpRead, Pieces: ranges, Vec: into})
				s.Bytes("the pages", slices.Concat(into...), slices.Concat(from...))
			}
		}
	})
	settle(s, e)
	s.B(func() { s.Bytes("the parts", slices.Concat(parts...), want) })
}

func denied(s *side, m memory) {
	const size = 100 * kib
	open, remote := target(s, m, size, readWrite)
	readable, readOnly := target(s, m, size, fabric.RegionAttr{RemoteRead: true})
	_, writeOnly := target(s, m, size, fabric.RegionAttr{RemoteWrite: true})
	private, noAccess := target(s, m, size, fabric.RegionAttr{})
	closing, closed := target(s, m, size, readWrite)
	badKey, longer := remote, remote
	badKey.Key ^= 0x5a5a5a
	longer.Len *= 2

	small, large := pattern(10, 8), pattern(10, size)
	accesses := []op{
		write(closed, 0, small), read(closed, 0, room(8)),
		write(badKey, 0, small), write(badKey, 0, large), read(badKey, 0, room(8)),
		write(remote, size-7, small), write(longer, 1, large), read(longer, size, room(1)),
		{Kind: fabric.OpWrite, Remote: remote, Offset: math.MaxUint64 - 3, Buf: small},
		write(readOnly, 0, small), read(writeOnly, 0, room(8)), write(noAccess, 0, large),
	}
	if s.Has(fabric.CapRMAPieces) {
		accesses = append(accesses, op{Kind: fabric.OpWrite, Buf: small, Pieces: []fabric.Piece{{Remote: remote, Len: 4}, {Remote: readOnly, Len: 4}}})
	}
	s.MayLose()
	for i, access := range accesses {
		// A denial may end the connection.
		e := s.Pair()
		if i == 0 {
			s.A(func() { e.Run(write(closed, 0, small)) })
			s.B(func() { s.OK(closing.Close()) })
		}
		s.A(func() {
			e.Start(access, i)
			entry := e.Tx()
			s.Ended(entry, i, fabric.ErrAccess)
			s.Says(entry.Err, s.Info.Provider, access.Kind.String(), e.To.String())
			s.Empty(e.TxCQ())
		})
	}
	s.B(func() {
		for _, region := range []*fabric.Region{open, readable, private} {
			s.Bytes("the region", region.Bytes(), room(size))
		}
	})
}

func deniedQuietly(s *side) {
	s.MayLose()
	_, readOnly := target(s, registered, 8, fabric.RegionAttr{RemoteRead: true})
	for _, flags := range []fabric.Flags{fabric.NoCompletion, fabric.Local, fabric.Inject | fabric.NoCompletion} {
		e := s.Pair()
		s.A(func() {
			e.Start(with(flags, write(readOnly, 0, pattern(11, 8))), "write")
			entry := e.Tx()
			if flags == fabric.Local && entry.Err == nil {
				entry = e.Tx()
			}
			s.Is(entry.Err, fabric.ErrAccess)
			s.Bytes("the region", fetch(e, readOnly, 0, 8), room(8))
			s.Empty(e.TxCQ())
		})
	}
}

func deniedBeforeFence(s *side) {
	e := s.Pair()
	_, readOnly := target(s, registered, 8, fabric.RegionAttr{RemoteRead: true})
	s.Both(func() {
		e.Start(with(fabric.Inject|fabric.NoCompletion, write(readOnly, 0, room(8))), nil)
		e.Fails(with(fabric.Fence, send([]byte("done"))), fabric.ErrAccess, "earlier")
		s.Is(e.Tx().Err, fabric.ErrAccess)
		e.Run(with(fabric.Fence, send([]byte("told"))))
	}, func() { expect(s, e, recv(nil), []byte("told")) })
}

func deniedFlood(s *side) {
	const slots, batch = 64, 16
	for _, token := range []any{nil, "write"} {
		e := s.Connect(attr{TxCQ: openCQ(s, slots)})
		_, readOnly := target(s, registered, 8, fabric.RegionAttr{RemoteRead: true})
		s.A(func() {
			o := e.Aim(with(fabric.Inject|fabric.NoCompletion, write(readOnly, 0, room(8))))
			o.Token = token
			for range 4 * slots / batch {
				for range batch {
					if err := e.Post(o); err != nil {
						s.Is(err, fabric.ErrAccess)
					}
				}
				fetch(e, readOnly, 0, 8) // its answer follows the denials
			}
			entries := make([]cq.Entry, 4*slots)
			n, _ := e.TxCQ().Poll(entries)
			s.True(n <= slots+batch, "a TxCQ of %d has grown to %d entries", slots, n)
			s.Is(entries[0].Err, fabric.ErrAccess)
		})
	}
}

func rmaBothWays(s *side) {
	const count = 8
	e, size := s.Pair(), s.Fit(mib)
	source, sink := openRegion(s, registered, size, readWrite), openRegion(s, registered, size, readWrite)
	want := pattern(12, size)
	copy(source.Bytes(), want)
	greet(s, e)
	theirs := stage.Swap(s, []fabric.Remote{source.Remote(), sink.Remote()})
	var got [][]byte
	for i := range count {
		got = append(got, room(size))
		e.Start(read(theirs[0], 0, got[i]), 2*i)
		e.Start(write(theirs[1], 0, want), 2*i+1)
	}
	s.Succeed(e.TxCQ(), 2*count)
	greet(s, e)
	for _, buf := range append(got, sink.Bytes()) {
		s.Bytes("the data", buf, want)
	}
}

func rmaSelf(s *side, m memory) {
	e := s.Open(attr{})
	e.To = e.Insert(e.Name())
	remote := openRegion(s, m, s.Fit(600*kib), readWrite).Remote()
	for _, size := range someSizes(s) {
		e.Run(write(remote, 0, pattern(13, size)))
		s.Bytes("the region", fetch(e, remote, 0, size), pattern(13, size))
	}
}

func rmaToStranger(s *side) {
	e, want := fanIn(s, 1, attr{})[0], pattern(14, 40*kib)
	s.Both(func() {
		region := openRegion(s, registered, len(want), readWrite)
		handle, err := region.Remote().MarshalBinary()
		s.OK(err)
		e.Run(send(handle))
		e.Run(recv(nil))
		s.Bytes("the region", region.Bytes(), want)
	}, func() {
		request := e.Run(recv(room(256)))
		var remote fabric.Remote
		s.OK(remote.UnmarshalBinary(request.Buf))
		e.Run(via(request.Source, write(remote, 0, want)))
		e.Run(via(request.Source, send(nil)))
	})
}
