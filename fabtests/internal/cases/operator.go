package cases

import (
	"context"
	"errors"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var operatorCases = []stage.Case{
	{
		Name: "operator/connect", Promise: 9, Types: rdm, Needs: failing, Cast: stage.Apart, Run: connectNow,
		Rule: "Connect returns once the peer is connected. A refusal fails it at once, and leaves sends to wait.",
	},
	{
		Name: "operator/disconnect", Promise: 9, Types: reliable, Needs: failing | tagged | fabric.CapDirectedRecv, Run: disconnect,
		Rule: "Disconnect fails what is pending, the peer hears of it, and on RDM the next send dials again.",
	},
	{
		Name: "operator/peers", Promise: 12, Types: reliable, Needs: failing | tagged, Run: peerStats,
		Rule: "Peers, and the error of a deadline, say what an operation waits for.",
	},
}

func connectNow(s *side) {
	name, source := vacated(s)
	var e *end
	s.A(func() {
		e = s.Open(attr{PeerTimeout: time.Hour})
		e.To = e.Insert(name)
		e.Start(send([]byte("patient")), 0)
		err := e.Connect(s.Ctx, e.To)
		s.Is(err, fabric.ErrUnreachable)
		s.Says(err, "connect", name)
		waiting := e.Peers()[0]
		s.Says(errors.New(waiting.Waiting), "a connection", waiting.Paths[0].Err.Error())
		s.Is(e.Connect(s.Ctx, av.Any), fabric.ErrInvalid)
	})
	s.B(func() { e = reopen(s, source) })
	s.Both(func() {
		s.Succeed(e.TxCQ(), 1)
		s.OK(e.Connect(s.Ctx, e.To))

		fresh := s.Open(attr{})
		s.OK(fresh.Connect(s.Ctx, fresh.Insert(name)))
		s.Equal("connections", fresh.Stats().Connections, 1)
	}, func() { expect(s, e, recv(nil), []byte("patient")) })
}

func disconnect(s *side) {
	s.MayLose()
	e := s.Connect(tight)
	greet(s, e)
	s.A(func() {
		e.Start(stuckSend(0), 0)
		e.Start(via(e.To, recvTagged(1, nil)), 0)
		s.OK(e.Disconnect(e.To))
		for _, err := range []error{e.Tx().Err, e.Rx().Err} {
			s.Is(err, fabric.ErrUnreachable)
			s.Says(err, "Disconnect")
		}
		s.OK(e.Disconnect(e.To))
	})
	s.B(func() { e.Event(pick(s.Info.Type == fabric.MSG, eq.Shutdown, eq.PeerLost)) })
	if s.Info.Type == fabric.RDM {
		s.Both(func() { e.Run(sendTagged(2, []byte("again"))) }, func() { expect(s, e, recvTagged(2, nil), []byte("again")) })
	}
}

func peerStats(s *side) {
	e := s.Connect(tight)
	greet(s, e)
	s.A(func() {
		e.Start(sendTagged(0xbeef, pattern(0, stuckSize)), 0)
		s.Eventually("the send waits for its tag", func() bool { return e.Peers()[0].Waiting == "the peer to post a receive for tag 0xbeef" })
		p := e.Peers()[0]
		s.Equal("the peer", []any{p.Addr, p.Name, p.TxPending}, []any{e.To, e.To.String(), 1})
		path := p.Paths[0]
		s.True(p.OldestPending > 0 && p.Protocol != "" && path.Err == nil && path.BytesSent > 0 && path.BytesReceived > 0, "%+v", p)
		s.True(path.RTT > 0 || s.Info.Type == fabric.MSG, "the round trip is unknown")
	})
	s.B(func() {
		s.Eventually("the message is unexpected", func() bool { return e.Peers()[0].KeptMessages == 1 })
		_, err := e.Do(s.Within(moment), e.Aim(recvTagged(0xfeed, nil)))
		s.Is(err, fabric.ErrCanceled, context.DeadlineExceeded)
		s.Says(err, "waiting for a message with tag 0xfeed", "1 that have arrived")
		expect(s, e, recvTagged(0xbeef, nil), pattern(0, stuckSize))
	})
	s.A(func() { s.Succeed(e.TxCQ(), 1) })
}
