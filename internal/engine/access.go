package engine

import (
	"math"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/atomics"
	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
)

// This file is the target of writes, reads and atomics.

// denial is why an access was refused. Its values travel on the wire.
type denial uint64

const (
	allowed denial = iota
	deniedKey
	deniedRange
	deniedWrite
	deniedRead
	deniedOther
)

func (d denial) err() error {
	if d == allowed {
		return nil
	}
	return fault.New(fault.ErrAccess, "%s", [...]string{
		deniedKey:   "the peer has no region with that key; it may have been closed",
		deniedRange: "the range does not lie within the region; offsets count from its start",
		deniedWrite: "the region does not allow RemoteWrite",
		deniedRead:  "the region does not allow RemoteRead",
		deniedOther: "the peer gave no reason",
	}[min(d, deniedOther)])
}

// piecesLen returns the length of an access, or false if it is absurd.
func piecesLen(h *link.Header) (total int, ok bool) {
	for _, p := range h.Pieces[:h.NPieces] {
		if p.Len > uint64(math.MaxInt-total) {
			return 0, false
		}
		total += int(p.Len)
	}
	return total, true
}

// borrow checks all the pieces of an access before any is touched, and holds their regions.
func (c *conn) borrow(h *link.Header, needs driver.Access) bool {
	in := &c.in
	for _, p := range h.Pieces[:h.NPieces] {
		r := c.domain.regions.byKey[p.Key]
		if in.denied = r.judge(p, needs); in.denied != allowed {
			in.target.giveBack()
			c.ep.stats.AccessesDenied++
			c.domain.logger.Debug("access denied", "peer", c.peer.name(), "cause", in.denied.err())
			// All that a C peer can be told is that the connection has ended.
			return !c.foreign || c.fail(in.denied.err())
		}
		in.target.add(r, r.memory[p.Addr:][:p.Len])
	}
	c.ep.stats.AccessesServed++
	return true
}

func (c *conn) beginWrite(h *link.Header) bool {
	in := &c.in
	size, ok := piecesLen(h)
	payload := uint64(size)
	if h.Flags&link.Applied != 0 {
		payload = 0
	}
	if !ok || h.Size != payload {
		return c.fail(link.Violation("a write has %d bytes, unlike its pieces", h.Size))
	}
	if h.Flags&link.HasData != 0 {
		if c.foreign && c.ep.noticesBackedUp() {
			c.retryLater()
			return false
		}
		if !c.foreign && !c.chargeNotice() {
			return false
		}
	}
	in.size, in.data = size, h.Data
	if !c.borrow(h, driver.RemoteWrite) {
		return false
	}
	in.into = in.target.memory()
	return true
}

func (c *conn) finishWrite() {
	in := &c.in
	if c.settleWrite() && in.flags&link.HasData != 0 {
		entry := c.ep.Rx.Report(nil, 0, nil)
		entry.Flags, entry.Len, entry.Data, entry.Source = cq.RemoteWrite|cq.RemoteData, in.size, in.data, c.peer.source()
	}
}

// settleWrite answers a write or a plain atomic, and reports whether it was applied.
func (c *conn) settleWrite() bool {
	in := &c.in
	c.numberArrival(in.flags)
	if in.denied != allowed {
		c.control(control{kind: link.Deny, id: uint32(in.received), tag: uint64(in.denied)})
		return false
	}
	in.target.count(driver.RemoteWrite)
	c.domain.regions.written.Notify()
	return true
}

// mayRespond bounds the memory that a peer can tie up by not reading. C has no such limit of its own.
func (c *conn) mayRespond() bool {
	limit := maxReads + c.peer.pending + 1 // its own granted payloads are replies too
	if c.foreign {
		limit = 16 * maxReads
	}
	return c.out.replies.Len() < limit || c.fail(link.Violation("it has more than %d reads outstanding", maxReads))
}

func (c *conn) beginRead(h *link.Header) bool {
	size, ok := piecesLen(h)
	if !ok || h.Size != 0 {
		return c.fail(link.Violation("a read is malformed"))
	}
	c.in.size = size
	return c.mayRespond() && c.borrow(h, driver.RemoteRead)
}

func (c *conn) finishRead() {
	in := &c.in
	t := c.newReply(link.Response)
	if t.tag = uint64(in.denied); in.denied == allowed {
		t.source, in.target = in.target, borrowed{}
		t.from, t.unsent = t.source.memory(), in.size
	}
	c.reply(t)
}

func (c *conn) beginAtomic(h *link.Header) bool {
	in := &c.in
	op, size := atomics.Op(h.Tag), h.Pieces[0].Len
	needs, operands := driver.RemoteWrite, size
	if op == atomics.Read {
		needs, operands = 0, 0
	} else if op.Compares() {
		operands *= 2
	}
	if h.Flags&link.Fetch != 0 {
		needs |= driver.RemoteRead
	}
	if h.NPieces != 1 || size > maxAtomicSize || h.Size != operands || needs == 0 || max(h.Tag, h.Data) > math.MaxUint8 ||
		atomics.Check(op, atomics.Type(h.Data), int(size)) != nil {
		return c.fail(link.Violation("an atomic is malformed"))
	}
	if !c.mayRespond() || !c.borrow(h, needs) {
		return false
	}
	in.tag, in.data, in.operands = h.Tag, h.Data, bufpool.Get(int(operands))
	in.into = cursor{piece: in.operands.Bytes}
	return true
}

func (c *conn) finishAtomic() {
	in := &c.in
	target := in.target.pieces[0]
	if in.flags&link.Fetch != 0 {
		t := c.newReply(link.Response)
		t.tag, t.copy = uint64(in.denied), bufpool.Get(len(target))
		t.from.piece, t.unsent = t.copy.Bytes, copy(t.copy.Bytes, target)
		c.reply(t)
	}
	if op := atomics.Op(in.tag); in.denied == allowed && op != atomics.Read {
		operands := in.operands.Bytes
		atomics.Apply(op, atomics.Type(in.data), target, operands[:len(target)], operands[len(target):])
	}
	if in.flags&link.Fetch == 0 {
		c.settleWrite()
		return
	}
	in.target.count(driver.RemoteRead)
	c.domain.regions.written.Notify()
}
