// Package list is a doubly linked list whose nodes live inside its items, so that it never allocates.
package list

import "iter"

// Node is an item's place in one list at a time.
type Node[T any] struct {
	prev, next *Node[T]
	item       *T
}

// Next returns the following item, or nil.
func (n *Node[T]) Next() *T { return n.next.get() }

// Prev returns the preceding item, or nil.
func (n *Node[T]) Prev() *T { return n.prev.get() }

func (n *Node[T]) get() *T {
	if n == nil {
		return nil
	}
	return n.item
}

// List is empty at its zero value.
type List[T any] struct {
	first, last *Node[T]
	count       int
}

// Len returns the number of items.
func (l *List[T]) Len() int { return l.count }

// First returns the first item, or nil.
func (l *List[T]) First() *T { return l.first.get() }

// Last returns the last item, or nil.
func (l *List[T]) Last() *T { return l.last.get() }

// Push appends item, by its node n.
func (l *List[T]) Push(n *Node[T], item *T) {
	last := l.last
	n.item, n.prev, n.next, l.last = item, last, nil, n
	if l.count++; last == nil {
		l.first = n
	} else {
		last.next = n
	}
}

// insertAfter puts item after prev, or first if prev is nil.
func (l *List[T]) insertAfter(prev, n *Node[T], item *T) {
	n.item, n.prev = item, prev
	if prev == nil {
		n.next, l.first = l.first, n
	} else {
		n.next, prev.next = prev.next, n
	}
	if n.next == nil {
		l.last = n
	} else {
		n.next.prev = n
	}
	l.count++
}

// Remove takes out n, which is in l.
func (l *List[T]) Remove(n *Node[T]) {
	if n.prev == nil {
		l.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.last = n.prev
	} else {
		n.next.prev = n.prev
	}
	n.prev, n.next = nil, nil
	l.count--
}

// Pop removes and returns the first item, or nil.
func (l *List[T]) Pop() *T {
	n := l.first
	if n == nil {
		return nil
	}
	l.Remove(n)
	return n.item
}

// All yields the items in order. The loop may remove the item that it was given, and no other.
func (l *List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for n := l.first; n != nil; {
			next := n.next
			if !yield(n.item) {
				return
			}
			n = next
		}
	}
}

// Insert puts item before those at the end of the list that are to follow it.
func (l *List[T]) Insert(n *Node[T], item *T, follows func(other *T) bool) {
	prev := l.last
	for prev != nil && follows(prev.item) {
		prev = prev.prev
	}
	l.insertAfter(prev, n, item)
}
