package group

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/cq"
)

// completions shares the endpoint's one queue among groups. One caller at a time reads it, for all.
type completions struct {
	queue   *cq.Queue
	reading atomic.Bool
	entry   [1]cq.Entry // the reader's

	followers atomic.Int32
	mu        sync.Mutex
	changed   chan struct{} // closed when the reader has stepped down; nil if nobody waits for that
}

// await returns nil once t has completed, whether or not it succeeded.
func (q *completions) await(ctx context.Context, t *transfer) error {
	for !t.done.Load() {
		if q.reading.CompareAndSwap(false, true) {
			if err := q.read(ctx, t); err != nil {
				return err
			}
		} else if err := q.follow(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// read hands over one entry. Those of injects and of notices have no taker: the watcher hears of the same loss.
func (q *completions) read(ctx context.Context, awaited *transfer) (err error) {
	if !awaited.done.Load() { // the previous reader may have found it
		if _, err = q.queue.Wait(ctx, q.entry[:]); err == nil {
			entry := &q.entry[0]
			if t, ok := entry.Token.(*transfer); ok {
				t.err, t.tag, t.arrived = entry.Err, entry.Tag, entry.Len
				t.done.Store(true)
			}
			entry.Buf = nil
		}
	}
	q.reading.Store(false)
	if q.followers.Load() > 0 {
		q.mu.Lock()
		if q.changed != nil {
			close(q.changed)
			q.changed = nil
		}
		q.mu.Unlock()
	}
	return err
}

func (q *completions) follow(ctx context.Context, t *transfer) error {
	q.followers.Add(1)
	defer q.followers.Add(-1)
	q.mu.Lock()
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	changed := q.changed
	q.mu.Unlock()
	if t.done.Load() || !q.reading.Load() {
		return nil
	}
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
