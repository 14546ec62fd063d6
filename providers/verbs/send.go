//go:build verbs && cgo && linux

package verbs

import (
	"encoding/binary"
	"fmt"

	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
	"github.com/go-ofi/gofabric/providers/verbs/internal/wire"
)

// batchBytes is how much is gathered before it is posted, so that the device works while more is copied.
const batchBytes = 2 * wire.PacketSize

// sender is the half of a link that owns the send queue.
type sender struct {
	batch      []rdma.Work // not posted yet
	batchBytes int
	open       []byte // the free end of the batch's last packet, if that can take more frames

	requests        fifo.Queue[request] // those in the batch, and those posted and not complete
	issued, retired uint64
	lastGet         uint64 // the newest request of a Get that no fence follows yet
	staged          int    // staging buffers held
	starved         bool

	// Every packet costs a credit. The last is kept for a packet that returns credits, so two links
	// never both run out.
	credits int
	greeted bool

	current transfer           // what is taken but not yet all issued; nothing else is taken meanwhile
	tickets fifo.Queue[ticket] // one for each transmission that is Pending and all issued
	loans   receipts
	writes  receipts // only on iWARP

	refused bool // the sink was told Full
	awaited bool // the sink was told that the link is not clear
}

// request is what remains to be done when a work request completes.
type request struct {
	buffer *buffer // to be given back, or nil
	into   []byte  // where a Get's bytes go from the buffer
	loaned int     // the bytes of a peer's loan that it reads, into the buffer or else the window
}

// receipts counts what a peer's link is to answer, in order.
type receipts struct{ asked, got uint64 }

func (r *receipts) outstanding() uint64 { return r.asked - r.got }

// ticket says when a transmission has ended: when the three counts have been reached.
type ticket struct {
	request, loan, write uint64
	region               *memory // that it uses, or nil
}

func (c *conn) Send(h *link.Header, payload []byte, more bool) link.Result {
	if !c.takes() {
		return c.full()
	}
	if len(payload) > link.SmallPayload && c.transport.lends && (len(payload) >= leastLoan || c.loans.outstanding() > 0) {
		if region := c.transport.regions.find(payload); region != nil {
			return c.lend(h, payload, region, more)
		}
	}
	// The peer would have to keep a frame that follows a loan, in a buffer that other links need.
	if c.loans.outstanding() > 0 || h.EncodedLen()+len(payload) > len(c.open) && !c.openPacket(wire.Frames, 0) {
		return c.full()
	}
	c.fill(h.Encode(c.open))
	n := copy(c.open, payload)
	c.fill(n)
	result := link.Done
	if n < len(payload) {
		if c.current = (transfer{active: true, opcode: rdma.Send, rest: payload[n:]}); c.issue() {
			c.current = transfer{}
		} else {
			result, more = link.Pending, false
		}
	}
	c.gather(more)
	return result
}

// lend tells the peer where to read a payload.
func (c *conn) lend(h *link.Header, payload []byte, region *memory, more bool) link.Result {
	if c.loans.outstanding() == maxLoans || !c.openPacket(wire.Loan, 0) {
		return c.full()
	}
	wire.Place{Addr: rdma.Address(payload), Key: region.own.RemoteKey}.Encode(c.open)
	c.fill(wire.PlaceLen + h.Encode(c.open[wire.PlaceLen:]))
	c.open = nil
	c.loans.asked++
	c.tickets.Push(ticket{loan: c.loans.asked, region: region.hold()})
	c.batchBytes += len(payload)
	c.gather(more)
	return link.Pending
}

// takes reports whether a new transmission can be considered.
func (c *conn) takes() bool { return c.cause == nil && c.greeted && c.heard && !c.current.active }

func (c *conn) full() link.Result {
	c.refused = true
	c.post()
	return link.Full
}

func (c *conn) gather(more bool) {
	if !more || c.batchBytes >= batchBytes {
		c.post()
	}
}

func (c *conn) room() int { return c.transport.sendDepth - c.requests.Len() }

