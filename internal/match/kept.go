package match

import (
	"iter"

	"github.com/go-ofi/gofabric/internal/list"
)

// maxViews is how many shapes of receive have an index at once. A further one evicts the least used.
const maxViews = 4

// Message is a message's place among the kept ones. Its fields must not change while it is kept.
type Message[T any] struct {
	Tag, Source uint64
	Item        *T

	node  list.Node[Message[T]]
	rings [maxViews]ring[Message[T]]
}

// view indexes the messages for one shape of receive.
type view[T any] struct {
	*index[Message[T]]
	unindexed *Message[T] // this one and all after it
	lastUse   uint64
}

// Kept holds messages that wait for a receive. The zero value is empty.
type Kept[T any] struct {
	all   list.List[Message[T]]
	views []view[T]
	uses  uint64
}

// Len returns the number of messages.
func (k *Kept[T]) Len() int { return k.all.Len() }

// Add keeps m as the youngest.
func (k *Kept[T]) Add(m *Message[T]) {
	k.all.Push(&m.node, m)
	for i := range k.views {
		if v := &k.views[i]; v.unindexed == nil {
			v.unindexed = m
		}
	}
}

// Remove takes out a message that is kept.
func (k *Kept[T]) Remove(m *Message[T]) {
	for i := range k.views {
		if v := &k.views[i]; m.rings[i].next != nil {
			v.remove(m.Tag, m.Source, &m.rings[i])
		} else if v.unindexed == m {
			v.unindexed = m.node.Next()
		}
	}
	k.all.Remove(&m.node)
}

// Find returns the oldest message that p accepts, or nil.
func (k *Kept[T]) Find(p *Pattern) *T {
	m := k.all.First()
	for range nearFront {
		if m == nil {
			return nil
		}
		if p.Accepts(m.Tag, m.Source) {
			return m.Item
		}
		m = m.node.Next()
	}
	if m = k.viewFor(p.shape()).find(p.Tag, p.Source); m == nil {
		return nil
	}
	return m.Item
}

// viewFor returns an index of all the messages.
func (k *Kept[T]) viewFor(s shape) *index[Message[T]] {
	i := k.slotFor(s)
	v := &k.views[i]
	if v.index == nil || v.shape != s {
		*v = view[T]{index: newIndex[Message[T]](s), unindexed: k.all.First()}
	}
	for m := v.unindexed; m != nil; m = m.node.Next() {
		v.add(m.Tag, m.Source, &m.rings[i], m)
	}
	k.uses++
	v.unindexed, v.lastUse = nil, k.uses
	return v.index
}

func (k *Kept[T]) slotFor(s shape) int {
	stalest := 0
	for i, v := range k.views {
		if v.shape == s {
			return i
		}
		if v.lastUse < k.views[stalest].lastUse {
			stalest = i
		}
	}
	if len(k.views) == maxViews {
		return stalest
	}
	k.views = append(k.views, view[T]{})
	return len(k.views) - 1
}

// Reassign gives the messages of one source to another.
func (k *Kept[T]) Reassign(from, to uint64) {
	k.views = nil
	for m := range k.all.All() {
		clear(m.rings[:])
		if m.Source == from {
			m.Source = to
		}
	}
}

// All yields the messages, oldest first. The loop may remove the one that it was given.
func (k *Kept[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for m := range k.all.All() {
			if !yield(m.Item) {
				return
			}
		}
	}
}
