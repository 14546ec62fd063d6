//go:build verbs && cgo && linux

package verbs

import (
	"encoding/binary"
	"fmt"

	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// stepRoom is the most requests in one step: a write, and iWARP's read.
const stepRoom = 2

// sender is the half of a link that owns the send queue.
type sender struct {
	batch      []rdma.Work // not posted yet
	batchBytes int

	requests        fifo.Queue[request] // those in the batch, and those posted and not complete
	issued, retired uint64
	lastGet         uint64 // the newest request of a Get that no fence follows yet
	lastPacket      uint64 // the newest request of a packet
	staged          int    // staging buffers held
	starved         bool

	credits int // every packet costs one
	greeted bool

	current access             // taken but not yet all issued; nothing else is taken meanwhile
	tickets fifo.Queue[ticket] // one for each Sink.Sent that is owed, but for current's

	refused bool // the link has taken less than it was offered
	awaited bool // its Flush has said no
}

// request is what remains to be done when a work request completes.
type request struct {
	buffer *buffer // to be given back, or nil
	into   []byte  // where the bytes of a read are wanted
}

// ticket ends with a request.
type ticket struct {
	request uint64
	region  *memory // that the request uses, or nil
}

// Write borrows nothing. A peer could fetch a payload from where it lies, but the key that it would need cannot be
// taken back from a stopped process without ending the connection.
func (c *conn) Write(batch, payload []byte) (n int, borrowed bool) {
	// The last credit is for a packet that returns credits, so two links never both run out.
	for len(batch)+len(payload) > 0 && c.takes() && c.credits > 1 {
		a := min(len(batch), packet.Size-packet.HeaderLen)
		b := min(len(payload), packet.Size-packet.HeaderLen-a)
		if !c.send(packet.Data, batch[:a], payload[:b]) {
			break
		}
		batch, payload, n = batch[a:], payload[b:], n+a+b
		c.postIfDue()
	}
	c.refused = c.refused || len(batch)+len(payload) > 0
	c.post()
	return n, false
}

// Recall has nothing to do: the peer's device ends reads and writes, with or without its process.
func (c *conn) Recall(link.Loan) {}

// takes reports whether anything new can be considered.
func (c *conn) takes() bool {
	return c.cause == nil && c.greeted && c.heard && len(c.current.rest) == 0
}

func (c *conn) hasRoom() bool { return c.requests.Len()+stepRoom <= c.transport.sendDepth }

// add puts a request in the batch.
func (c *conn) add(w rdma.Work, r request) {
	if c.lastGet > c.retired && w.Opcode != rdma.Read {
		w.Flags, c.lastGet = w.Flags|rdma.Fence, 0 // a write or a send could overtake the read
	}
	c.issued++
	w.ID = c.issued
	c.batch, c.batchBytes = append(c.batch, w), c.batchBytes+int(w.Len)
	c.requests.Push(r)
}

// send spends a credit on a packet whose body is in two parts, or reports that there is no room.
func (c *conn) send(kind packet.Kind, first, second []byte) bool {
	w, r, ok := c.stage(rdma.Send, packet.HeaderLen+len(first)+len(second), place{})
	if ok {
		packet.Header{Kind: kind, Credits: uint32(c.owed)}.Encode(r.buffer.bytes)
		body := r.buffer.bytes[packet.HeaderLen:]
		copy(body[copy(body, first):], second)
		c.add(w, r)
		c.owed, c.credits, c.lastPacket = 0, c.credits-1, c.issued
	}
	return ok
}

// answer sends what the peer is owed, if it is urgent and no other packet has carried it.
func (c *conn) answer() {
	switch {
	case c.credits <= 0, len(c.current.rest) > 0: // see begin
	case !c.greeted:
		c.greeted = c.send(packet.Greeting, binary.LittleEndian.AppendUint64(nil, c.transport.salt), nil)
	case c.owed >= c.transport.recvDepth/2:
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
	return c.requests.Len()+c.tickets.Len()+len(c.current.rest) == 0
}

// retire ends the requests up to and including number id.
func (c *conn) retire(id uint64) {
	for c.retired < id {
		r := c.requests.Pop()
		if c.retired++; r.buffer != nil {
			copy(r.into, r.buffer.bytes)
			c.transport.staging.give(c, r.buffer)
		}
	}
}

func (c *conn) reportSent() {
	for c.tickets.Len() > 0 && c.tickets.At(0).request <= c.retired {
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
}
