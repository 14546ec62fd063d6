//go:build linux

package shm

import (
	"bytes"

	"github.com/go-ofi/gofabric/internal/iovec"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// A long payload is lent: the sender gives its address, and the receiver reads it from there. The receiver offers
// the first part of its window for the sender to write. What it cannot read comes through the ring.

// minLoan is the least that is worth reading with a system call.
const minLoan, minPart = 32 << 10, 2 << 10

const (
	borrowsAny    = 1 + iota
	borrowsMapped // only regions from Alloc, which need no system call
)

type lender struct {
	rest      []byte   // of a payload that was lent, or an assisted Put; nothing else is written meanwhile
	scattered [][]byte // stands for rest, which is then empty, until the borrower answers
	lending   bool     // the borrower has yet to answer
	owesSent  bool
	recalled  bool // rest is the link's own copy
	loans     uint64
	shares    []cma.Extent // of the borrower's memory, for one push
	assisted  assisted
}

// peerBorrows reports whether the peer can read this process's memory.
func (c *conn) peerBorrows() bool {
	return c.gate != nil && c.trusted && c.peer.borrows.Load() == borrowsAny
}

// nextLoan describes payload for a peer that borrows. If it lies in a region from Alloc, the peer is given that to
// map, which spares it the system call. It can read all of this process, or open its descriptors, so it learns nothing new.
func (c *conn) nextLoan(payload []byte) loan {
	c.loans++
	l := loan{number: c.loans, length: uint64(len(payload)), addr: cma.Address(payload)}
	if r, offset := c.t.regionAround(payload); r != nil && (c.lent[r] || c.give(r, regionID{handle: r.id.handle}, 0)) {
		l.handle, l.offset = r.id.handle, offset
	}
	return l
}

func (c *conn) lend(batch, payload []byte) bool {
	if len(payload) <= wire.SmallPayload || len(batch) > recordLen || c.gate == nil || !c.trusted || c.peer.borrows.Load() == 0 {
		return false
	}
	l := c.nextLoan(payload)
	if l.handle == 0 && (len(payload) < minLoan || !c.peerBorrows()) || !c.record(recordLoan, batch, l.append(make([]byte, 0, loanLen))) {
		return false
	}
	c.lending = true
	c.hold(payload)
	return true
}

// WriteParts lends the parts, unless they are too short to be worth a look-up of their pages each.
func (c *conn) WriteParts(batch []byte, parts [][]byte) (n int, borrowed bool) {
	size := iovec.Len(parts)
	if c.rest == nil && size >= max(minLoan, len(parts)*minPart) && len(batch) <= recordLen && c.peerBorrows() && c.tx.Fits(4*recordLen) {
		list := make([]byte, 0, 16*iovec.Most)
		for _, part := range parts {
			list = appendWords(list, cma.Address(part), uint64(len(part)))
		}
		l := loan{number: c.loans + 1, length: uint64(size)}
		if c.record(recordExtents, nil, list) && c.record(recordLoan, batch, l.append(list[:0])) {
			c.loans, c.lending, c.scattered = l.number, true, append(c.scattered, parts...)
			c.hold([]byte{})
			return len(batch) + size, true
		}
	}
	for i := 0; i < len(parts) && c.rest == nil; i++ {
		took := c.writePieces(batch, parts[i])
		if n += took; took < len(batch)+len(parts[i]) {
			c.block()
			return n, false
		}
		batch = nil
	}
	if c.rest != nil {
		c.block()
	}
	return n, false
}

// joinRest makes rest a copy of what follows the first skip bytes of a scattered loan.
func (c *conn) joinRest(skip int) {
	c.rest = make([]byte, iovec.Len(c.scattered)-skip)
	iovec.Join(c.rest, iovec.AppendRange(c.scattered[:0], c.scattered, skip, len(c.rest)))
	c.scattered = iovec.Reset(c.scattered)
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
	case len(c.scattered) > 0 && has <= uint64(iovec.Len(c.scattered)):
		shared.Acquired()
		c.joinRest(int(has))
		c.lending = false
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
	offset, length, addr := c.peer.offset.Load(), c.peer.length.Load(), c.peer.addr.Load()
	c.shares = append(c.shares[:0], cma.Extent{Addr: addr, Len: length})
	if addr <= iovec.Most {
		c.shares = c.shares[:0]
		for i, all := 0, extentsOf(c.segment, c.peer); i < int(addr); i++ {
			c.shares = append(c.shares, cma.Extent{Addr: all[i].addr.Load(), Len: all[i].length.Load()})
		}
	}
	from := c.scattered
	if len(from) == 0 {
		from = [][]byte{c.rest}
	}
	result := failed
	if size := uint64(iovec.Len(from)); offset <= size && length <= size-offset && c.memory != nil {
		parts := iovec.AppendRange(c.t.parts, from, int(offset), int(length))
		if c.memory.Write(c.shares, parts) == nil {
			result = copied
		}
		clear(parts)
	}
	c.peer.push.set(c.loans, result)
	c.published(ring.Input)
}

// recallPayload needs nothing of the peer, which looks at the word after each read. So either that read was over
// before the payload can change, or the peer discards it, and is later served from the copy.
func (c *conn) recallPayload() {
	if c.owesSent && !c.recalled {
		if c.rest, c.recalled = bytes.Clone(c.rest), true; len(c.scattered) > 0 {
			c.joinRest(0)
		}
		c.own.recalled.Store(c.loans)
		shared.Fence()
		c.needPoll()
	}
}
