package cases

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

const cancelable = fabric.CapMsg | fabric.CapCancel

var cancelCases = []stage.Case{
	{
		Name: "cancel/receive", Promise: 8, Types: everyType, Needs: cancelable, Run: cancelReceive,
		Rule: "Cancel ends one posted operation with its token, which then takes no message. It leaves finished ones alone.",
	},
	{
		Name: "cancel/context", Promise: 8, Types: everyType, Needs: cancelable, Run: cancelByContext,
		Rule: "A blocking call whose context ends is withdrawn with ErrCanceled and the context's error, and has no effect.",
	},
	{
		Name: "cancel/race", Promise: 8, Types: reliable, Needs: cancelable | ordered, Run: cancelRace,
		Rule: "Receives that are withdrawn just as messages arrive lose none, and repeat none.",
	},
	{
		Name: "cancel/waiting-send", Promise: 8, Types: reliable, Needs: cancelable | sendFirst, Run: cancelWaitingSend,
		Rule: "A send that still waits at the sender can be withdrawn, and never arrives.",
	},
	{
		Name: "cancel/unconnected-send", Promise: 8, Types: rdm, Needs: cancelable | fabric.CapPeerFailure, Run: cancelUnconnected,
		Rule: "So can a send to a peer that has not started.",
	},
	{
		Name: "cancel/rendezvous", Promise: 8, Types: reliable, Needs: cancelable | sendFirst, Run: cancelRendezvous,
		Rule: "A blocking send that waits for its match ends with its context, and the next message takes its place.",
	},
	{
		Name: "cancel/late-replies", Promise: 8, Types: reliable, Needs: cancelable | sendFirst | tagged | fabric.CapDirectedRecv, Run: lateReplies,
		Rule: "The message for a receive with Discard that was cancelled is dropped when it comes, and uses no credit.",
	},
}

func cancelReceive(s *side) {
	e, withdrawn := s.Pair(), room(4)
	s.B(func() {
		e.Start(recv(withdrawn), "other")
		e.Start(recv(room(4)), "twice")
		e.Start(recv(room(4)), "twice")
		s.True(!e.Cancel("unknown") && !e.Cancel([]int{1}), "Cancel found a token that was never posted")
		for _, token := range []string{"twice", "other"} {
			s.True(e.Cancel(token), "Cancel did not find %q", token)
			s.Ended(e.Rx(), token, fabric.ErrCanceled)
		}
	})
	s.Both(func() { e.Run(send([]byte("kept"))) }, func() {
		s.Ended(e.Rx(), "twice", nil)
		s.True(!e.Cancel("twice"), "Cancel found a finished operation")
		s.Bytes("the withdrawn buffer", withdrawn, room(4))
	})
}

func cancelByContext(s *side) {
	e, withdrawn := s.Pair(), room(8)
	ended, cancel := context.WithCancel(s.Ctx)
	cancel()
	s.Is(errOf(e.Recv(s.Within(moment), withdrawn, av.Any)), fabric.ErrCanceled, context.DeadlineExceeded)
	s.Is(errOf(e.Recv(ended, withdrawn, av.Any)), fabric.ErrCanceled, context.Canceled)
	s.Is(e.Send(ended, []byte("never"), e.To), fabric.ErrCanceled, context.Canceled)
	greet(s, e)
	s.Bytes("the withdrawn buffer", withdrawn, room(8))
}

func cancelRace(s *side) {
	const count = 200
	e := s.Pair()
	s.Both(func() {
		for i := range count {
			e.Run(send(pattern(i, 64)))
			time.Sleep(time.Duration(i%8) * 20 * time.Microsecond)
		}
	}, func() {
		for i, tries := 0, 0; i < count; tries++ {
			ctx, cancel := context.WithTimeout(s.Ctx, time.Duration(1<<(tries%12))*time.Microsecond)
			entry, err := e.Recv(ctx, room(64), av.Any)
			cancel()
			if !errors.Is(err, fabric.ErrCanceled) || s.Ctx.Err() != nil {
				s.OK(err)
				s.Bytes("the message", entry.Buf, pattern(i, 64))
				i++
			}
		}
	})
}