// add puts a request in the batch.
func (c *conn) add(w rdma.Work, r request) {
	if c.lastGet > c.retired && w.Opcode != rdma.Read {
		w.Flags, c.lastGet = rdma.Fence, 0 // a write or a send could overtake the read
	}
	c.issued++
	w.ID = c.issued
	c.batch, c.batchBytes, c.open = append(c.batch, w), c.batchBytes+int(w.Len), nil
	c.requests.Push(r)
}

// openPacket starts a packet for frames or their news, if there is a credit to spare and room.
func (c *conn) openPacket(kind wire.Kind, flags wire.Flags) bool {
	return c.credits > 1 && c.spendCredit(kind, flags)
}

func (c *conn) spendCredit(kind wire.Kind, flags wire.Flags) bool {
	if c.room() == 0 {
		return false
	}
	b := c.transport.staging.take(c)
	if b == nil {
		return false
	}
	wire.Header{
		Kind: kind, Flags: flags, Credits: uint16(c.owed), Returned: uint16(c.returned), Confirmed: uint16(c.confirmed),
	}.Encode(b.bytes)
	c.owed, c.returned, c.confirmed = 0, 0, 0
	c.credits--
	c.add(rdma.Work{Opcode: rdma.Send, Addr: rdma.Address(b.bytes), Len: wire.HeaderLen, LocalKey: b.key}, request{buffer: b})
	c.open = b.bytes[wire.HeaderLen:]
	return true
}

// fill makes the next n bytes part of the open packet.
func (c *conn) fill(n int) {
	c.batch[len(c.batch)-1].Len += uint32(n)
	c.batchBytes, c.open = c.batchBytes+n, c.open[n:]
}

// answer sends what the peer is owed, if it is urgent and no other packet has carried it.
func (c *conn) answer() {
	switch {
	case c.credits == 0:
	case !c.greeted:
		if c.greeted = c.spendCredit(wire.Greeting, 0); c.greeted {
			binary.LittleEndian.PutUint64(c.open, c.transport.salt)
			c.fill(wire.SaltLen)
		}
	case c.owed >= c.transport.window/2:
		c.spendCredit(wire.Control, 0)
	case c.returned+c.confirmed > 0:
		c.openPacket(wire.Control, 0)
	}
	c.open = nil
}

// post hands the batch to the device. The completion of its last request stands for all.
func (c *conn) post() {
	if len(c.batch) == 0 || c.cause != nil {
		return
	}
	for i := range c.batch {
		if w := &c.batch[i]; int(w.Len) <= c.qp.MaxInline && w.Opcode != rdma.Read {
			w.Flags |= rdma.Inline
		}
	}
	c.batch[len(c.batch)-1].Flags |= rdma.Signalled
	if err := c.qp.PostSends(c.batch); err != nil {
		c.fail(fmt.Errorf("%w: posting to it: %w", errFlushed, err))
	}
	c.batch, c.batchBytes, c.open = c.batch[:0], 0, nil
}

func (c *conn) Flush() bool {
	c.post()
	c.awaited = !c.clear()
	return !c.awaited
}

func (c *conn) clear() bool {
	return c.requests.Len()+c.tickets.Len()+c.returned+c.confirmed == 0 && !c.current.active
}

// retire ends the requests up to and including number id.
func (c *conn) retire(id uint64) {
	for ; c.retired < id; c.retired++ {
		r := c.requests.Pop()
		if r.loaned > 0 {
			c.borrowed(r)
		}
		if r.buffer != nil {
			copy(r.into, r.buffer.bytes)
			c.transport.staging.give(c, r.buffer)
		}
	}
}

// settle reports the transmissions that have ended.
func (c *conn) settle() {
	for c.tickets.Len() > 0 {
		if t := c.tickets.At(0); t.request > c.retired || t.loan > c.loans.got || t.write > c.writes.got {
			return
		}
		c.tickets.Pop().region.drop()
		c.sink.Sent()
	}
}

func (c *conn) releaseSends() {
	for c.requests.Len() > 0 {
		if b := c.requests.Pop().buffer; b != nil {
			c.transport.staging.give(c, b)
		}
	}
	for c.tickets.Len() > 0 {
		c.tickets.Pop().region.drop()
	}
	c.current.region.drop()
	c.current, c.batch, c.open = transfer{}, nil, nil
}
