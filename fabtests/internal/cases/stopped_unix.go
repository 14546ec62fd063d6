//go:build unix

package cases

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

// In these cases B is stopped for less than PeerTimeout. A call that waited for it would see the session end.

const stoppable = failing | tagged | atomic | cancelable | fabric.CapRMAEvent | fabric.CapAccessErrors

var stoppedCases = []stage.Case{
	{
		Name: "stopped/cancel-send", Promise: 8, Types: reliable, Needs: stoppable, Cast: stage.Apart, Run: inEachWay(cancelSends),
		Rule: "A send to a stopped peer can be cancelled. It arrives as it was sent or not at all, and no other operation notices.",
	},
	{
		Name: "stopped/cancel-access", Promise: 8, Types: reliable, Needs: stoppable, Cast: stage.Apart, Run: inEachWay(cancelAccesses),
		Rule: "So can a write, a read or an atomic, in any memory. Its buffer is not touched when the peer goes on.",
	},
	{
		Name: "stopped/cancel-receive", Promise: 8, Types: reliable, Needs: stoppable, Cast: stage.Apart, Run: inEachWay(cancelHalfArrived),
		Rule: "So can a receive whose sender has stopped half way. The next receive gets the message whole.",
	},
	{
		Name: "stopped/sender", Promise: 9, Types: rdm, Needs: stoppable, Cast: stage.Apart, Run: stoppedSender,
		Rule: "A sender that stops half way keeps no receive from the others. When it goes on, its messages arrive whole and in order.",
	},
	{
		Name: "stopped/region-close", Promise: 8, Types: reliable, Needs: stoppable, Cast: stage.Apart, Run: closeUnderStoppedPeer,
		Rule: "A region closes while a peer is stopped in an access to it. Nothing touches it later, and only that access fails.",
	},
	{
		Name: "stopped/domain-close", Promise: 8, Types: reliable, Needs: stoppable, Cast: stage.Apart, Run: domainUnderStoppedWriter,
		Rule: "Nothing lands in memory from Alloc after its domain has closed, even from a writer that was stopped in a write.",
	},
	{
		Name: "stopped/passing", Promise: 5, Types: reliable, Needs: stoppable | fabric.CapFence, Cast: stage.Apart, Run: passing,
		Rule: "A message passes long reads, and writes with Background. With Fence it waits for them.",
	},
}

// way is how an operation is given up.
type way bool

const (
	byContext way = false
	byCancel  way = true
)

func inEachWay(run func(*side, way)) func(*side) {
	return func(s *side) {
		run(s, byContext)
		run(s, byCancel)
	}
}

// giveUp runs o for a moment, and returns its error, which is nil if it did not need the peer. With byCancel its
// entry must be the first in q.
func giveUp(s *side, e *end, w way, o op, q *cq.Queue) (err error) {
	if w == byContext {
		if _, err = e.Do(s.Within(moment/2), e.Aim(o)); err != nil {
			s.Is(err, context.DeadlineExceeded)
		}
	} else {
		e.Start(o, "given up")
		time.Sleep(moment / 10)
		e.Cancel("given up")
		entry := s.Next(q)
		s.Equal("the token", entry.Token, "given up")
		err = entry.Err
	}
	s.True(err == nil || errors.Is(err, fabric.ErrCanceled) || errors.Is(err, fabric.ErrAborted), "the %v ended with %v", o.Kind, err)
	return err
}

// Buffers are filled with one byte, so that any part of one shows where it came from.
const (
	original = 0x11 // what A transmits
	reused   = 0xee // what a buffer holds once it has been given back
)

func filled(b byte, size int) []byte { return bytes.Repeat([]byte{b}, size) }

func reuse(buf []byte) { copy(buf, filled(reused, len(buf))) }

func untouched(s *side, buf []byte) {
	s.True(bytes.Count(buf, []byte{reused}) == len(buf), "a buffer of %d bytes was written after it had been given back", len(buf))
}

