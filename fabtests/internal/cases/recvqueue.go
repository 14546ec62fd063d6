package cases

import (
	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var recvQueueCases = []stage.Case{
	{
		Name: "recv-queue/shared", Types: msg, Needs: ordered | fabric.CapSharedRecv, Run: sharedReceives,
		Rule: "A RecvQueue serves all its endpoints, early or late, and a receive completes where its message came in.",
	},
	{
		Name: "recv-queue/close", Promise: 7, Types: msg, Needs: ordered | fabric.CapSharedRecv | fabric.CapCancel, Run: sharedClose,
		Rule: "Its receives outlast any one endpoint, and end when they are cancelled or it closes.",
	},
}

// sharing is a step that makes connections whose B ends share a queue. A's queue is nil.
func sharing(s *side, rxCQs ...*cq.Queue) (q *fabric.RecvQueue, ends []*end) {
	s.B(func() {
		var err error
		q, err = s.Domain.OpenRecvQueue(fabric.RecvQueueAttr{})
		s.OK(err)
	})
	for _, rxCQ := range rxCQs {
		ends = append(ends, s.Connect(attr{RecvQueue: q, RxCQ: rxCQ}))
	}
	return q, ends
}

func sharedReceives(s *side) {
	q, ends := sharing(s, nil, nil, openCQ(s, 0))
	for i, size := range someSizes(s) {
		for _, e := range ends {
			want, early := pattern(1, size), i%2 == 0
			post := func() { s.OK(q.PostRecv(room(size), size)) }
			if early {
				s.B(post)
			}
			s.A(func() { e.Start(send(want), 0) })
			s.Both(func() { s.Succeed(e.TxCQ(), 1) }, func() {
				if !early {
					post()
				}
				entry := e.Rx()
				s.Equal("the source", entry.Source, e.PeerAddr())
				s.Entry(entry, cq.Entry{Token: size, Flags: cq.Recv, Buf: want, Len: size, Source: e.PeerAddr()})
			})
		}
	}
	s.B(func() {
		s.True(ends[0].RxCQ() == q.CQ(), "an endpoint does not default to the queue's CQ")
		s.Is(ends[0].PostRecv(nil, av.Any, nil), fabric.ErrInvalid)
		s.Is(q.Post(&op{Kind: fabric.OpSend}), fabric.ErrInvalid)
	})
}

func sharedClose(s *side) {
	q, ends := sharing(s, nil, nil)
	s.B(func() {
		for _, token := range []string{"filled", "cancelled", "left"} {
			s.OK(q.PostRecv(room(8), token))
		}
	})
	s.Both(func() { s.OK(ends[0].Close()) }, func() {
		ends[0].Event(eq.Shutdown)
		s.OK(ends[0].Close())
	})
	s.Both(func() { ends[1].Run(send(nil)) }, func() {
		s.Ended(s.Next(q.CQ()), "filled", nil)
		s.True(q.Cancel("cancelled"), "Cancel did not find the receive")
		s.Ended(s.Next(q.CQ()), "cancelled", fabric.ErrCanceled)
		s.OK(q.Close())
		s.Ended(s.Next(q.CQ()), "left", fabric.ErrClosed)
		s.Is(q.PostRecv(nil, nil), fabric.ErrClosed)
	})
}
