package cases

import (
	"context"
	"io"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var connectCases = []stage.Case{
	{
		Name: "connect/accept", Types: msg, Needs: ordered, Run: accept,
		Rule: "A dial raises a request with its private data, and gets the acceptor's. Both sides are told, and know their peer.",
	},
	{
		Name: "connect/reject", Types: msg, Needs: ordered, Run: reject,
		Rule: "A rejected dial gives ErrRejected and the private data. A request is answered once, and the listener goes on.",
	},
	{
		Name: "connect/acceptor-first", Promise: 4, Types: msg, Needs: ordered, Run: acceptorFirst,
		Rule: "An accepted endpoint can send at once, more than any receive queue holds, long before the dialler receives.",
	},
	{
		Name: "connect/nobody", Promise: 9, Types: msg, Needs: fabric.CapPeerFailure, Run: dialNobody,
		Rule: "Dialling an address where nothing listens fails at once, and names it.",
	},
	{
		Name: "connect/unanswered", Types: msg, Needs: ordered | fabric.CapPeerFailure, Run: unanswered,
		Rule: "A dial that is not answered ends with its context or its HandshakeTimeout. Accepting it later does no harm.",
	},
	{
		Name: "connect/listener-close", Promise: 7, Types: msg, Needs: ordered, Run: listenerClose,
		Rule: "Closing a listener rejects unanswered requests and ends Next, and accepted endpoints go on.",
	},
	{
		Name: "connect/backlog", Types: msg, Needs: ordered, Run: backlog,
		Rule: "Dials beyond the Backlog are rejected.",
	},
	{
		Name: "connect/many", Types: msg, Needs: ordered, Run: manyDials,
		Rule: "Dials at the same time each get their own connection, in any domain of the acceptor.",
	},
	{
		Name: "connect/shutdown-event", Promise: 9, Types: msg, Needs: ordered, Run: shutdownEvent,
		Rule: "Closing either end raises Shutdown at the other.",
	},
	{
		Name: "connect/eof", Promise: 9, Types: msg, Needs: sendFirst | fabric.CapAckedClose, Run: eof,
		Rule: "After a clean close the peer reads every message, then io.EOF, and its sends fail.",
	},
	{
		Name: "connect/open", Types: msg, Needs: ordered, Run: openDials,
		Rule: "Open dials Hints.Dest.",
	},
}

func nextRequest(s *side, l *fabric.Listener) *eq.Request {
	request, err := l.Next(s.Ctx)
	s.OK(err)
	return request
}

func accept(s *side) {
	l, name := s.Listen(fabric.ListenAttr{Token: "listener"})
	for _, size := range []int{0, 1, s.Info.MaxPrivateData} {
		question, answer, tooMuch := pattern(1, size), pattern(2, size), room(s.Info.MaxPrivateData+1)
		var e *end
		s.Both(func() {
			_, _, err := s.Domain.Dial(s.Ctx, name, tooMuch, attr{})
			s.Is(err, fabric.ErrInvalid)
			ep, data, err := s.Domain.Dial(s.Ctx, name, question, s.Attr(attr{Token: size}))
			e = s.Wrap(ep, err)
			s.Bytes("the acceptor's data", data, answer)
			s.Equal("the peer", e.Peer(), name)
		}, func() {
			event, err := l.EQ().Wait(s.Ctx)
			s.OK(err)
			s.Equal("the event's kind and token", []any{event.Kind, event.Token}, []any{eq.ConnRequest, "listener"})
			s.Bytes("the dialler's data", event.Request.Data(), question)
			s.Is(errOf(s.Domain.Accept(event.Request, tooMuch, attr{})), fabric.ErrInvalid)
			e = s.Wrap(s.Domain.Accept(event.Request, answer, s.Attr(attr{Token: size})))
			s.True(e.Peer() != "" && e.Peer() == event.Request.Peer(), "the peer is %q, and was %q in the request", e.Peer(), event.Request.Peer())
		})
		s.Equal("the event", e.Event(eq.Connected), eq.Event{Kind: eq.Connected, Token: size, Addr: e.PeerAddr(), Peer: e.Peer()})
		greet(s, e)
	}
}

func reject(s *side) {
	l, name := s.Listen(fabric.ListenAttr{})
	for _, size := range []int{0, 1, s.Info.MaxPrivateData} {
		s.Both(func() {
			_, data, err := s.Domain.Dial(s.Ctx, name, nil, s.Attr(attr{}))
			s.Is(err, fabric.ErrRejected)
			s.Says(err, s.Info.Provider, "dial", name)
			s.Bytes("the rejecter's data", data, pattern(3, size))
		}, func() {
			request := nextRequest(s, l)
			s.OK(request.Reject(pattern(3, size)))
			s.Is(request.Reject(nil), fabric.ErrInvalid)
			s.Is(errOf(s.Domain.Accept(request, nil, attr{})), fabric.ErrInvalid)
		})
	}
	greet(s, connectTo(s, l, name, attr{}))
}

// connectTo is a step in which A dials and B accepts.
func connectTo(s *side, l *fabric.Listener, name string, a attr) (e *end) {
	s.Both(func() { e = s.Dial(name, a) }, func() { e = s.Accept(l, a) })
	return e
}

func acceptorFirst(s *side) {
	const count = 600
	l, name := s.Listen(fabric.ListenAttr{})
	want := pattern(4, 4*kib)
	s.Both(func() {
		e := s.Dial(name, attr{})
		time.Sleep(10 * moment)
		for range count {
			expect(s, e, recv(nil), want)
		}
		e.Run(send(want))
	}, func() {
		e := s.Accept(l, attr{})
		for range count {
			e.Run(send(want))
		}
		expect(s, e, recv(nil), want)
	})
}

func dialNobody(s *side) {
	l, name := s.Listen(fabric.ListenAttr{Source: s.Lasting()})
	s.B(func() { s.OK(l.Close()) })
	s.A(func() {
		_, _, err := s.Domain.Dial(s.Within(s.Scale(promptly)), name, nil, s.Attr(attr{}))
		s.Is(err, fabric.ErrUnreachable)
		s.Says(err, s.Info.Provider, "dial", name)
	})
}

func unanswered(s *side) {
	s.MayLose()
	l, name := s.Listen(fabric.ListenAttr{})
	ctx, cancel := context.WithCancel(s.Ctx)
	defer cancel()
	var request *eq.Request
	s.Together(func() {
		if s.IsA {
			_, _, err := s.Domain.Dial(ctx, name, nil, s.Attr(attr{}))
			s.Is(err, context.Canceled)
		}
	}, func() {
		s.B(func() { request = nextRequest(s, l) })
		cancel()
	})
	s.Sync()
	s.B(func() {
		if ep, err := s.Domain.Accept(request, nil, s.Attr(attr{PeerTimeout: s.Scale(brief)})); err == nil {
			_, err = ep.Recv(s.Ctx, nil, av.Any)
			s.True(err != nil && s.Ctx.Err() == nil, "a receive from a dialler that gave up ended with %v", err)
		}
	})
	greet(s, connectTo(s, l, name, attr{}))
	s.A(func() {
		_, _, err := s.Domain.Dial(s.Within(s.Scale(promptly)), name, nil, s.Attr(attr{HandshakeTimeout: 4 * moment}))
		s.Is(err, fabric.ErrUnreachable)
		s.Says(err, name)
	})
}

func listenerClose(s *side) {
	l, name := s.Listen(fabric.ListenAttr{})
	e := connectTo(s, l, name, attr{})
	s.Both(func() {
		_, _, err := s.Domain.Dial(s.Ctx, name, nil, s.Attr(attr{}))
		s.Is(err, fabric.ErrRejected)
	}, func() {
		request := nextRequest(s, l)
		s.Together(func() { s.Is(errOf(l.Next(s.Ctx)), fabric.ErrClosed) }, func() {
			time.Sleep(moment)
			s.OK(l.Close())
		})
		s.OK(l.Close())
		s.Is(errOf(s.Domain.Accept(request, nil, attr{})), fabric.ErrClosed)
	})
	greet(s, e)
}

func backlog(s *side) {
	l, name := s.Listen(fabric.ListenAttr{Backlog: 1})
	s.Together(func() {
		if s.IsA {
			s.Dial(name, attr{})
		}
	}, func() {
		var request *eq.Request
		s.B(func() { request = nextRequest(s, l) })
		s.A(func() {
			_, _, err := s.Domain.Dial(s.Ctx, name, nil, s.Attr(attr{}))
			s.Is(err, fabric.ErrRejected)
		})
		s.B(func() { s.Wrap(s.Domain.Accept(request, nil, s.Attr(attr{}))) })
	})
}

func manyDials(s *side) {
	l, name := s.Listen(fabric.ListenAttr{})
	domains := []*fabric.Domain{s.Domain, s.OpenDomain()}
	s.Many(12, func(i int) {
		d := domains[i%len(domains)]
		if s.IsA {
			ep, _, err := d.Dial(s.Ctx, name, pattern(i, 8), s.Attr(attr{}))
			expect(s, s.Wrap(ep, err), recv(nil), pattern(i, 8))
			return
		}
		request := nextRequest(s, l)
		s.Wrap(d.Accept(request, nil, s.Attr(attr{}))).Run(send(request.Data()))
	})
}

func shutdownEvent(s *side) {
	for _, closer := range []bool{true, false} {
		e := s.Connect(attr{Token: "connection"})
		greet(s, e)
		if s.IsA == closer {
			s.OK(e.Close())
		} else {
			s.Equal("the event", e.Event(eq.Shutdown), eq.Event{Kind: eq.Shutdown, Token: "connection", Addr: e.PeerAddr(), Peer: e.Peer()})
		}
	}
}

func eof(s *side) {
	s.MayLose()
	e, idle, all := s.Pair(), s.Pair(), someSizes(s)
	s.B(func() { idle.Start(recv(nil), "posted") })
	s.A(func() {
		for i, size := range all {
			e.Run(send(pattern(i, size)))
		}
		s.OK(e.Close())
		s.OK(idle.Close())
	})
	s.B(func() {
		s.Ended(idle.Rx(), "posted", io.EOF)
		e.Event(eq.Shutdown)
		for i, size := range all {
			expect(s, e, recv(nil), pattern(i, size))
		}
		for range 2 {
			_, err := e.Try(recv(nil))
			s.True(err == io.EOF, "want a bare io.EOF, got %v", err) //nolint:errorlint // readers compare it so
		}
		e.Fails(send(nil), fabric.ErrUnreachable)
	})
}

func openDials(s *side) {
	l, name := s.Listen(fabric.ListenAttr{})
	var e *end
	s.Both(func() {
		hints := s.Hints()
		hints.Dest = name
		e = s.Wrap(fabric.Open(s.Ctx, hints))
		s.Cleanup(func() { _ = e.Close() })
	}, func() { e = s.Accept(l, attr{}) })
	greet(s, e)
}
