// Package queue is the inside of completion queues, event queues and counters. The public
// types are defined over these, so that providers can fill what users can only read.
package queue

import (
	"context"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/progress"
)

// Waitable is a queue whose readers run its loop. It never drops an item: its size is
// advice to the writers. Poll, Wait, Take and Close take the loop's lock; the rest need it.
type Waitable[T any] struct {
	items   fifo.Queue[T]
	loop    *progress.Loop
	size    int
	closed  bool
	taken   uint64
	filled  progress.Signal // readers, who take any item
	sought  progress.Signal // callers of Take
	onClose func()
}

var errNotOpened = fault.Invalid("this queue or counter was never opened; get one from a Domain or a Fabric")

// New returns an empty queue. onClose, if not nil, runs once, without the lock.
func New[T any](loop *progress.Loop, size int, onClose func()) *Waitable[T] {
	return &Waitable[T]{loop: loop, size: size, onClose: onClose}
}

// Loop returns the loop whose lock guards the queue, and needs no lock itself.
func (q *Waitable[T]) Loop() *progress.Loop { return q.loop }

// Add appends a zero item, which the caller fills before it unlocks.
func (q *Waitable[T]) Add() *T {
	q.filled.NotifyOne()
	q.sought.Notify()
	return q.items.Add()
}

// TryAdd is Add without a call. It returns nil if the queue would have to grow, or to wake a waiter.
func (q *Waitable[T]) TryAdd() *T {
	if q.filled.Awaited() || q.sought.Awaited() {
		return nil
	}
	return q.items.TryAdd()
}

// Len returns the number of unread items.
func (q *Waitable[T]) Len() int { return q.items.Len() }

// Taken returns the number of items that Poll and Wait have moved out.
func (q *Waitable[T]) Taken() uint64 { return q.taken }

// Full reports whether the unread items have reached the queue's size.
func (q *Waitable[T]) Full() bool { return q.items.Len() >= q.size }

// HasRoom reports whether the queue is neither full nor closed. It does not ask about the domain.
func (q *Waitable[T]) HasRoom() bool { return q.items.Len() < q.size && !q.closed }

// Closed reports whether the queue or its domain is closed.
func (q *Waitable[T]) Closed() bool { return q.closed || q.loop.Closed() }

// Newest returns the last item added, or nil if all are read.
func (q *Waitable[T]) Newest() *T {
	if q.items.Len() == 0 {
		return nil
	}
	return q.items.At(q.items.Len() - 1)
}

// Notify makes waiters look at their conditions again.
func (q *Waitable[T]) Notify() {
	q.filled.Notify()
	q.sought.Notify()
}

// Poll moves items to out without waiting.
func (q *Waitable[T]) Poll(out []T) (n int, err error) {
	if q == nil || q.loop == nil {
		return 0, errNotOpened
	}
	q.loop.Lock()
	if q.items.Len() == 0 || len(out) == 0 {
		q.loop.Poll()
	} else {
		q.loop.Skip()
	}
	switch {
	case q.items.Len() == 1 && len(out) > 0: // spares the runtime's calls
		out[0], n = *q.items.At(0), 1
		q.items.Drop()
	case q.items.Len() > 0:
		n = q.items.PopInto(out)
	case q.closed || q.loop.Closed():
		err = fault.Closed("queue")
	}
	q.taken += uint64(n)
	q.loop.Unlock()
	return n, err
}

// Wait moves at least one item to out.
func (q *Waitable[T]) Wait(ctx context.Context, out []T) (int, error) {
	if q == nil || q.loop == nil {
		return 0, errNotOpened
	}
	if len(out) == 0 || ctx == nil {
		return 0, fault.Invalid("a wait needs a context, and room for at least one entry")
	}
	q.loop.Lock()
	defer q.loop.Unlock()
	err := q.loop.Wait(ctx, &q.filled, func() bool { return q.items.Len() > 0 || q.closed })
	if n := q.items.PopInto(out); n > 0 {
		q.taken += uint64(n)
		return n, nil
	}
	if err == nil {
		err = fault.Closed("queue")
	}
	return 0, err
}

// Take waits for the oldest item that is wanted, and leaves the others. It gives up when
// ended returns an error. Both functions run under the lock.
func (q *Waitable[T]) Take(ctx context.Context, wanted func(*T) bool, ended func() error) (item T, err error) {
	q.loop.Lock()
	defer q.loop.Unlock()
	waitErr := q.loop.Sleep(ctx, &q.sought, func() bool {
		if err = ended(); err != nil {
			return true
		}
		for i := range q.items.Len() {
			if wanted(q.items.At(i)) {
				item = q.items.Remove(i)
				return true
			}
		}
		if q.closed {
			err = fault.Closed("queue")
		}
		return q.closed
	})
	if waitErr != nil {
		err = waitErr
	}
	return item, err
}

// Close ends the waits. What is queued can still be read.
func (q *Waitable[T]) Close() error {
	if q == nil || q.loop == nil {
		return errNotOpened
	}
	q.loop.Lock()
	first := !q.closed
	q.closed = true
	q.Notify()
	q.loop.Unlock()
	if first && q.onClose != nil {
		q.onClose()
	}
	return nil
}
