package cases

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var flowCases = []stage.Case{
	{
		Name: "flow/first-send", Promise: 3, Types: reliable, Needs: sendFirst, Run: firstSend,
		Rule: "The first send is accepted at once, and arrives while neither side makes a call.",
	},
	{
		Name: "flow/credit", Promise: 4, Types: reliable, Needs: sendFirst, Run: withinCredit,
		Rule: "Within the credit, sends complete with no receive posted, again and again.",
	},
	{
		Name: "flow/beyond-bytes", Promise: 4, Types: reliable, Needs: sendFirst | tagged, Run: beyondBytes,
		Rule: "Beyond the credit in bytes a send completes after its match, and later messages can match first.",
	},
	{
		Name: "flow/beyond-messages", Promise: 4, Types: reliable, Needs: sendFirst, Run: beyondMessages,
		Rule: "Beyond the credit in messages they wait at the sender, and later arrive in order.",
	},
	{
		Name: "flow/full-credit-logged", Promise: 4, Types: rdm, Needs: sendFirst | tagged, Cast: stage.Apart, Run: fullCreditLogged,
		Rule: "A peer that has been out of credit for a second is logged once, with its oldest tag.",
	},
	{
		Name: "flow/rma-passes", Promise: 4, Types: reliable, Needs: sendFirst | rma, Run: rmaPasses,
		Rule: "Reads and writes pass messages that wait for a receive, in either direction.",
	},
	{
		Name: "flow/memory-cap", Promise: 4, Types: rdm, Needs: sendFirst | fabric.CapSource, Run: memoryCap,
		Rule: "What all senders together make an endpoint keep stays under MaxKeptBytes, and everything arrives in order.",
	},
	{
		Name: "flow/tx-depth", Promise: 2, Types: reliable, Needs: sendFirst, Run: txDepth,
		Rule: "A full queue for a peer gives a bare ErrAgain with no effect, and Ready and Inject wait it out.",
	},
	{
		Name: "flow/stuck-peer", Promise: 2, Types: rdm, Needs: sendFirst, Run: stuckPeer,
		Rule: "A peer whose queue is full blocks no other.",
	},
	{
		Name: "flow/rx-depth", Promise: 2, Types: everyType, Needs: fabric.CapMsg, Run: rxDepth,
		Rule: "Receives beyond RxDepth get ErrAgain, until one has completed.",
	},
	{
		Name: "flow/small-cq", Promise: 1, Types: reliable, Needs: ordered, Run: smallCQ,
		Rule: "With queues of 8 entries, each of 1000 operations is refused or completes. None disappears.",
	},
	{
		Name: "flow/full-cq", Promise: 1, Types: reliable, Needs: ordered, Run: fullCQ,
		Rule: "A full queue refuses posts and Ready, takes the entries of accepted work, and does not stop blocking calls.",
	},
	{
		Name: "flow/remote-data-flood", Promise: 1, Types: reliable, Needs: rma | fabric.CapRemoteData, Run: remoteDataFlood,
		Rule: "A peer's writes with data are not dropped by a small queue that nobody reads.",
	},
	{
		Name: "flow/inject-stream", Promise: 2, Types: reliable, Needs: ordered, Run: injectStream,
		Rule: "A long stream of injects to a slow receiver arrives whole and in order.",
	},
	{
		Name: "flow/stats", Types: reliable, Needs: sendFirst, Run: stats,
		Rule: "Stats counts traffic, posted receives and connections.",
	},
}

func firstSend(s *side) {
	e := s.Pair()
	s.A(func() {
		s.OK(e.TryInject([]byte("first"), e.To))
		s.OK(e.PostSend([]byte("second"), e.To, 0))
	})
	s.B(func() {
		// Stats runs no I/O.
		s.Eventually("both messages have arrived", func() bool { return e.Stats().KeptMessages == 2 })
		expect(s, e, recv(nil), []byte("first"))
		expect(s, e, recv(nil), []byte("second"))
	})
	s.A(func() { s.Succeed(e.TxCQ(), 1) })
}

