// Package match pairs messages with receives, oldest first, in a time that does not grow with their number.
//
// Both sides keep one list in order of age. Most traffic matches near its front and never needs more. Only
// when that fails are the entries indexed, each once, by what a match must agree on.
package match

// nearFront is how many entries are tried before an index is.
const nearFront = 8

// Pattern is what a receive accepts.
type Pattern struct {
	Tag, Ignore uint64
	Source      uint64 // zero accepts any
}

// Accepts reports whether a message matches.
func (p *Pattern) Accepts(tag, source uint64) bool {
	return (p.Tag^tag)&^p.Ignore == 0 && (p.Source == 0 || p.Source == source)
}

// shape is what patterns must have in common to share an index.
type shape struct {
	ignore   uint64
	directed bool
}

func (p *Pattern) shape() shape { return shape{p.Ignore, p.Source != 0} }

type key struct{ tag, source uint64 }

func (s shape) key(tag, source uint64) key {
	if !s.directed {
		source = 0
	}
	return key{tag &^ s.ignore, source}
}

// ring links the entries that have one key, in order of age. It is zero for an entry that is not indexed.
type ring[T any] struct {
	prev, next *ring[T]
	entry      *T
}

// index finds the oldest entry for a key.
type index[T any] struct {
	shape
	oldest map[key]*ring[T]
}

func newIndex[T any](s shape) *index[T] { return &index[T]{s, make(map[key]*ring[T])} }

func (x *index[T]) find(tag, source uint64) *T {
	if r := x.oldest[x.key(tag, source)]; r != nil {
		return r.entry
	}
	return nil
}

func (x *index[T]) add(tag, source uint64, r *ring[T], entry *T) {
	k := x.key(tag, source)
	first := x.oldest[k]
	if first == nil {
		*r = ring[T]{r, r, entry}
		x.oldest[k] = r
		return
	}
	*r = ring[T]{first.prev, first, entry}
	r.prev.next, first.prev = r, r
}

func (x *index[T]) remove(tag, source uint64, r *ring[T]) {
	k := x.key(tag, source)
	if r.next == r {
		delete(x.oldest, k)
	} else {
		r.prev.next, r.next.prev = r.next, r.prev
		if x.oldest[k] == r {
			x.oldest[k] = r.next
		}
	}
	*r = ring[T]{}
}