func cancelWaitingSend(s *side) {
	const credit = 2
	e := s.Connect(attr{PeerEnvelopes: credit})
	s.A(func() {
		for range credit {
			e.Run(send([]byte("first")))
		}
		e.Start(send([]byte("never")), "withdrawn")
		e.Start(send([]byte("later")), "kept")
		s.Is(e.Send(s.Within(moment), []byte("never"), e.To), fabric.ErrCanceled, context.DeadlineExceeded)
		s.True(e.Cancel("withdrawn"), "Cancel did not find the send")
		s.Ended(e.Tx(), "withdrawn", fabric.ErrCanceled)
	})
	s.Both(func() { s.Ended(e.Tx(), "kept", nil) }, func() {
		for range credit {
			expect(s, e, recv(nil), []byte("first"))
		}
		expect(s, e, recv(nil), []byte("later"))
	})
	greet(s, e)
}

// vacated is a step that returns the name of an endpoint of B's that has closed, and on B its Source.
func vacated(s *side) (name, source string) {
	source = s.Lasting()
	name = stage.FromB(s, func() string {
		e := s.Open(attr{Source: source})
		s.OK(e.Close())
		return e.Name()
	})
	return name, source
}

// reopen opens an endpoint where one has closed. A child that is being started holds a copy of the old
// socket until it has loaded its program.
func reopen(s *side, source string) *end {
	var ep *fabric.Endpoint
	var err error
	s.Eventually(source+" is free again", func() bool {
		ep, err = s.Domain.OpenEndpoint(s.Attr(attr{Source: source}))
		return !errors.Is(err, syscall.EADDRINUSE)
	})
	return s.Wrap(ep, err)
}

func cancelUnconnected(s *side) {
	name, source := vacated(s)
	var e *end
	s.A(func() {
		e = s.Open(attr{})
		e.To = e.Insert(name)
		e.Start(send([]byte("never")), "withdrawn")
		e.Start(send([]byte("later")), "kept")
		s.Is(e.Send(s.Within(moment), []byte("never"), e.To), fabric.ErrCanceled, context.DeadlineExceeded)
		s.True(e.Cancel("withdrawn"), "Cancel did not find the send")
		s.Ended(e.Tx(), "withdrawn", fabric.ErrCanceled)
	})
	s.Both(func() {
		s.Ended(e.Tx(), "kept", nil)
		e.Run(send([]byte("last.")))
	}, func() {
		e = reopen(s, source)
		expect(s, e, recv(nil), []byte("later"))
		expect(s, e, recv(nil), []byte("last."))
	})
}

func cancelRendezvous(s *side) {
	e := s.Connect(tight)
	greet(s, e)
	s.A(func() {
		s.Is(e.Send(s.Within(moment), pattern(1, stuckSize), e.To), fabric.ErrCanceled, context.DeadlineExceeded)
	})
	s.Both(func() { e.Run(send(pattern(2, stuckSize))) }, func() { expect(s, e, recv(nil), pattern(2, stuckSize)) })
	s.Equal("connections lost", e.Stats().Losses, uint64(0))
}

func lateReplies(s *side) {
	const credit, calls = 4, 40
	e, all := s.Connect(attr{PeerEnvelopes: credit, PeerBytes: tight.PeerBytes}), someSizes(s)
	greet(s, e)
	s.A(func() {
		for tag := range uint64(calls) {
			reply := via(e.To, with(fabric.Discard, recvTagged(tag, room(8))))
			if tag%2 == 0 {
				s.Is(errOf(e.Do(s.Within(time.Duration(tag)*time.Microsecond), &reply)), fabric.ErrCanceled)
				continue
			}
			e.Start(reply, tag)
			e.Cancel(tag)
			s.Ended(e.Rx(), tag, fabric.ErrCanceled)
		}
	})
	s.Both(func() {
		expect(s, e, via(e.To, with(fabric.Discard, recvTagged(calls, nil))), []byte("in time"))
	}, func() {
		for tag := range calls {
			e.Run(sendTagged(uint64(tag), room(all[tag/2%len(all)])))
		}
		e.Run(sendTagged(calls, []byte("in time")))
	})
	s.Equal("unexpected messages", e.Stats().KeptMessages, 0)
}