func withinCredit(s *side) {
	e := s.Connect(attr{PeerBytes: s.Fit(4 * mib)})
	whole := s.Fit(4 * mib)
	for _, load := range []struct{ count, size int }{{1, whole}, {4096, 16}, {64, whole / 64}, {1, whole}} {
		want := pattern(1, load.size)
		s.A(func() {
			for range load.count {
				e.Run(send(want))
			}
		})
		s.B(func() {
			for range load.count {
				expect(s, e, recv(nil), want)
			}
		})
	}
}

func beyondBytes(s *side) {
	e, large := s.Connect(attr{PeerBytes: 64 * kib}), pattern(2, 100*kib)
	s.A(func() {
		e.Start(sendTagged(1, large), "large")
		e.Run(sendTagged(2, []byte("small")))
	})
	s.B(func() {
		expect(s, e, recvTagged(2, nil), []byte("small"))
		stats := e.Stats()
		s.Equal("unexpected messages and bytes", []int{stats.KeptMessages, stats.KeptBytes}, []int{1, 0})
	})
	s.A(func() {
		s.Empty(e.TxCQ())
		stats := e.Stats()
		s.Equal("waiting messages and bytes", []int{stats.TxWaiting, stats.TxWaitingBytes}, []int{1, len(large)})
	})
	s.B(func() { expect(s, e, recvTagged(1, nil), large) })
	s.A(func() { s.Ended(e.Tx(), "large", nil) })
}

func beyondMessages(s *side) {
	const credit, count = 8, 100
	e := s.Connect(attr{PeerEnvelopes: credit})
	s.A(func() {
		for i := range count {
			e.Start(send(pattern(i, 10)), i)
		}
	})
	s.B(func() {
		s.Eventually("the credit is used", func() bool { return e.Stats().KeptMessages >= credit })
		time.Sleep(moment)
		s.Equal("unexpected messages", e.Stats().KeptMessages, credit)
		for i := range count {
			expect(s, e, recv(nil), pattern(i, 10))
		}
	})
	s.A(func() { s.Succeed(e.TxCQ(), count) })
}

func rmaPasses(s *side) {
	const count = 12
	e := s.Connect(attr{PeerEnvelopes: 4, PeerBytes: 32 * kib})
	_, remote := target(s, registered, 64*kib, readWrite)
	message, want := pattern(3, 20*kib), pattern(4, 64*kib)
	for i := range count {
		e.Start(send(message), i)
	}
	s.Sync()
	s.A(func() {
		e.Run(write(remote, 0, want))
		s.Bytes("the region", fetch(e, remote, 0, len(want)), want)
	})
	for range count {
		expect(s, e, recv(nil), message)
	}
	s.Succeed(e.TxCQ(), count)
}

// fanIn gives B one endpoint and A several, whose To is B's.
func fanIn(s *side, n int, a attr) (ends []*end) {
	name := stage.FromB(s, func() string {
		ends = append(ends, s.Open(a))
		return ends[0].Name()
	})
	s.A(func() {
		for range n {
			e := s.Open(attr{})
			e.To = e.Insert(name)
			ends = append(ends, e)
		}
	})
	return ends
}

func memoryCap(s *side) {
	const senders, count, size, limit, always = 6, 40, 16 * kib, 256 * kib, 32 * kib
	ends := fanIn(s, senders, attr{MaxKeptBytes: limit})
	s.A(func() {
		for _, e := range ends {
			for i := range count {
				e.Start(send(pattern(i, size)), i)
			}
		}
	})
	s.B(func() {
		e, next := ends[0], make(map[av.Addr]int)
		s.Eventually("every sender has sent", func() bool { return e.Stats().KeptMessages > (senders-1)*count })
		for range senders * count {
			kept := e.Stats().KeptBytes
			s.True(kept <= limit+senders*always, "%d bytes are kept", kept)
			entry := e.Run(recv(room(size)))
			s.Bytes("the message", entry.Buf, pattern(next[entry.Source], size))
			next[entry.Source]++
		}
	})
	s.A(func() {
		for _, e := range ends {
			s.Succeed(e.TxCQ(), count)
		}
	})
}

