package queue

import (
	"container/heap"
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
	waiters    *waiters // so that a Counter is comparable
	spare      *waiter
}

// waiter is a call of Wait.
type waiter struct {
	threshold uint64
	index     int // in the heap, or -1
	reached   progress.Signal
}

// waiters is a heap, so that a count wakes only those that it satisfies.
type waiters []*waiter

func (h waiters) Len() int           { return len(h) }
func (h waiters) Less(i, j int) bool { return h[i].threshold < h[j].threshold }

func (h waiters) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *waiters) Push(x any) {
	x.(*waiter).index = len(*h)
	*h = append(*h, x.(*waiter))
}

func (h *waiters) Pop() any {
	w := (*h)[len(*h)-1]
	*h, w.index = (*h)[:len(*h)-1], -1
	return w
}

// NewCounter returns a counter at zero.
func NewCounter(loop *progress.Loop) *Counter { return &Counter{waiters: new(waiters), loop: loop} }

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
	c.wake(err != nil)
}

func (c *Counter) wake(all bool) {
	for len(*c.waiters) > 0 && (all || (*c.waiters)[0].threshold <= c.ok) {
		heap.Pop(c.waiters).(*waiter).reached.Notify()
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
	known, w := c.reported, c.spare
	if c.spare = nil; w == nil {
		w = new(waiter)
	}
	w.threshold = threshold
	heap.Push(c.waiters, w)
	err := c.loop.Wait(ctx, &w.reached, func() bool { return c.ok >= threshold || c.failed > known || c.closed })
	if c.spare = w; w.index >= 0 {
		heap.Remove(c.waiters, w.index)
	}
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
	c.wake(true)
	return nil
}
