package engine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/match"
)

// inbox is where receives and messages wait for each other. MSG endpoints may share one.
type inbox struct {
	owner   *endpoint                // takes its posts
	posted  [2]match.Posted[receive] // plain, then tagged
	line    [2]fifo.Queue[plainRecv] // younger than all that are posted
	waiting int                      // receives in both
	kept    [2]match.Kept[message]
	claimed map[any]*message
	ages    uint64
	sources uint64

	keptCost int // memory that messages hold
	granted  int // and that peers have been promised
	starved  map[*conn]struct{}
}

func class(tagged bool) int {
	if tagged {
		return 1
	}
	return 0
}

func (b *inbox) limit() int { return b.owner.MaxKeptBytes }

// allPosted yields the receives. The loop may end the one that it was given.
func (b *inbox) allPosted() iter.Seq[*receive] {
	return func(yield func(*receive) bool) {
		b.settle()
		for i := range b.posted {
			for r := range b.posted[i].All() {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// directedAt returns the receives that are posted for these peers alone, oldest first.
func (b *inbox) directedAt(peers ...*peer) []*receive {
	wanted := 0
	for _, p := range peers {
		wanted += p.directed
	}
	if wanted == 0 {
		return nil
	}
	var found []*receive
	for r := range b.allPosted() {
		if r.from != nil && slices.Contains(peers, r.from) {
			if found = append(found, r); len(found) == wanted {
				break
			}
		}
	}
	slices.SortFunc(found, func(a, b *receive) int { return cmp.Compare(a.place.Age, b.place.Age) })
	return found
}

// allKept yields the messages, claimed or not. The loop may drop the one that it was given.
func (b *inbox) allKept() iter.Seq[*message] {
	return func(yield func(*message) bool) {
		for i := range b.kept {
			for m := range b.kept[i].All() {
				if !yield(m) {
					return
				}
			}
		}
		for _, m := range b.claimed {
			if !yield(m) {
				return
			}
		}
	}
}

// reassign gives one peer's kept messages to another.
func (b *inbox) reassign(from, to *peer) {
	for m := range b.allKept() {
		if m.peer == from {
			m.peer = to
		}
	}
	for i := range b.kept {
		b.kept[i].Reassign(from.key, to.key)
	}
}

// starve notes a connection that can go on only when the inbox changes.
func (b *inbox) starve(c *conn) {
	if b.starved == nil {
		b.starved = make(map[*conn]struct{})
	}
	b.starved[c] = struct{}{}
}

// ease gives the starved connections another try: all of them, or only those of C peers.
func (b *inbox) ease(all bool) {
	for c := range b.starved {
		if all || c.foreign {
			delete(b.starved, c)
			c.eased()
		}
	}
}

// announceKept wakes the calls that wait for room, since a receive that a kept message matches needs none.
func (b *inbox) announceKept() {
	if b.waiting >= b.owner.RxDepth {
		b.owner.Changed.Notify()
	}
}