// counted gives a region a counter, with which its owner's CPU takes part in every access.
func counted(s *side) fabric.RegionAttr {
	a := readWrite
	a.ReadCounter = openCounter(s)
	return a
}

// amongBystanders is a few steps in which A gives up o while B is stopped, between other operations that must all
// succeed. Then it reuses o's memory. It returns whether o was said to have had no effect.
func amongBystanders(s *side, e *end, w way, o op, other fabric.Remote) (withdrawn bool) {
	const each = 4
	startSome := func(from int) {
		for i := from; i < from+each; i++ {
			e.Start(with(fabric.NoCompletion, send(pattern(i, 100))), nil)
			e.Start(read(other, 0, room(8)), i)
		}
	}
	s.WhileStopped(func() {
		startSome(0)
		withdrawn = errors.Is(giveUp(s, e, w, o, e.TxCQ()), fabric.ErrCanceled)
		reuse(o.Buf)
		reuse(o.Result)
		startSome(each)
	})
	s.Both(func() {
		s.Succeed(e.TxCQ(), 2*each)
		fetch(e, other, 0, 8)
		untouched(s, o.Buf)
		untouched(s, o.Result)
	}, func() {
		for i := range 2 * each {
			expect(s, e, recv(nil), pattern(i, 100))
		}
	})
	s.Equal("connections lost", e.Stats().Losses, uint64(0))
	return stage.Swap(s, withdrawn) || withdrawn
}

func cancelSends(s *side, w way) {
	large := s.Fit(8 * mib)
	for _, c := range []struct {
		size, credit int
		flags        fabric.Flags
	}{{100, 0, fabric.Delivery}, {large, 8 * large, 0}, {large, 8 * large, fabric.Delivery}, {large, tight.PeerBytes, 0}} {
		e, got := s.Connect(attr{PeerBytes: c.credit}), room(c.size)
		_, other := target(s, registered, 8, counted(s))
		o := with(c.flags, sendTagged(1, filled(original, c.size)))
		s.Both(func() { e.Run(o) }, func() { // so that credit has been granted
			e.Run(recvTagged(1, got))
			e.Start(recvTagged(1, got), nil)
		})
		withdrawn := amongBystanders(s, e, w, o, other)
		s.Both(func() { e.Run(sendTagged(1, []byte("next"))) }, func() {
			entry := e.Rx()
			if s.OK(entry.Err); entry.Len == c.size && !withdrawn {
				s.Bytes("the message that was given up", entry.Buf, o.Buf)
				entry = e.Run(recvTagged(1, got))
			}
			s.Bytes("the next message", entry.Buf, []byte("next"))
		})
	}
}

func cancelAccesses(s *side, w way) {
	e, large := s.Pair(), s.Fit(4*mib)
	_, other := target(s, registered, 8, counted(s))
	for _, c := range []struct {
		memory memory
		attr   fabric.RegionAttr
	}{{registered, counted(s)}, {registered, readWrite}, {allocated, readWrite}} {
		region, remote := target(s, c.memory, large, c.attr)
		s.A(func() { fetch(e, remote, 0, 8) }) // the first access may take another path
		combine := func(kind fabric.OpKind, how fabric.AtomicOp, compare, result []byte) op {
			return op{Kind: kind, Atomic: how, Datatype: fabric.Uint64, Remote: remote, Buf: filled(original, 8), Compare: compare, Result: result}
		}
		for _, o := range []op{
			write(remote, 0, filled(original, 8)), write(remote, 0, filled(original, large)),
			with(fabric.Background, write(remote, 0, filled(original, large))),
			read(remote, 0, room(8)), read(remote, 0, room(large)),
			combine(fabric.OpAtomic, fabric.AtomicWrite, nil, nil), combine(fabric.OpFetchAtomic, fabric.AtomicWrite, nil, room(8)),
			combine(fabric.OpCompareAtomic, fabric.AtomicCswap, room(8), room(8)),
		} {
			s.A(func() { e.Run(read(remote, 0, room(8))) })
			withdrawn := amongBystanders(s, e, w, o, other)
			settle(s, e)
			s.B(func() {
				s.True(bytes.IndexByte(region.Bytes(), reused) < 0, "the %v read its buffer after it had given it back", o.Kind)
				s.True(!withdrawn || bytes.IndexByte(region.Bytes(), original) < 0, "the %v had an effect, and ErrCanceled", o.Kind)
				clear(region.Bytes())
			})
			publish(s, e)
		}
	}
}

