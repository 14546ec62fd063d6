package engine

import (
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/flow"
	"github.com/go-ofi/gofabric/internal/engine/match"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/wire"
)

// inbox is where receives and messages wait for each other. MSG endpoints may share one.
type inbox struct {
	owner  *endpoint // takes its posts
	posted int       // receives, tombstones aside
	depth  int
	ages   uint64
	pool   flow.Pool
	sides  [wire.Tagged + 1]side // by a message's flag

	claimed map[any]*message
	sources uint64
	starved list.List[conn]    // whose peers have no credit for want of the pool's memory
	holders list.List[conn]    // that are filling a receive
	landing list.List[message] // whole, and being copied to a device
}

// side is the plain receives and messages, or the tagged ones.
type side struct {
	receives   match.Posted[receive]
	unexpected match.Unexpected[message]
}

func (b *inbox) side(kind driver.OpKind) *side {
	if kind == driver.OpRecvTagged {
		return &b.sides[wire.Tagged]
	}
	return &b.sides[0]
}

// leave counts receives that wait no more.
func (b *inbox) leave(n int) {
	if b.posted >= b.depth {
		b.owner.Changed.Notify()
	}
	b.posted -= n
}

// announce wakes the calls that wait for room, since a receive that an unexpected message matches needs none.
func (b *inbox) announce() { b.leave(0) }

// match takes the receive for a message, if there is one.
func (b *inbox) match(info *messageInfo) *receive {
	for {
		r := info.side().receives.Find(info.tag, info.peer.key)
		if r == nil {
			return nil
		}
		if r.multi == nil {
			r.unpost()
			r.fit(info)
			return r
		}
		if part := r.multi.cut(info); part != nil {
			return part
		}
	}
}

func (b *inbox) failPosted(err error) {
	for i := range b.sides {
		for r := range b.sides[i].receives.All() {
			r.fail(err)
		}
	}
}
