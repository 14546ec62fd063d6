//go:build verbs && cgo && linux

package verbs

import (
	"encoding/binary"
	"fmt"

	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// stepRoom is the most requests in one step: a write, its last byte, and iWARP's read.
const stepRoom = 3

// sender is the half of a link that owns the send queue.
type sender struct {
	batch      []rdma.Work // not posted yet
	batchBytes int

	requests        fifo.Queue[request] // those in the batch, and those posted and not complete
	issued, retired uint64
	lastGet         uint64 // the newest request of a Get that no fence follows yet
	staged          int    // staging buffers held
	starved         bool

	credits int // every packet costs one
	greeted bool

	current access             // taken but not yet all issued; nothing else is taken meanwhile
	tickets fifo.Queue[ticket] // one for each Sink.Sent that is owed, but for current's
	lender

	refused bool // the link has taken less than it was offered
	awaited bool // its Flush has said no
}

// request is what remains to be done when a work request completes.
type request struct {
	buffer *buffer // to be given back, or nil
	into   []byte  // where the bytes of a read are wanted
	loaned int     // how much of a peer's loan it reads, into the buffer or else the window
}

// ticket ends with a request, or else with a loan. Both are numbered from 1.
type ticket struct {
	request, loan uint64
	region        *memory // that the request uses, or nil
}

func (c *conn) Write(batch, payload []byte) (n int, borrowed bool) {
	region := c.lendable(payload)
	if region == nil {
		n = c.sendData(batch, payload)
	} else if len(batch) > packet.MaxPrefix {
		n = c.sendData(batch, nil)
	}
	if borrowed = region != nil && len(batch)-n <= packet.MaxPrefix && c.lend(batch[n:], payload, region); borrowed {
		n = len(batch) + len(payload)
	}
	c.refused = c.refused || n < len(batch)+len(payload)
	c.post()
	return n, borrowed
}

// sendData copies what it can into packets. None follows a loan, since the peer would have to keep it
// in a buffer that other links need.
func (c *conn) sendData(batch, payload []byte) (sent int) {
	for len(batch)+len(payload) > 0 && c.takes() && c.loans.Len() == 0 && c.spareCredits() > 1 {
		a := min(len(batch), packet.Size-packet.HeaderLen)
		b := min(len(payload), packet.Size-packet.HeaderLen-a)
		if !c.send(packet.Data, batch[:a], payload[:b]) {
			break
		}
		batch, payload, sent = batch[a:], payload[b:], sent+a+b
		c.postIfDue()
	}
	return sent
}

// takes reports whether anything new can be considered.
func (c *conn) takes() bool {
	return c.cause == nil && c.greeted && c.heard && len(c.current.rest) == 0
}

// spareCredits leaves out the one that is kept for recalling loans. The last of them is for a packet that
// returns credits, so two links never both run out.
func (c *conn) spareCredits() int { return c.credits - min(1, c.loans.Len()) }

func (c *conn) hasRoom() bool { return c.requests.Len()+stepRoom <= c.transport.sendDepth }

// add puts a request in the batch.
func (c *conn) add(w rdma.Work, r request) {
	if c.lastGet > c.retired && w.Opcode != rdma.Read {
		w.Flags, c.lastGet = rdma.Fence, 0 // a write or a send could overtake the read
	}
	if int(w.Len) <= c.qp.MaxInline && w.Opcode != rdma.Read {
		w.Flags |= rdma.Inline
	}
	c.issued++
	w.ID = c.issued
	c.batch, c.batchBytes = append(c.batch, w), c.batchBytes+int(w.Len)
	c.requests.Push(r)
}

// send spends a credit on a packet whose body is in two parts, or reports that there is no room.
func (c *conn) send(kind packet.Kind, first, second []byte) bool {
	w, r, ok := c.stage(rdma.Send, packet.HeaderLen+len(first)+len(second), packet.Place{})
	if ok {
		packet.Header{Kind: kind, Credits: uint32(c.owed), Returned: uint16(c.finished)}.Encode(r.buffer.bytes)
		body := r.buffer.bytes[packet.HeaderLen:]
		copy(body[copy(body, first):], second)
		c.owed, c.finished, c.credits = 0, 0, c.credits-1
		c.add(w, r)
	}
	return ok
}

// answer sends what the peer is owed, if it is urgent and no other packet has carried it.
func (c *conn) answer() {
	switch c.announceMove(); {
	case c.spareCredits() <= 0:
	case !c.greeted:
		c.greeted = c.send(packet.Greeting, binary.LittleEndian.AppendUint64(nil, c.transport.salt), nil)
	case c.owed >= c.transport.recvDepth/2, c.finished > 0 && c.spareCredits() > 1:
		c.send(packet.Control, nil, nil)
	}
}

// postIfDue lets the device work while more is copied.
func (c *conn) postIfDue() {
	if c.batchBytes >= 2*packet.Size {
		c.post()
	}
}

// post hands the batch to the device. The completion of its last request stands for all.
func (c *conn) post() {
	if len(c.batch) == 0 || c.cause != nil {
		return
	}
	c.batch[len(c.batch)-1].Flags |= rdma.Signalled
	if err := c.qp.PostSends(c.batch); err != nil {
		c.fail(fmt.Errorf("%w: posting to it: %w", errFlushed, err))
	}
	c.batch, c.batchBytes = c.batch[:0], 0
}

func (c *conn) Flush() bool {
	c.post()
	c.awaited = !c.clear()
	return !c.awaited
}

func (c *conn) clear() bool {
	return c.requests.Len()+c.tickets.Len()+c.loans.Len()+c.finished+len(c.current.rest) == 0
}

// retire ends the requests up to and including number id.
func (c *conn) retire(id uint64) {
	for c.retired < id {
		r := c.requests.Pop()
		if c.retired++; r.loaned > 0 && !c.deaf {
			c.borrowed(r)
		}
		if r.buffer != nil {
			copy(r.into, r.buffer.bytes)
			c.transport.staging.give(c, r.buffer)
		}
	}
}

func (c *conn) reportSent() {
	for c.tickets.Len() > 0 {
		if t := c.tickets.At(0); t.request > c.retired || t.loan > c.returned && !c.hasMoved() {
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
	c.endLoans(c.loans.Len())
	c.current.region.drop()
}