// halfWay is a few steps that stop B in the middle of the transmits that start posts, and then run meanwhile on A.
// Until B has stopped, A takes in nothing, since a region's condition holds its domain's lock.
func halfWay(s *side, start, meanwhile func()) {
	held, stopped := make(chan struct{}), make(chan struct{})
	s.Together(func() {
		if !s.IsA {
			close(held)
			return
		}
		signal := sync.OnceFunc(func() { close(held) })
		defer signal()
		s.OK(openRegion(s, registered, 8, fabric.RegionAttr{Watch: true}).Wait(s.Ctx, func([]byte) bool {
			signal()
			select {
			case <-stopped:
			case <-s.Ctx.Done():
			}
			return true
		}))
	}, func() {
		<-held
		s.Sync()
		s.B(start)
		s.WhileStopped(func() {
			close(stopped)
			meanwhile()
		})
	})
}

// inEachProtocol connects the sides, once for eager messages of a size and once for rendezvous.
func inEachProtocol(s *side, size int, run func(*end)) {
	for _, credit := range []int{8 * size, tight.PeerBytes} {
		e := s.Connect(attr{PeerBytes: credit})
		s.Both(func() { e.Run(recv(room(size))) }, func() { e.Run(with(fabric.Delivery, send(room(size)))) })
		run(e)
		s.Equal("connections lost", e.Stats().Losses, uint64(0))
	}
}

func cancelHalfArrived(s *side, w way) {
	size := s.Fit(8 * mib)
	want := pattern(1, size)
	inEachProtocol(s, size, func(e *end) {
		var err error
		buf := room(size)
		halfWay(s, func() { e.Start(send(want), 0) }, func() {
			if err = giveUp(s, e, w, recv(buf), e.RxCQ()); err == nil {
				s.Bytes("the message", buf, want)
			}
			reuse(buf)
		})
		s.Both(func() {
			if err != nil {
				s.Is(err, fabric.ErrCanceled)
				expect(s, e, recv(nil), want)
			}
			untouched(s, buf)
		}, func() { s.Succeed(e.TxCQ(), 1) })
	})
}

func stoppedSender(s *side) {
	for _, receivers := range []int{1, 16} {
		size := s.Fit(16 * mib / (receivers + 1))
		inEachProtocol(s, size, func(e *end) { serveOthers(s, e, receivers, size) })
	}
}

func serveOthers(s *side, e *end, receivers, size int) {
	var large []cq.Entry
	posted := 0
	post := func() {
		e.Start(recv(room(size)), posted)
		posted++
	}
	halfWay(s, func() {
		for i := range receivers {
			e.Start(send(pattern(i, size)), i)
		}
	}, func() {
		for range receivers {
			post()
		}
		other := s.OpenIn(s.OpenDomain(), attr{})
		other.To = other.Insert(e.Name())
		for range receivers {
			other.Run(send(nil))
		}
		for served := 0; served < receivers; {
			entry := e.Rx()
			if s.OK(entry.Err); entry.Len == 0 {
				served++
			} else { // it had all left
				large = append(large, entry)
				post()
			}
		}
	})
	s.Both(func() {
		for posted < 2*receivers {
			post()
		}
		for len(large) < receivers {
			large = append(large, e.Rx())
		}
		slices.SortFunc(large, func(a, b cq.Entry) int { return cmp.Compare(a.Token.(int), b.Token.(int)) })
		for i, entry := range large {
			s.OK(entry.Err)
			s.Bytes("the stopped sender's message", entry.Buf, pattern(i, size))
		}
	}, func() { s.Succeed(e.TxCQ(), receivers) })
}

