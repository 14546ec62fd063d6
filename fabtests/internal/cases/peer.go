package cases

import (
	"io"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var peerCases = []stage.Case{
	{
		Name: "peer/directed", Types: rdm, Needs: tagged | fabric.CapDirectedRecv, Run: directed,
		Rule: "A receive that names a peer matches that peer alone, early or late, and av.Any matches all.",
	},
	{
		Name: "peer/reply-to-stranger", Promise: 10, Types: unconnected, Needs: fabric.CapMsg | fabric.CapSource, Run: replyToStranger,
		Rule: "The Source of a message can be replied to without being inserted.",
	},
	{
		Name: "peer/late-insert", Types: rdm, Needs: sendFirst | fabric.CapSource | fabric.CapDirectedRecv, Run: lateInsert,
		Rule: "Inserting a peer that has already sent gives the handle of its entries, and its unexpected messages.",
	},
	{
		Name: "peer/late-start", Promise: 9, Types: rdm, Needs: ordered | fabric.CapPeerFailure, Run: lateStart,
		Rule: "Sends to a peer that has not started are accepted, and arrive in order when it does.",
	},
	{
		Name: "peer/crossed-dials", Promise: 5, Types: rdm, Needs: ordered, Run: crossedDials,
		Rule: "Sides that both send first lose, repeat and reorder nothing.",
	},
	{
		Name: "peer/mesh", Types: rdm, Needs: tagged, Run: mesh,
		Rule: "Endpoints of several domains can all send to each other at once.",
	},
	{
		Name: "peer/successive-clients", Promise: 9, Types: rdm, Needs: ordered | fabric.CapSource | fabric.CapPeerFailure, Run: successiveClients,
		Rule: "A server outlives its clients, hears of each one's clean close, and keeps nothing of them.",
	},
	{
		Name: "peer/max-peers", Promise: 4, Types: rdm, Needs: sendFirst | fabric.CapPeerFailure, Run: maxPeers,
		Rule: "A dial beyond MaxPeers is rejected, and the peers within it go on.",
	},
}

func directed(s *side) {
	ends := fanIn(s, 2, attr{})
	var names []string
	for _, e := range ends {
		names = append(names, e.Name())
	}
	names = stage.Swap(s, names)
	var from []av.Addr
	s.B(func() { from = []av.Addr{ends[0].Insert(names[0]), ends[0].Insert(names[1])} })
	for _, early := range []bool{true, false} {
		post := func() {
			ends[0].Start(via(from[1], recvTagged(1, room(1))), 0)
			ends[0].Start(via(from[0], recvTagged(1, room(1))), 1)
			ends[0].Start(recvTagged(1, room(1)), 2)
		}
		if early {
			s.B(post)
		}
		s.A(func() {
			ends[0].Start(sendTagged(1, []byte{1}), 0)
			ends[0].Start(sendTagged(1, []byte{2}), 1)
			time.Sleep(moment / 5)
			ends[1].Start(sendTagged(1, []byte{0}), 0)
			time.Sleep(moment / 5)
		})
		s.Both(func() {
			s.Succeed(ends[0].TxCQ(), 2)
			s.Succeed(ends[1].TxCQ(), 1)
		}, func() {
			if !early {
				post()
			}
			for i, entry := range s.Succeed(ends[0].RxCQ(), 3) {
				s.Bytes("the message", entry.Buf, []byte{byte(i)})
			}
		})
	}
}

func replyToStranger(s *side) {
	e := fanIn(s, 1, attr{})[0]
	e.Start(recv(room(8)), nil)
	s.Sync()
	s.Both(func() {
		e.Run(send([]byte("request")))
		reply := e.Rx()
		s.Bytes("the reply", reply.Buf, []byte("reply"))
		s.Equal("its source", reply.Source, e.To)
	}, func() { e.Run(via(e.Rx().Source, send([]byte("reply")))) })
}

func lateInsert(s *side) {
	e := fanIn(s, 1, attr{})[0]
	name := stage.Swap(s, e.Name())
	s.A(func() {
		e.Run(send([]byte("first")))
		e.Run(with(fabric.Delivery, send([]byte("second"))))
	})
	s.B(func() {
		source := e.Run(recv(room(5))).Source
		e.To = e.Insert(name)
		s.Equal("the handle", e.To, source)
		expect(s, e, via(e.To, recv(nil)), []byte("second"))
	})
	greet(s, e)
	s.Equal("connections made", e.Stats().Connects, uint64(1))
}

func lateStart(s *side) {
	name, source := vacated(s)
	all := someSizes(s)
	var e *end
	s.A(func() {
		e = s.Open(attr{})
		e.To = e.Insert(name)
		s.OK(e.TryInject([]byte("inject"), e.To))
		for i, size := range all {
			e.Start(send(pattern(i, size)), i)
		}
		time.Sleep(4 * moment)
	})
	s.B(func() {
		e = reopen(s, source)
		expect(s, e, recv(nil), []byte("inject"))
		for i, size := range all {
			expect(s, e, recv(nil), pattern(i, size))
		}
	})
	s.A(func() { s.Succeed(e.TxCQ(), len(all)) })
}

// exchange is a step in which both sides send some messages, and then receive the other's.
func exchange(s *side, e *end) {
	all := []int{1, 20 * kib, 100, 0}
	for i, size := range all {
		e.Start(send(pattern(i, size)), i)
	}
	for i, size := range all {
		expect(s, e, recv(nil), pattern(i, size))
	}
	s.Succeed(e.TxCQ(), len(all))
	s.Sync()
}

func crossedDials(s *side) {
	for round := range 16 {
		e := s.Pair()
		if s.IsA == (round%2 == 0) {
			time.Sleep(time.Duration(round/4) * 50 * time.Microsecond)
		}
		exchange(s, e)
		greet(s, e)
	}
}

func mesh(s *side) {
	const perSide = 3
	var ends []*end
	var mine []string
	for i := range perSide {
		ends = append(ends, s.OpenIn(s.OpenDomain(), attr{}))
		mine = append(mine, ends[i].Name())
	}
	theirs := stage.Swap(s, mine)
	names, first := pick(s.IsA, append(mine, theirs...), append(theirs, mine...)), pick(s.IsA, 0, perSide)
	s.Many(perSide, func(i int) {
		e, rank := ends[i], first+i
		for to, name := range names {
			e.Start(via(e.Insert(name), sendTagged(uint64(rank), pattern(rank*100+to, kib))), to)
		}
		for from := range names {
			expect(s, e, recvTagged(uint64(from), nil), pattern(from*100+rank, kib))
		}
		s.Succeed(e.TxCQ(), len(names))
	})
}

func successiveClients(s *side) {
	var server *end
	name := stage.FromB(s, func() string {
		server = s.Open(attr{Token: "server"})
		return server.Name()
	})
	for i := range 8 {
		s.Both(func() {
			client := s.Open(attr{})
			client.Run(via(client.Insert(name), send(pattern(i, 8))))
			expect(s, client, recv(nil), pattern(i, 8))
			s.OK(client.Close())
		}, func() {
			request := server.Run(recv(room(8)))
			server.Run(via(request.Source, send(request.Buf)))
			event := server.Event(eq.PeerLost)
			s.Is(event.Err, io.EOF)
			s.Equal("the event's token and handle", []any{event.Token, event.Addr}, []any{"server", request.Source})
			server.Fails(via(request.Source, send(nil)), fabric.ErrUnreachable)
		})
	}
	s.B(func() {
		s.Eventually("the server has no peers", func() bool {
			stats := server.Stats()
			return stats.Peers == 0 && stats.Connections == 0
		})
	})
}

func maxPeers(s *side) {
	s.MayLose()
	ends := fanIn(s, 3, attr{MaxPeers: 2})
	message := with(fabric.Delivery, send(nil))
	s.A(func() {
		ends[0].Run(message)
		ends[1].Run(message)
		ends[2].Fails(message, fabric.ErrRejected, "MaxPeers")
		ends[0].Run(message)
	})
}
