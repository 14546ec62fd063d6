package group

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

const (
	// inquiryLimit is how long a call that has failed waits for other ranks to say how far they have come.
	inquiryLimit = time.Second
	inquiryPause = 2 * time.Millisecond
)

// explain breaks the job because a transfer with p ended in err, and says whose fault that is.
func (c *communicator) explain(ctx context.Context, p *peer, err error) error {
	j := c.job
	switch {
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return c.giveUp(ctx)
	case errors.Is(err, errMismatch):
		c.inquire([]*peer{p}) // whose answer says how the calls differ
		_ = j.fail(outOfStep(p, j.self()))
	case errors.Is(err, fabric.ErrClosed) && !errors.Is(err, fabric.ErrUnreachable):
		_ = j.fail(errDomainClosed)
	default:
		j.mu.Lock()
		if j.failLocked(nil) == nil && j.failLocked(c.compare(p)) == nil {
			_ = j.failLocked(j.blame(p, err))
		}
		j.mu.Unlock()
	}
	return c.ended.Load()
}

// blame is for a connection that has ended. The caller holds mu.
func (j *job) blame(p *peer, cause error) *Failure {
	if errors.Is(cause, io.EOF) || p.left.Load() {
		return left(p, j.self())
	}
	p.dead = true
	return errorf(fabric.ErrUnreachable, "rank %d is dead or cannot be reached, as rank %d found; it was %v: %w",
		p.rank, j.rank, p.process, cause).at(p)
}

// giveUp breaks the job because ctx has ended. The rank that this one waits for may only be waiting too, so it asks
// all of them.
func (c *communicator) giveUp(ctx context.Context) error {
	j, self := c.job, c.job.self()
	number, calls := c.log.latest(1)
	var others []*peer
	for i := range c.seats {
		if p := c.seats[i].peer; p != self {
			others = append(others, p)
		}
	}
	c.inquire(others)

	j.mu.Lock()
	defer j.mu.Unlock()
	absent := slices.DeleteFunc(others, func(p *peer) bool { return c.heard[p].Count >= number })
	f := errorf(fabric.ErrAborted, "%v gave up in %v, which all ranks had reached: %w", self, calls[0].call, ctx.Err()).at(self)
	if len(absent) > 0 {
		f = errorf(fabric.ErrAborted, "rank %d gave up waiting in %v, which was not reached by %s: %w",
			self.rank, calls[0].call, list(absent), ctx.Err()).at(absent...)
	}
	_ = j.failLocked(f)
	return withEnd(ctx, c.ended.Load())
}

// inquire returns when each of the peers has sent a fresh status, the job has broken, or inquiryLimit has passed.
func (c *communicator) inquire(peers []*peer) {
	j := c.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failLocked(nil) != nil {
		return
	}
	question, number := c.status(true), c.log.count()
	for _, p := range peers {
		if j.failLocked(c.compare(p)) != nil {
			return
		}
		if c.heard[p].Count < number { // else it has told all that matters
			delete(c.heard, p)
			j.tell(p, question)
		}
	}
	silent := func(p *peer) bool {
		_, answered := c.heard[p]
		return !answered && !p.left.Load()
	}
	for start := time.Now(); j.failLocked(nil) == nil && slices.ContainsFunc(peers, silent) && time.Since(start) < inquiryLimit; {
		j.mu.Unlock()
		time.Sleep(inquiryPause)
		j.mu.Lock()
	}
}
