//go:build linux

package workload

import (
	"context"
	"errors"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
)

// manyPeers has one goroutine at each end. The client's drives Lanes endpoints, each with one message in
// flight to the server's only one.
func manyPeers(ctx context.Context, s Spec, ready func()) (r Result, err error) {
	var opened session
	defer func() { err = errors.Join(err, opened.close()) }()
	if s.Server {
		return r, opened.echo(ctx, s, ready)
	}
	peers, err := opened.greetFromMany(ctx, s, s.Lanes)
	if err != nil {
		return r, err
	}
	callers := make([]caller, len(peers))
	for i, p := range peers {
		callers[i] = caller{peer: p, buf: buffer(s.Size)}
	}
	c := crowd{callers: callers, entries: make([]cq.Entry, s.Lanes), epoch: time.Now()}
	if r, err = timed(s, 2, c.run); err != nil || !s.Percentiles {
		return r, err
	}
	c.times = make([]time.Duration, 0, s.Iterations*s.Lanes)
	if err = c.run(s.Iterations); err == nil {
		r.P50, r.P99 = percentiles(c.times)
	}
	return r, err
}

// echo returns every message to its sender, greetings included.
func (s *session) echo(ctx context.Context, spec Spec, ready func()) error {
	ep, err := s.open(ctx, spec, spec.Addr)
	for i := 0; i < spec.Lanes && err == nil; i++ {
		err = ep.PostRecv(buffer(spec.Size), av.Any, nil)
	}
	if err != nil {
		return err
	}
	ready()
	each := 1 + spec.Warmup + spec.Iterations
	if spec.Percentiles {
		each += spec.Iterations
	}
	return consume(ep.RxCQ(), make([]cq.Entry, spec.Lanes), each*spec.Lanes, func(e *cq.Entry) error {
		if err := ep.Inject(ctx, e.Buf, e.Source); err != nil {
			return err
		}
		return ep.PostRecv(e.Buf[:spec.Size], av.Any, nil)
	})
}

// consume polls until it has handled count entries.
func consume(q *cq.Queue, entries []cq.Entry, count int, handle func(*cq.Entry) error) error {
	for count > 0 {
		n, err := q.Poll(entries)
		for i := 0; i < n && err == nil; i++ {
			if err = entries[i].Err; err == nil {
				err = handle(&entries[i])
			}
		}
		if err != nil {
			return err
		}
		count -= n
	}
	return nil
}

type caller struct {
	peer
	buf  []byte
	left int
	sent time.Duration
}

type crowd struct {
	callers []caller
	entries []cq.Entry
	epoch   time.Time
	times   []time.Duration // nil unless round trips are timed one by one
}

// run makes n round trips from each caller.
func (c *crowd) run(n int) error {
	for i := range c.callers {
		c.callers[i].left = n
		if err := c.call(&c.callers[i]); err != nil {
			return err
		}
	}
	return consume(c.callers[0].ep.RxCQ(), c.entries, n*len(c.callers), func(e *cq.Entry) error {
		from := e.Token.(*caller)
		if c.times != nil {
			c.times = append(c.times, time.Since(c.epoch)-from.sent)
		}
		return c.call(from)
	})
}

func (c *crowd) call(from *caller) error {
	if from.left == 0 {
		return nil
	}
	from.left--
	if c.times != nil {
		from.sent = time.Since(c.epoch)
	}
	if err := from.ep.Inject(from.ctx, from.buf, from.addr); err != nil {
		return err
	}
	return from.ep.PostRecv(from.buf, av.Any, from)
}
