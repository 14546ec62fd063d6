package match

import (
	"maps"

	"github.com/go-ofi/gofabric/internal/list"
)

const (
	// maxViews is how many shapes of receive have an index at once. A further one searches the list.
	maxViews = 128
	// staleUses is how many searches a view may sit out before it makes room for another.
	staleUses = 8 * maxViews
)

// Message is a message's place among the unexpected ones. Its fields must not change while it is listed.
type Message[T any] struct {
	Tag, Source uint64
	Age         uint64 // rises with each arrival
	Item        *T

	node   list.Node[Message[T]]
	listed bool
}

// Listed reports whether m is among the unexpected messages.
func (m *Message[T]) Listed() bool { return m.listed }

// view indexes the messages for one shape of receive. It learns of removals only when it comes upon them, so a
// message costs nothing in the views that are not used.
type view[T any] struct {
	chains  map[key]chain
	slots   []slot[T]
	seen    uint64 // the Age of the youngest that it has
	lastUse uint64
}

// chain is the slots of one key, oldest first.
type chain struct{ first, last int32 }

type slot[T any] struct {
	message *Message[T]
	age     uint64 // tells a message that was removed from the next user of its memory
	next    int32
}

// Unexpected holds messages that wait for a receive. The zero value is empty.
type Unexpected[T any] struct {
	all   list.List[Message[T]]
	views map[shape]*view[T]
	uses  uint64
}

// Len returns the number of messages.
func (u *Unexpected[T]) Len() int { return u.all.Len() }

// Add lists m in order of Age, which is quick if it has just arrived. Otherwise Reindex must follow.
func (u *Unexpected[T]) Add(m *Message[T]) {
	m.listed = true
	u.all.Insert(&m.node, m, func(other *Message[T]) bool { return other.Age > m.Age })
}

// Reindex follows a change in a listed message's Source, or the return of an old one.
func (u *Unexpected[T]) Reindex() { u.views = nil }

// Remove takes out a message that is listed.
func (u *Unexpected[T]) Remove(m *Message[T]) {
	m.listed = false
	if u.all.Remove(&m.node); u.all.Len() == 0 && len(u.views) > 0 {
		maps.DeleteFunc(u.views, func(_ shape, v *view[T]) bool { return len(u.views) > nearFront || cap(v.slots) > growthStep })
	}
}

// Find returns the oldest message that p accepts, or nil.
func (u *Unexpected[T]) Find(p *Pattern) *T {
	searched := 0
	for m := u.all.First(); m != nil; m = m.node.Next() {
		if p.Accepts(m.Tag, m.Source) {
			return m.Item
		}
		if searched++; searched == nearFront {
			if v := u.view(p.shape()); v != nil {
				return v.find(p.shape().key(p.Tag, p.Source))
			}
		}
	}
	return nil
}

// Has reports whether p accepts a message that is not from one source. It searches the list.
func (u *Unexpected[T]) Has(p *Pattern, except uint64) bool {
	for m := range u.all.All() {
		if m.Source != except && p.Accepts(m.Tag, m.Source) {
			return true
		}
	}
	return false
}

// view returns an index of all the messages, or nil if there are too many.
func (u *Unexpected[T]) view(s shape) *view[T] {
	if u.uses++; u.uses%staleUses == 0 {
		maps.DeleteFunc(u.views, func(_ shape, v *view[T]) bool { return u.uses-v.lastUse > staleUses })
	}
	v := u.views[s]
	switch {
	case v == nil && len(u.views) == maxViews:
		return nil
	case v == nil:
		if v = (&view[T]{chains: make(map[key]chain)}); u.views == nil {
			u.views = make(map[shape]*view[T])
		}
		u.views[s] = v
	case len(v.slots) > 3*u.all.Len(): // the removals have paid for a new start
		clear(v.chains)
		v.slots, v.seen = v.slots[:0], 0
	}
	var oldest *Message[T]
	for m := u.all.Last(); m != nil && m.Age > v.seen; m = m.node.Prev() {
		oldest = m
	}
	for m := oldest; m != nil; m = m.node.Next() {
		v.add(s.key(m.Tag, m.Source), m)
	}
	v.lastUse = u.uses
	return v
}

func (v *view[T]) add(k key, m *Message[T]) {
	at := int32(len(v.slots))
	v.slots, v.seen = append(v.slots, slot[T]{message: m, age: m.Age}), m.Age
	c, found := v.chains[k]
	if found {
		v.slots[c.last].next = at
	} else {
		c.first = at
	}
	v.chains[k] = chain{c.first, at}
}

func (v *view[T]) find(k key) *T {
	c, found := v.chains[k]
	for at := c.first; found; at = v.slots[at].next {
		if s := &v.slots[at]; s.message.listed && s.message.Age == s.age {
			if at != c.first {
				v.chains[k] = chain{at, c.last}
			}
			return s.message.Item
		}
		found = at != c.last
	}
	delete(v.chains, k)
	return nil
}
