package match

// ring links the entries that have one key, in order of age. It is zero for an entry that is not indexed.
type ring[T any] struct {
	prev, next *ring[T]
	entry      *Entry[T]
}

// index finds the oldest entry for a key.
type index[K comparable, T any] map[K]*ring[T]

func (x index[K, T]) find(k K) *Entry[T] {
	if r := x[k]; r != nil {
		return r.entry
	}
	return nil
}

func (x index[K, T]) add(k K, r *ring[T], e *Entry[T]) {
	first := x[k]
	if first == nil {
		*r = ring[T]{r, r, e}
		x[k] = r
		return
	}
	next := first
	if first.prev.entry.Age > e.Age {
		for next.entry.Age < e.Age {
			next = next.next
		}
		if next == first {
			x[k] = r
		}
	}
	*r = ring[T]{next.prev, next, e}
	r.prev.next, next.prev = r, r
}

func (x index[K, T]) remove(k K, r *ring[T]) {
	if r.next == r {
		delete(x, k)
	} else {
		r.prev.next, r.next.prev = r.next, r.prev
		if x[k] == r {
			x[k] = r.next
		}
	}
	*r = ring[T]{}
}
