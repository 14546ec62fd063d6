package queue

import (
	"context"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/progress"
)

// Counter counts completions. Count needs the loop's lock; the other methods take it.
type Counter struct {
	loop       *progress.Loop
	ok, failed uint64
	reported   uint64 // failures that a caller has been told of
	lastErr    error
	closed     bool
	lowest     uint64 // no sleeper waits for less than this
	changed    progress.Signal
}

// NewCounter returns a counter at zero.
func NewCounter(loop *progress.Loop) *Counter { return &Counter{loop: loop} }

// Loop returns the loop whose lock guards the counter, and needs no lock itself.
func (c *Counter) Loop() *progress.Loop { return c.loop }

// Count records one operation's result.
func (c *Counter) Count(err error) {
	if err == nil {
		c.ok++
	} else {
		c.failed++
		c.lastErr = err
	}
	if err != nil || c.ok >= c.lowest {
		c.lowest = ^uint64(0)
		c.changed.Notify()
	}
}

// Value runs the I/O once and returns both counts.
func (c *Counter) Value() (ok, failed uint64) {
	if c == nil || c.loop == nil {
		return 0, 0
	}
	c.loop.Lock()
	defer c.loop.Unlock()
	c.loop.Poll()
	c.reported = c.failed
	return c.ok, c.failed
}

// Wait returns nil at the threshold, or the error of a failure that was not reported before.
func (c *Counter) Wait(ctx context.Context, threshold uint64) error {
	if c == nil || c.loop == nil {
		return errNotOpened
	}
	if ctx == nil {
		return fault.Invalid("a wait needs a context")
	}
	c.loop.Lock()
	defer c.loop.Unlock()
	known := c.reported
	err := c.loop.Wait(ctx, &c.changed, func() bool {
		c.lowest = min(c.lowest, threshold)
		return c.ok >= threshold || c.failed > known || c.closed
	})
	switch {
	case c.ok >= threshold:
		return nil
	case c.failed > known:
		c.reported = c.failed
		return c.lastErr
	case err == nil:
		return fault.Closed("counter")
	}
	return err
}

// Close ends the waits.
func (c *Counter) Close() error {
	if c == nil || c.loop == nil {
		return errNotOpened
	}
	c.loop.Lock()
	defer c.loop.Unlock()
	c.closed = true
	c.changed.Notify()
	return nil
}
