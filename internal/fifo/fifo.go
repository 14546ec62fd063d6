// Package fifo is a growable ring that allocates nothing in its steady state.
package fifo

// keepSlots is the largest ring that stays allocated once it has drained.
const keepSlots = 1 << 15

// Queue is a first-in, first-out queue. The zero value is empty.
type Queue[T any] struct {
	slots []T // a power of two long; free slots are zero
	head  int
	count int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.count }

// At returns the i-th oldest item. The pointer is valid until the queue changes.
func (q *Queue[T]) At(i int) *T { return &q.slots[(q.head+i)&(len(q.slots)-1)] }

// Add appends a zero item and returns it, to be filled in place.
func (q *Queue[T]) Add() *T {
	if q.count == len(q.slots) {
		q.grow()
	}
	item := &q.slots[(q.head+q.count)&(len(q.slots)-1)]
	q.count++
	return item
}

// TryAdd is Add if the queue need not grow, and else returns nil.
func (q *Queue[T]) TryAdd() *T {
	if q.count == len(q.slots) {
		return nil
	}
	q.count++
	return q.At(q.count - 1)
}

// Push appends v.
func (q *Queue[T]) Push(v T) { *q.Add() = v }

// Pop removes and returns the oldest item, which must exist.
func (q *Queue[T]) Pop() T {
	v := q.slots[q.head]
	q.Drop()
	return v
}

// Drop removes the oldest item, which must exist.
func (q *Queue[T]) Drop() {
	var zero T
	q.slots[q.head] = zero
	q.forget(1)
}

// PopInto moves the oldest items to out and returns their number.
func (q *Queue[T]) PopInto(out []T) int {
	moved := 0
	for moved < len(out) && q.count > 0 {
		run := q.slots[q.head:min(q.head+q.count, len(q.slots))]
		n := copy(out[moved:], run)
		clear(run[:n])
		q.forget(n)
		moved += n
	}
	return moved
}

// Remove takes out the i-th oldest item and keeps the order of the rest.
func (q *Queue[T]) Remove(i int) T {
	v := *q.At(i)
	for ; i > 0; i-- {
		*q.At(i) = *q.At(i - 1)
	}
	q.Pop()
	return v
}

// forget removes the n oldest items, which the caller has zeroed.
func (q *Queue[T]) forget(n int) {
	q.count -= n
	q.head = (q.head + n) & (len(q.slots) - 1)
	if q.count == 0 {
		q.head = 0 // reuse the slots that are in the cache
		if len(q.slots) > keepSlots {
			q.slots = nil
		}
	}
}

func (q *Queue[T]) grow() {
	slots := make([]T, max(2, 2*len(q.slots)))
	n := copy(slots, q.slots[q.head:])
	copy(slots[n:], q.slots[:q.head])
	q.slots, q.head = slots, 0
}
