package match

import (
	"iter"

	"github.com/go-ofi/gofabric/internal/driver"
)

// growthStep is how far a list may outgrow its record before its tokens are indexed. So one search never has a
// long list to index, and a list that only churns pays nothing.
const growthStep = 4096

// maxSpares is the number of retired entries from which no more are kept.
const maxSpares = 4096

// Entry is an operation's place among the posted ones. Its fields must not change while it is posted.
type Entry[T any] struct {
	Pattern
	Item  *T
	Token any
	Age   uint64 // rises with each post
	// Private hides it from FindToken.
	Private bool

	indexed    indexes
	prev, next *Entry[T]
	rings      *rings[T] // made when it is first indexed
}

type rings[T any] struct{ pattern, token ring[T] }

// indexes is a set of indexes. The entries that one has not seen are always the youngest.
type indexes uint8

const (
	byPattern indexes = 1 << iota
	byToken
)

// Indexed reports whether e needs Unindex.
func (e *Entry[T]) Indexed() bool { return e.indexed != 0 }

// Posted holds operations, oldest first, and finds one by its token or, if it is a receive, by a message. The zero
// value is empty.
type Posted[T any] struct {
	first, last   *Entry[T]
	count, record int

	spare  *Entry[T] // the first of those that can be reused
	spares int

	patterns map[shape]index[key, T]
	tokens   index[any, T]
}

// Len returns the number of entries.
func (p *Posted[T]) Len() int { return p.count }

// First returns the oldest entry, or nil.
func (p *Posted[T]) First() *Entry[T] { return p.first }

// Append posts e as the youngest. If it reports that the list has grown, Grown is to follow.
func (p *Posted[T]) Append(e *Entry[T]) (grown bool) {
	last := p.last
	if e.prev, e.next, p.last = last, nil, e; last == nil {
		p.first = e
	} else {
		last.next = e
	}
	p.count++
	return p.count > p.record
}

// Grown is the rare half of Append.
func (p *Posted[T]) Grown() {
	if p.record > 0 {
		p.catchUp(byToken)
	}
	p.record += growthStep
}

// Add posts e in order of Age.
func (p *Posted[T]) Add(e *Entry[T]) {
	if p.last == nil || p.last.Age < e.Age {
		if p.Append(e) {
			p.Grown()
		}
		return
	}
	next := p.first
	for next.Age < e.Age {
		next = next.next
	}
	if e.prev, e.next, next.prev = next.prev, next, e; e.prev == nil {
		p.first = e
	} else {
		e.prev.next = e
	}
	p.count++
	p.index(e, next.indexed)
}

// Remove takes out an entry that is posted.
func (p *Posted[T]) Remove(e *Entry[T]) {
	if e.Indexed() {
		p.Unindex(e)
	}
	if e.prev == nil {
		p.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		p.last = e.prev
	} else {
		e.next.prev = e.prev
	}
	p.count--
}

// Next returns the entry after e, or nil.
func (e *Entry[T]) Next() *Entry[T] { return e.next }

// RetireFront takes out the n oldest entries, which end with last and are not Indexed, and keeps them for Reuse.
func (p *Posted[T]) RetireFront(n int, last *Entry[T]) {
	first := p.first
	if p.first = last.next; p.first == nil {
		p.last = nil
	} else {
		p.first.prev = nil
	}
	p.count -= n
	p.keep(n, first, last)
}

// Retire keeps an entry that is not posted for Reuse.
func (p *Posted[T]) Retire(e *Entry[T]) { p.keep(1, e, e) }

func (p *Posted[T]) keep(n int, first, last *Entry[T]) {
	if p.spares < maxSpares {
		last.next, p.spare = p.spare, first
		p.spares += n
	}
}

// Reuse returns an operation that was retired, or nil.
func (p *Posted[T]) Reuse() *T {
	e := p.spare
	if e == nil {
		return nil
	}
	p.spare = e.next
	p.spares--
	return e.Item
}

// Unindex takes e out of the indexes.
func (p *Posted[T]) Unindex(e *Entry[T]) {
	if s := e.shape(); e.indexed&byPattern != 0 {
		x := p.patterns[s]
		if x.remove(s.key(e.Tag, e.Source), &e.rings.pattern); len(x) == 0 && len(p.patterns) > nearFront {
			delete(p.patterns, s)
		}
	}
	if e.rings.token.entry != nil {
		p.tokens.remove(e.Token, &e.rings.token)
	}
	e.indexed = 0
}

// Change lets change alter an entry, which keeps its place.
func (p *Posted[T]) Change(e *Entry[T], change func()) {
	was := e.indexed
	if was != 0 {
		p.Unindex(e)
	}
	change()
	p.index(e, was)
}

func (p *Posted[T]) index(e *Entry[T], in indexes) {
	if e.indexed |= in; in != 0 && e.rings == nil {
		e.rings = new(rings[T])
	}
	if s := e.shape(); in&byPattern != 0 {
		x := p.patterns[s]
		if x == nil {
			x = make(index[key, T])
			p.patterns[s] = x
		}
		x.add(s.key(e.Tag, e.Source), &e.rings.pattern, e)
	}
	if in&byToken != 0 && !e.Private && driver.Comparable(e.Token) {
		p.tokens.add(e.Token, &e.rings.token, e)
	}
}

// catchUp indexes the entries that one index has not seen.
func (p *Posted[T]) catchUp(in indexes) {
	if p.patterns == nil {
		p.patterns, p.tokens = make(map[shape]index[key, T]), make(index[any, T])
	}
	var oldest *Entry[T]
	for e := p.last; e != nil && e.indexed&in == 0; e = e.prev {
		oldest = e
	}
	for e := oldest; e != nil; e = e.next {
		p.index(e, in)
	}
}

// Find returns the oldest receive that accepts a message, or nil.
func (p *Posted[T]) Find(tag, source uint64) *T {
	e := p.first
	for range nearFront {
		if e == nil {
			return nil
		}
		if e.Accepts(tag, source) {
			return e.Item
		}
		e = e.next
	}
	p.catchUp(byPattern)
	var oldest *Entry[T]
	for s, x := range p.patterns {
		if e := x.find(s.key(tag, source)); e != nil && (oldest == nil || e.Age < oldest.Age) {
			oldest = e
		}
	}
	return oldest.item()
}

// FindToken returns the oldest operation that has a token, or nil. The token is comparable.
func (p *Posted[T]) FindToken(token any) *T {
	p.catchUp(byToken)
	return p.tokens.find(token).item()
}

func (e *Entry[T]) item() *T {
	if e == nil {
		return nil
	}
	return e.Item
}

// All yields the operations, oldest first. The loop may remove the one that it was given.
func (p *Posted[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for e := p.first; e != nil; {
			next := e.next
			if !yield(e.Item) {
				return
			}
			e = next
		}
	}
}
