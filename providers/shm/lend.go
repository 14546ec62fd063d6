//go:build linux

package shm

import (
	"bytes"

	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// A long payload is lent: the sender gives its address, and the receiver reads it from there. The receiver offers
// the first part of its window for the sender to write. What it cannot read comes through the ring.

// minLoan is the least that is worth reading with a system call.
const minLoan = 32 << 10

type lender struct {
	rest     []byte // of a payload that was lent, or an assisted Put; nothing else is written meanwhile
	lending  bool   // the borrower has yet to answer
	owesSent bool
	recalled bool // rest is the link's own copy
	loans    uint64
	assisted assisted
}

// peerBorrows reports whether the peer can read this process's memory.
func (c *conn) peerBorrows() bool { return c.gate != nil && c.peer.borrows.Load() != 0 }

// nextLoan describes payload for a peer that borrows. If it lies in a region from Alloc, the peer is given that to
// map, which spares it the system call. It can read all of this process, so it learns nothing new.
func (c *conn) nextLoan(payload []byte) loan {
	c.loans++
	l := loan{number: c.loans, length: uint64(len(payload)), addr: cma.Address(payload)}
	if r, offset := c.t.regionAround(payload); r != nil && (c.lent[r] || c.give(r, regionID{handle: r.id.handle}, 0)) {
		l.handle, l.offset = r.id.handle, offset
	}
	return l
}

func (c *conn) lend(batch, payload []byte) bool {
	if len(payload) <= wire.SmallPayload || len(batch) > recordLen || !c.peerBorrows() {
		return false
	}
	l := c.nextLoan(payload)
	if l.handle == 0 && len(payload) < minLoan || !c.record(recordLoan, batch, l.append(make([]byte, 0, loanLen))) {
		return false
	}
	c.lending = true
	c.hold(payload)
	return true
}

func (c *conn) hold(payload []byte) {
	c.rest, c.owesSent, c.recalled = payload, true, false
	c.needPoll()
}

// loanAnswer returns how much the borrower has, or answerUnit or more while it is at work.
func (c *conn) loanAnswer() uint64 { return c.peer.answer.Load() - c.loans*answerUnit }

// serveLoan writes the share that the borrower offers, or takes its answer.
func (c *conn) serveLoan() {
	switch has := c.loanAnswer(); {
	case has <= uint64(len(c.rest)):
		shared.Acquired()
		c.rest, c.lending = c.rest[has:], false
	case has < answerUnit:
		c.fail(wire.Violation("it has read beyond a payload"))
	case c.peer.push.take(c.loans):
		c.push()
	}
}

func (c *conn) push() {
	result, part := failed, within(c.rest, c.peer.offset.Load(), c.peer.length.Load())
	if part != nil && c.memory != nil && c.memory.Write(c.peer.addr.Load(), part) == nil {
		result = copied
	}
	c.peer.push.set(c.loans, result)
	c.published(ring.Input)
}

// recallPayload needs nothing of the peer, which looks at the word after each read. So either that read was over
// before the payload can change, or the peer discards it, and is later served from the copy.
func (c *conn) recallPayload() {
	if c.owesSent && !c.recalled {
		c.rest, c.recalled = bytes.Clone(c.rest), true
		c.own.recalled.Store(c.loans)
		shared.Fence()
		c.needPoll()
	}
}
