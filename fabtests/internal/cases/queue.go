package cases

import (
	"context"
	"errors"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var queueCases = []stage.Case{
	{
		Name: "queue/poll", Types: everyType, Needs: fabric.CapMsg, Run: poll,
		Rule: "Poll gives nothing from an empty queue, and never more than it has room for.",
	},
	{
		Name: "queue/deadline", Types: everyType, Needs: fabric.CapMsg, Run: deadline,
		Rule: "A wait lasts until its deadline while connections come and go, and ends with the context's error.",
	},
	{
		Name: "queue/wake", Types: everyType, Cast: stage.Solo, Run: wake,
		Rule: "Waits on queues and counters end when their context is cancelled, or they or a parent close.",
	},
	{
		Name: "queue/readers", Promise: 1, Types: reliable, Needs: ordered, Run: readers,
		Rule: "Goroutines that wait on one queue get each entry once between them.",
	},
	{
		Name: "queue/shared", Types: unconnected, Needs: fabric.CapMsg, Run: sharedQueues,
		Rule: "Endpoints can share a completion queue and an address vector, which outlive them.",
	},
	{
		Name: "queue/event-overrun", Types: msg, Needs: ordered, Run: eventOverrun,
		Rule: "An event queue that nobody reads drops events, says so, and holds up no data.",
	},
	{
		Name: "counter/messages", Types: everyType, Needs: fabric.CapMsg, Run: countMessages,
		Rule: "Counters count every operation that succeeds: posted, quiet, injected and blocking.",
	},
	{
		Name: "counter/rma", Types: reliable, Needs: rma, Run: countAccesses,
		Rule: "The TxCounter counts writes and reads, and a read only once its data is there.",
	},
	{
		Name: "counter/failure", Types: everyType, Needs: fabric.CapMsg | fabric.CapCancel, Run: countFailure,
		Rule: "A failure counts apart, and ends a wait early with its error.",
	},
}

func poll(s *side) {
	const count = 7
	e := s.Pair()
	s.B(func() {
		n, err := e.RxCQ().Poll(make([]cq.Entry, 4))
		s.True(n == 0 && err == nil, "an empty queue gave %d, %v", n, err)
		for i := range count {
			e.Start(recv(room(1)), i)
		}
	})
	s.Both(func() {
		for range count {
			e.Run(send(nil))
		}
	}, func() {
		var tokens []any
		s.Eventually("Poll has given every entry", func() bool {
			n, err := e.RxCQ().Poll(nil)
			s.True(n == 0 && err == nil, "a Poll with no room gave %d, %v", n, err)
			out := make([]cq.Entry, 3)
			n, err = e.RxCQ().Poll(out[:2])
			s.OK(err)
			s.Equal("the entry beyond the room", out[2], cq.Entry{})
			for _, entry := range out[:n] {
				tokens = append(tokens, entry.Token)
			}
			return len(tokens) >= count
		})
		s.Equal("the tokens", tokens, []any{0, 1, 2, 3, 4, 5, 6})
	})
}

func deadline(s *side) {
	const limit = 200 * time.Millisecond
	e, q := s.Pair(), openCQ(s, 0)
	waits := func() {
		for _, d := range []time.Duration{limit, 0} {
			start := time.Now()
			n, err := q.Wait(s.Within(d), make([]cq.Entry, 1))
			s.True(n == 0 && errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, fabric.ErrAgain), "the wait gave %d, %v", n, err)
			s.True(time.Since(start) >= d, "a wait of %v ended after %v", d, time.Since(start))
		}
	}
	s.Together(waits, func() {
		greet(s, e)
		for range 3 {
			visitor := s.Pair()
			greet(s, visitor)
			s.A(func() { s.OK(visitor.Close()) })
		}
	})
}

func openCounter(s *side) *cq.Counter {
	c, err := s.Domain.OpenCounter()
	s.OK(err)
	return c
}

func openEQ(s *side, size int) *eq.Queue {
	q, err := s.Fabric.OpenEQ(eq.Attr{Size: size})
	s.OK(err)
	return q
}

func wake(s *side) {
	endWaits := func(want error, end func(cancel func(), closers ...func() error)) {
		ctx, cancel := context.WithCancel(s.Ctx)
		defer cancel()
		q, counter, events := openCQ(s, 0), openCounter(s), openEQ(s, 0)
		waitCQ := func() { s.Is(errOf(q.Wait(ctx, make([]cq.Entry, 1))), want) }
		s.Together(waitCQ, waitCQ,
			func() { s.Is(counter.Wait(ctx, 1), want) },
			func() { s.Is(errOf(events.Wait(ctx)), want) },
			func() {
				time.Sleep(moment)
				end(cancel, q.Close, counter.Close, events.Close)
			})
	}
	endWaits(context.Canceled, func(cancel func(), _ ...func() error) { cancel() })
	endWaits(fabric.ErrClosed, func(_ func(), closers ...func() error) {
		for _, closer := range append(closers, closers...) {
			s.OK(closer())
		}
	})
	endWaits(fabric.ErrClosed, func(func(), ...func() error) { s.OK(s.Fabric.Close()) })
}