func closeUnderStoppedPeer(s *side) {
	size, attrs := s.Fit(8*mib), []fabric.RegionAttr{counted(s), readWrite}
	if s.Info.Provider == "verbs" {
		attrs = attrs[:1] // an adapter answers an access to a closed region by ending the connection
	}
	for _, a := range attrs {
		for _, access := range []func(fabric.Remote, int, []byte) op{write, read} {
			e, closing, staying := s.Pair(), openRegion(s, registered, size, a), openRegion(s, registered, 8, a)
			remotes := stage.Swap(s, []fabric.Remote{closing.Remote(), staying.Remote()})
			mem, buf := closing.Bytes(), filled(original, size)
			s.B(func() { e.Run(access(remotes[0], 0, buf)) })
			halfWay(s, func() {
				e.Start(access(remotes[0], 0, buf), 0)
				e.Start(access(remotes[1], 0, room(8)), 1)
				e.Start(with(fabric.Delivery, send(nil)), 2)
			}, func() {
				time.Sleep(moment / 10) // for the access to begin here
				s.OK(closing.Close())
				reuse(mem)
			})
			s.Both(func() {
				e.Run(recv(nil))
				untouched(s, mem)
			}, func() {
				entries := s.Collect(e.TxCQ(), 3)
				if entries[0].Err != nil {
					s.Is(entries[0].Err, fabric.ErrAccess)
				}
				s.OK(errors.Join(entries[1].Err, entries[2].Err))
				s.True(bytes.IndexByte(buf, reused) < 0, "a region was read after it had closed")
			})
			s.Equal("connections lost", e.Stats().Losses, uint64(0))
		}
	}
}

func domainUnderStoppedWriter(s *side) {
	e, size := impatient(s, attr{}), s.Fit(8*mib)
	region := openRegion(s, allocated, size, readWrite)
	o := e.Aim(write(stage.Swap(s, region.Remote()), 0, filled(original, size)))
	s.B(func() { s.Many(3, func(int) { e.Run(*o) }) })
	writing, stop := context.WithCancel(s.Ctx)
	defer stop()
	s.Together(func() {
		for !s.IsA && errOf(e.Do(writing, o)) == nil { //nolint:revive // the writes are the work
		}
	}, func() {
		s.WhileStopped(func() {
			_ = s.Domain.Close() // its goodbye goes unanswered
			reuse(region.Bytes())
		})
		time.Sleep(moment)
		stop()
	})
	s.Sync()
	s.A(func() { untouched(s, region.Bytes()) })
}

func passing(s *side) {
	const count = 32
	size := s.Fit(2 * mib)
	for _, long := range []op{with(fabric.Background, op{Kind: fabric.OpWrite}), {Kind: fabric.OpRead}} {
		e := s.Pair()
		_, long.Remote = target(s, registered, size, counted(s))
		greet(s, e)
		s.WhileStopped(func() {
			for range count {
				long.Buf = room(size)
				e.Start(long, "long")
			}
			e.Start(with(fabric.Delivery, send(nil)), "passing")
			e.Start(with(fabric.Delivery|fabric.Fence, send(nil)), "fenced")
		})
		s.Both(func() {
			var order []any
			for range count + 2 {
				entry := e.Tx()
				s.OK(entry.Err)
				order = append(order, entry.Token)
			}
			s.Equal("the last two to complete", order[count:], []any{"long", "fenced"})
		}, func() {
			s.Many(2, func(int) { s.OK(errOf(e.Recv(s.Ctx, nil, av.Any))) })
		})
	}
}