// postUntilFull posts operations with the tokens 0 and up until one is refused, and returns how many were not.
func postUntilFull(s *side, e *end, most int, operation func(i int) op) int {
	for i := range most {
		o := operation(i)
		o.Token = i
		if err := e.Post(e.Aim(o)); err != nil {
			s.True(err == fabric.ErrAgain, "want a bare ErrAgain, got %v", err) //nolint:errorlint // that is the rule
			return i
		}
	}
	s.Fatalf("%d operations did not fill the queue", most)
	return 0
}

// tight attributes make a send of stuckSize wait for its receive, and let few wait.
var tight = attr{PeerBytes: 32 * kib, TxDepth: 4}

const stuckSize = 40 * kib

func stuckSend(i int) op { return send(pattern(i, stuckSize)) }

func txDepth(s *side) {
	e := s.Connect(tight)
	s.A(func() {
		s.Equal("accepted sends", postUntilFull(s, e, 100, stuckSend), tight.TxDepth)
		s.Is(e.TryInject([]byte("refused"), e.To), fabric.ErrAgain)
		s.Is(e.Ready(s.Within(moment), e.To), context.DeadlineExceeded)
		s.Is(e.Inject(s.Within(moment), []byte("withdrawn"), e.To), fabric.ErrCanceled, context.DeadlineExceeded)
	})
	s.Both(func() {
		s.Together(func() { s.OK(e.Ready(s.Ctx, e.To)) }, func() { s.OK(e.Inject(s.Ctx, []byte("last"), e.To)) })
		s.Succeed(e.TxCQ(), tight.TxDepth)
	}, func() {
		time.Sleep(moment)
		for i := range tight.TxDepth {
			expect(s, e, recv(nil), pattern(i, stuckSize))
		}
		expect(s, e, recv(nil), []byte("last"))
	})
}

func stuckPeer(s *side) {
	e := s.Connect(tight)
	var other *end
	name := stage.FromB(s, func() string {
		other = s.Open(attr{})
		return other.Name()
	})
	want := pattern(5, s.Fit(mib))
	s.A(func() {
		postUntilFull(s, e, 100, stuckSend)
		to := e.Insert(name)
		s.OK(e.Ready(s.Ctx, to))
		e.Run(via(to, send(want)))
	})
	s.B(func() {
		expect(s, other, recv(nil), want)
		for i := range tight.TxDepth {
			expect(s, e, recv(nil), pattern(i, stuckSize))
		}
	})
	s.A(func() { s.Succeed(e.TxCQ(), tight.TxDepth) })
}

func rxDepth(s *side) {
	const depth = 4
	e := s.Connect(attr{RxDepth: depth})
	s.B(func() {
		s.Equal("accepted receives", postUntilFull(s, e, 100, func(int) op { return recv(room(1)) }), depth)
	})
	s.Both(func() { e.Run(send(nil)) }, func() {
		s.Ended(e.Rx(), 0, nil)
		e.Start(recv(nil), depth)
	})
}

func openCQ(s *side, size int) *cq.Queue {
	q, err := s.Domain.OpenCQ(cq.Attr{Size: size})
	s.OK(err)
	return q
}

func smallCQ(s *side) {
	const count = 1000
	q := openCQ(s, 8)
	e := s.Connect(attr{TxCQ: q, RxCQ: q})
	seen := make(map[any]bool)
	take := func() {
		entry := s.Next(q)
		s.OK(entry.Err)
		s.True(!seen[entry.Token], "operation %v completed twice", entry.Token)
		seen[entry.Token] = true
		if i, _ := entry.Token.(int); !s.IsA {
			s.Bytes("the message", entry.Buf, pattern(i, 16))
		}
	}
	for i := 0; i < count; {
		o := recv(room(16))
		if s.IsA {
			o = send(pattern(i, 16))
		}
		o.Token = i
		if err := e.Post(e.Aim(o)); errors.Is(err, fabric.ErrAgain) {
			take()
		} else {
			s.OK(err)
			i++
		}
	}
	for len(seen) < count {
		take()
	}
}

