package match

import (
	"iter"

	"github.com/go-ofi/gofabric/internal/list"
)

// Recv is a receive's place among the posted ones. Its fields must not change while it is posted.
type Recv[T any] struct {
	Pattern
	Age  uint64 // rises with each post
	Item *T

	node list.Node[Recv[T]]
	ring ring[Recv[T]]
}

// Posted holds receives that wait for a message. The zero value is empty.
type Posted[T any] struct {
	all       list.List[Recv[T]]
	unindexed *Recv[T] // this one and all after it
	indexes   map[shape]*index[Recv[T]]
}

// Len returns the number of receives.
func (p *Posted[T]) Len() int { return p.all.Len() }

// Add posts r in order of Age, which is quick if it is the youngest.
func (p *Posted[T]) Add(r *Recv[T]) {
	if last := p.all.Last(); last != nil && last.Age > r.Age {
		p.addOld(r)
		return
	}
	p.all.Push(&r.node, r)
	if p.unindexed == nil {
		p.unindexed = r
	}
}

func (p *Posted[T]) addOld(r *Recv[T]) {
	var prev *list.Node[Recv[T]]
	for other := range p.all.All() {
		other.ring = ring[Recv[T]]{}
		if other.Age < r.Age {
			prev = &other.node
		}
	}
	p.all.InsertAfter(prev, &r.node, r)
	p.indexes, p.unindexed = nil, p.all.First()
}

// Remove takes out a receive that is posted.
func (p *Posted[T]) Remove(r *Recv[T]) {
	if r.ring.next != nil {
		p.unindex(r)
	} else if p.unindexed == r {
		p.unindexed = r.node.Next()
	}
	p.all.Remove(&r.node)
}

func (p *Posted[T]) unindex(r *Recv[T]) {
	x := p.indexes[r.shape()]
	x.remove(r.Tag, r.Source, &r.ring)
	if len(x.oldest) == 0 && len(p.indexes) > nearFront {
		delete(p.indexes, x.shape)
	}
}

// Find returns the oldest receive that accepts a message, or nil.
func (p *Posted[T]) Find(tag, source uint64) *T {
	r := p.all.First()
	for range nearFront {
		if r == nil {
			return nil
		}
		if r.Accepts(tag, source) {
			return r.Item
		}
		r = r.node.Next()
	}
	return p.lookUp(tag, source)
}

func (p *Posted[T]) lookUp(tag, source uint64) *T {
	if p.indexes == nil {
		p.indexes = make(map[shape]*index[Recv[T]])
	}
	for r := p.unindexed; r != nil; r = r.node.Next() {
		x := p.indexes[r.shape()]
		if x == nil {
			x = newIndex[Recv[T]](r.shape())
			p.indexes[x.shape] = x
		}
		x.add(r.Tag, r.Source, &r.ring, r)
	}
	p.unindexed = nil

	var oldest *Recv[T]
	for _, x := range p.indexes {
		if r := x.find(tag, source); r != nil && (oldest == nil || r.Age < oldest.Age) {
			oldest = r
		}
	}
	if oldest == nil {
		return nil
	}
	return oldest.Item
}

// All yields the receives, oldest first. The loop may remove the one that it was given.
func (p *Posted[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for r := range p.all.All() {
			if !yield(r.Item) {
				return
			}
		}
	}
}
