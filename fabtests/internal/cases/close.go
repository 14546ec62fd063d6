package cases

import (
	"context"
	"errors"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

const ackedClose = sendFirst | fabric.CapAckedClose

var closeCases = []stage.Case{
	{
		Name: "close/inject-and-exit", Promise: 7, Types: reliable, Needs: ackedClose, Cast: stage.Apart, Run: injectAndExit,
		Rule: "Inject, close, exit: the messages arrive, and wait for receives that are posted afterwards.",
	},
	{
		Name: "close/delivery-and-exit", Promise: 6, Types: reliable, Needs: sendFirst, Cast: stage.Apart, Run: deliveryAndExit,
		Rule: "A message that completed with Delivery arrives, although its sender exits without closing.",
	},
	{
		Name: "close/send-and-exit", Promise: 6, Types: reliable, Needs: sendFirst, Cast: stage.Apart, Run: sendAndExit,
		Rule: "The message of a blocking send has left its process when the call returns.",
	},
	{
		Name: "close/senders", Promise: 7, Types: rdm, Needs: ackedClose, Run: closingSenders,
		Rule: "Senders that close as soon as their send completes lose no message.",
	},
	{
		Name: "close/pending-sends", Promise: 7, Types: reliable, Needs: ackedClose, Run: closePendingSends,
		Rule: "Close delivers sends that are still pending, also those that wait for a receive.",
	},
	{
		Name: "close/pending-receives", Promise: 7, Types: everyType, Needs: fabric.CapMsg, Run: closePendingReceives,
		Rule: "Close ends receives with ErrClosed. Queues give their entries and then ErrClosed, as later calls do.",
	},
	{
		Name: "close/parents", Promise: 7, Types: everyType, Needs: fabric.CapMsg, Run: closeParents,
		Rule: "Closing a domain or a fabric closes its children, and every Close can be repeated.",
	},
	{
		Name: "close/parent-delivers", Promise: 7, Types: reliable, Needs: ackedClose, Run: parentDelivers,
		Rule: "Closing a parent delivers what its endpoints accepted.",
	},
	{
		Name: "close/shutdown", Promise: 7, Types: reliable, Needs: ackedClose, Run: shutdown,
		Rule: "After Shutdown, transmits are ErrClosed, and messages that had arrived can be received.",
	},
	{
		Name: "close/shutdown-cut-short", Promise: 7, Types: reliable, Needs: ackedClose, Run: shutdownCutShort,
		Rule: "A Shutdown whose context ends counts what did not arrive, and that ends with ErrClosed.",
	},
	{
		Name: "close/both-ends", Promise: 7, Types: reliable, Needs: ordered, Run: closeBothEnds,
		Rule: "Both ends can close at once, from several goroutines.",
	},
	{
		Name: "close/under-traffic", Promise: 8, Types: reliable, Needs: ordered | fabric.CapPeerFailure, Run: closeUnderTraffic,
		Rule: "Closing in the midst of traffic ends every call, and no buffer is touched afterwards.",
	},
}

func injectAndExit(s *side) {
	const count = 100
	e := s.Pair()
	if s.Info.Type == fabric.RDM {
		e.Insert(e.Name()) // as programs that insert every rank do
	}
	s.Exit(func() {
		for i := range count {
			s.OK(e.TryInject(pattern(i, 6), e.To))
		}
		s.OK(e.Close())
	})
	for i := range count {
		expect(s, e, recv(nil), pattern(i, 6))
	}
}

func deliveryAndExit(s *side) {
	e, all := s.Pair(), someSizes(s)
	s.Exit(func() {
		for i, size := range all {
			e.Run(with(fabric.Delivery, send(pattern(i, size))))
		}
	})
	for i, size := range all {
		expect(s, e, recv(nil), pattern(i, size))
	}
}

func closingSenders(s *side) {
	const senders = 3
	for range 4 {
		ends := fanIn(s, senders, attr{})
		s.A(func() {
			s.Many(senders, func(i int) {
				ends[i].Run(send(pattern(1, 16)))
				s.OK(ends[i].Close())
			})
		})
		s.B(func() {
			for range senders {
				expect(s, ends[0], recv(nil), pattern(1, 16))
			}
		})
	}
}

func closePendingSends(s *side) {
	e, all := s.Connect(attr{PeerBytes: 64 * kib, PeerEnvelopes: 2}), someSizes(s)
	s.Both(func() {
		for i, size := range all {
			e.Start(send(pattern(i, size)), i)
		}
		s.OK(e.Close())
		s.Succeed(e.TxCQ(), len(all))
	}, func() {
		time.Sleep(moment)
		for i, size := range all {
			expect(s, e, recv(nil), pattern(i, size))
		}
	})
}

// isClosed checks that an endpoint, and the queues that it opened, are drained and closed.
func isClosed(s *side, e *end) {
	out := make([]cq.Entry, 1)
	for _, err := range []error{
		e.PostSend(nil, e.To, nil), e.TryInject(nil, e.To), e.Send(s.Ctx, nil, e.To), e.Ready(s.Ctx, e.To),
		e.PostRecv(nil, av.Any, nil), errOf(e.Recv(s.Ctx, nil, av.Any)), errOf(e.AV().Lookup(e.To)), errOf(e.AV().Insert(s.Ctx, e.Name())),
		errOf(e.RxCQ().Poll(out)), errOf(e.RxCQ().Wait(s.Ctx, out)), errOf(e.TxCQ().Wait(s.Ctx, out)),
	} {
		s.Is(err, fabric.ErrClosed)
	}
	s.OK(e.Shutdown(s.Ctx))
	s.OK(e.Close())
}

// closeReceiving runs closer while e has receives, posted and blocking.
func closeReceiving(s *side, e *end, closer func() error) {
	const count = 5
	for i := range count {
		e.Start(recv(room(8)), i)
	}
	s.Together(func() { e.Fails(recv(nil), fabric.ErrClosed) }, func() {
		time.Sleep(moment)
		s.OK(closer())
	})
	for _, entry := range s.Collect(e.RxCQ(), count) {
		s.Is(entry.Err, fabric.ErrClosed)
	}
	isClosed(s, e)
	s.OK(closer())
}

func closePendingReceives(s *side) {
	e := s.Pair()
	greet(s, e)
	s.A(func() { closeReceiving(s, e, e.Close) })
}

func closeParents(s *side) {
	e := s.Pair()
	greet(s, e)
	s.A(func() {
		closeReceiving(s, e, s.Domain.Close)
		s.Is(errOf(s.Domain.OpenCQ(cq.Attr{})), fabric.ErrClosed)
		s.Is(errOf(s.Domain.Register(nil, readWrite)), fabric.ErrClosed)
		s.Domain = s.OpenDomain()
	})
	e = s.Pair()
	s.A(func() {
		closeReceiving(s, e, s.Fabric.Close)
		s.Is(errOf(s.Fabric.OpenDomain(fabric.DomainAttr{})), fabric.ErrClosed)
		s.OK(s.Domain.Close())
	})
}

func parentDelivers(s *side) {
	e := s.Pair()
	s.A(func() {
		s.OK(e.TryInject([]byte("last"), e.To))
		s.OK(s.Fabric.Close())
	})
	s.B(func() { expect(s, e, recv(nil), []byte("last")) })
}

func shutdown(s *side) {
	e := s.Pair()
	s.B(func() { e.Run(with(fabric.Delivery, send([]byte("kept")))) })
	s.A(func() {
		s.OK(e.TryInject([]byte("last"), e.To))
		s.OK(e.Shutdown(s.Ctx))
		s.OK(e.Shutdown(s.Ctx))
		e.Fails(send(nil), fabric.ErrClosed)
		expect(s, e, recv(nil), []byte("kept"))
		e.Fails(recv(nil), fabric.ErrClosed)
	})
	s.B(func() { expect(s, e, recv(nil), []byte("last")) })
}

func shutdownCutShort(s *side) {
	s.MayLose()
	e := s.Connect(tight)
	acknowledged(s, e)
	s.A(func() {
		for i := range 3 {
			e.Start(stuckSend(i), i)
		}
		err := e.Shutdown(s.Within(moment))
		s.Is(err, context.DeadlineExceeded)
		s.Says(err, s.Info.Provider, "3 ")
		for _, entry := range s.Collect(e.TxCQ(), 3) {
			s.Is(entry.Err, fabric.ErrClosed)
		}
	})
}

func closeBothEnds(s *side) {
	for range 8 {
		e := s.Pair()
		greet(s, e)
		s.Many(3, func(int) { s.OK(e.Close()) })
	}
}

func closeUnderTraffic(s *side) {
	s.MayLose()
	// A's sends after B has closed wait for it to come back, until A closes too.
	e, size := s.Connect(attr{Source: s.Lasting()}), s.Fit(300*kib)
	greet(s, e)
	bufs := [][]byte{room(size), room(8), room(size), room(size)}
	s.Together(func() {
		s.Many(len(bufs), func(i int) {
			var err error
			for err == nil {
				_, err = e.Try(pick((i < 2) == s.IsA || i == 3, recv(bufs[i]), send(bufs[i])))
				if errors.Is(err, fabric.ErrTruncated) {
					err = nil
				}
			}
			s.OK(s.Ctx.Err())
			copy(bufs[i], pattern(i, len(bufs[i])))
		})
	}, func() {
		time.Sleep(moment / 2)
		s.B(func() { _ = e.Shutdown(s.Within(moment)) })
		_ = e.Shutdown(s.Within(moment))
		_ = e.Close()
	})
	s.Sync()
	for i, buf := range bufs {
		s.Bytes("a buffer that was returned", buf, pattern(i, len(buf)))
	}
}

func sendAndExit(s *side) {
	s.MayLose()
	e := s.Pair()
	acknowledged(s, e)
	s.Exit(func() { e.Run(send([]byte("last words"))) })
	expect(s, e, recv(nil), []byte("last words"))
}