func errOf[T any](_ T, err error) error { return err }

func readers(s *side) {
	const goroutines, each = 8, 25
	e := s.Pair()
	s.B(func() {
		for i := range goroutines * each {
			e.Start(recv(nil), i)
		}
	})
	s.Both(func() {
		for i := range goroutines * each {
			e.Run(send(nil))
			if i%each == 0 {
				time.Sleep(2 * time.Millisecond)
			}
		}
	}, func() {
		tokens := make([]any, goroutines*each)
		s.Many(goroutines, func(g int) {
			for i := range each {
				tokens[g*each+i] = e.Rx().Token
			}
		})
		distinct := make(map[any]bool)
		for _, token := range tokens {
			distinct[token] = true
		}
		s.Equal("distinct entries", len(distinct), len(tokens))
	})
}

func sharedQueues(s *side) {
	const count = 3
	q := openCQ(s, 0)
	vector, err := s.Domain.OpenAV(av.Attr{Count: 1})
	s.OK(err)
	var ends []*end
	for i := range count {
		ends = append(ends, s.Connect(attr{AV: vector, TxCQ: q, RxCQ: q}))
		ends[i].Start(recv(room(1)), i)
	}
	s.Sync()
	for i, e := range ends {
		// Each sends to a peer that another has inserted.
		to := (i + 1) % count
		e.Start(via(ends[to].To, send([]byte{byte(to)})), count+i)
	}
	for i, entry := range s.Succeed(q, 2*count)[:count] {
		s.Bytes("the message", entry.Buf, []byte{byte(i)})
	}
	s.Sync()
	s.OK(ends[0].Close())
	greet(s, ends[1])
}

func eventOverrun(s *side) {
	events := openEQ(s, 2)
	for range 5 {
		greet(s, s.Connect(attr{EQ: events}))
	}
	var kinds []eq.Kind
	for event, ok := events.Poll(); ok; event, ok = events.Poll() {
		kinds = append(kinds, event.Kind)
	}
	s.Equal("the events", kinds, []eq.Kind{eq.Connected, eq.Connected, eq.Overrun})
}

func counts(s *side, c *cq.Counter, ok, failed uint64) {
	gotOK, gotFailed := c.Value()
	s.Equal("successes and failures", []uint64{gotOK, gotFailed}, []uint64{ok, failed})
}

func countMessages(s *side) {
	sent, received := openCounter(s), openCounter(s)
	e := s.Connect(attr{TxCounter: sent, RxCounter: received})
	s.B(func() {
		s.OK(received.Wait(s.Ctx, 0))
		s.Is(received.Wait(s.Within(moment), 1), context.DeadlineExceeded)
		e.Start(recv(nil), 0)
		for range 3 {
			e.Start(with(fabric.NoCompletion, recv(nil)), nil)
		}
	})
	s.A(func() {
		e.Start(send(nil), 0)
		e.Start(with(fabric.NoCompletion, send(nil)), nil)
		s.OK(e.TryInject(nil, e.To))
		e.Run(send(nil))
	})
	mine, other := pick(s.IsA, sent, received), pick(s.IsA, received, sent)
	s.Many(4, func(i int) { s.OK(mine.Wait(s.Ctx, uint64(i+1))) })
	counts(s, mine, 4, 0)
	counts(s, other, 0, 0)
	s.Succeed(pick(s.IsA, e.TxCQ(), e.RxCQ()), 1)
}

func countAccesses(s *side) {
	done := openCounter(s)
	e, size := s.Connect(attr{TxCounter: done}), s.Fit(600*kib)
	_, remote := target(s, registered, size, readWrite)
	s.A(func() {
		want, got := pattern(1, size), room(size)
		e.Start(with(fabric.NoCompletion, write(remote, 0, want)), nil)
		e.Start(with(fabric.NoCompletion, read(remote, 0, got)), nil)
		s.OK(done.Wait(s.Ctx, 2))
		s.Bytes("what was read", got, want)
		counts(s, done, 2, 0)
	})
}

func countFailure(s *side) {
	received := openCounter(s)
	e := s.Connect(attr{RxCounter: received})
	e.Start(with(fabric.NoCompletion, recv(nil)), "quiet")
	s.Together(func() { s.Is(received.Wait(s.Ctx, 1), fabric.ErrCanceled) }, func() {
		time.Sleep(moment)
		e.Cancel("quiet")
	})
	s.Ended(e.Rx(), "quiet", fabric.ErrCanceled)
	counts(s, received, 0, 1)
	s.Is(received.Wait(s.Within(moment), 1), context.DeadlineExceeded)
}