func fullCQ(s *side) {
	const size, posted = 4, 20
	q := openCQ(s, size)
	e := s.Connect(attr{TxCQ: q, RxCQ: q})
	s.B(func() {
		for i := range posted {
			e.Start(recv(room(1)), i)
		}
	})
	s.Both(func() {
		for range posted + 1 {
			e.Run(send([]byte{1}))
		}
		expect(s, e, recv(nil), []byte("blocking"))
	}, func() {
		e.Run(recv(room(1)))
		s.Is(e.PostRecv(nil, av.Any, nil), fabric.ErrAgain)
		s.Is(e.PostSend(nil, e.To, nil), fabric.ErrAgain)
		s.Is(e.Ready(s.Ctx, e.To), fabric.ErrAgain)
		e.Run(send([]byte("blocking")))
		s.Succeed(q, posted)
		s.OK(e.Ready(s.Ctx, e.To))
	})
}

func remoteDataFlood(s *side) {
	const count = 200
	e := s.Connect(attr{RxCQ: openCQ(s, 8)})
	_, remote := target(s, registered, 8, readWrite)
	s.A(func() {
		for i := range count {
			e.Start(withData(uint64(i), write(remote, 0, room(8))), i)
		}
		time.Sleep(moment)
	})
	s.Both(func() { s.Succeed(e.TxCQ(), count) }, func() {
		for i := range count {
			entry := e.Rx()
			s.Ended(entry, nil, nil)
			s.Equal("Entry.Data", entry.Data, uint64(i))
		}
	})
}

func injectStream(s *side) {
	const count = 10000
	e := s.Connect(attr{TxDepth: 64, PeerEnvelopes: 256})
	message := func(i int) []byte { return pattern(i, i%min(s.Info.InjectSize+1, 48)) }
	s.Both(func() {
		for i := range count {
			for errors.Is(injectOrFull(s, e, message(i)), fabric.ErrAgain) {
				s.OK(e.Ready(s.Ctx, e.To))
			}
		}
	}, func() {
		time.Sleep(moment)
		for i := range count {
			expect(s, e, recv(nil), message(i))
		}
	})
}

func injectOrFull(s *side, e *end, buf []byte) error {
	err := e.TryInject(buf, e.To)
	if !errors.Is(err, fabric.ErrAgain) {
		s.OK(err)
	}
	return err
}

func stats(s *side) {
	e := s.Pair()
	s.Both(func() {
		e.Run(send(room(10)))
		e.Run(with(fabric.Delivery, send(room(20))))
		s.Equal("Stats", e.Stats(), fabric.Stats{MessagesSent: 2, BytesSent: 30, Peers: 1, Connections: 1, Connects: 1})
	}, func() {
		e.Run(recv(room(10)))
		e.Run(recv(room(20)))
		e.Start(recv(nil), nil)
		s.Equal("Stats", e.Stats(), fabric.Stats{MessagesReceived: 2, BytesReceived: 30, RxPosted: 1, Peers: 1, Connections: 1, Connects: 1})
	})
}

// lines is a log that a case can wait on.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	select {
	case l <- string(p):
	default:
	}
	return len(p), nil
}

func fullCreditLogged(s *side) {
	const credit, oldest = 4, 4711
	s.A(func() {
		log := make(lines, 2)
		d, err := s.Fabric.OpenDomain(fabric.DomainAttr{Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))})
		s.OK(err)
		from, to := s.Open(attr{}), s.OpenIn(d, attr{PeerEnvelopes: credit})
		from.To = from.Insert(to.Name())
		for i := range uint64(credit) {
			from.Run(sendTagged(oldest+i, nil))
		}
		s.Eventually("the peer was logged", func() bool { return len(log) > 0 })
		s.Says(errors.New(<-log), "credit", from.Name(), strconv.Itoa(oldest))
		time.Sleep(time.Second + moment)
		s.Equal("further lines", len(log), 0)
	})
}
