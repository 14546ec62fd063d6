package engine

import (
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/list"
)

const (
	// pumpBudget is how many bytes a connection sends before input, and the other connections, get a turn.
	pumpBudget = 4 << 20
	// maxControls is more than a peer that reads at all can make this end owe it.
	maxControls = 1 << 17
)

// outbound is the sending half of a connection.
type outbound struct {
	header   link.Header
	full     bool // the link will say when it is writable
	controls fifo.Queue[control]
	current  *transmit
	replies  list.List[transmit] // responses and granted payloads
	replied  bool                // the last operation was one of those
	credit   credit

	lent     fifo.Queue[*transmit] // once for each frame whose memory the link still uses
	awaiting list.List[transmit]   // an acknowledgement, by number
	reading  list.List[transmit]   // a response
	offers   map[uint32]*transmit
	lastID   uint32

	sent, acked uint64 // numbered operations
	confirming  uint64 // an acknowledgement of this many has been asked for
	lastInject  uint64 // the newest that wrote no entry
	lastAccess  uint64 // the newest that a direct access must not pass

	burst      int
	burstAt    uint64
	longBursts int // in a row
}

func (o *outbound) idle() bool { return !o.full && o.current == nil && o.controls.Len() == 0 }

// control is a frame with no payload.
type control struct {
	kind            link.Kind
	flags           link.Flags
	ack, id         uint32
	size, tag, data uint64
}

// control queues a frame. It acknowledges what has arrived by now and no more, so that the peer hears of a
// denial before any acknowledgement that covers it.
func (c *conn) control(frame control) {
	c.queueControl(frame)
	c.markDirty()
}

func (c *conn) queueControl(frame control) {
	if c.out.controls.Len() >= maxControls {
		c.fail(link.Violation("it does not read the answers to what it sends"))
		return
	}
	frame.ack = c.acknowledge()
	c.out.controls.Push(frame)
}

func (c *conn) reply(t *transmit) {
	t.stage = replying
	c.out.replies.Push(&t.node, t)
	c.markDirty()
	c.watch()
}

// pump hands the link all that it will take. The caller flushes.
func (c *conn) pump() {
	out := &c.out
	if c.window.due {
		c.grant()
	}
	for budget := pumpBudget; !out.full && c.broken == nil; {
		switch t := out.current; {
		case out.controls.Len() > 0 && (!c.foreign || t == nil || !t.started):
			c.sendControl()
		case t != nil && budget <= 0:
			c.markDirty()
			return
		case t != nil:
			budget -= c.sendPart(t)
		case c.next(), out.controls.Len() > 0:
		case c.in.ackDue: // no other frame has carried it
			c.queueControl(control{kind: link.Ack})
		default:
			return
		}
	}
}

func (c *conn) sendControl() {
	out := &c.out
	frame, h := out.controls.At(0), &out.header
	h.Kind, h.Flags, h.NPieces, h.Ack, h.ID = frame.kind, frame.flags, 0, frame.ack, frame.id
	h.Len, h.Size, h.Tag, h.Data = 0, frame.size, frame.tag, frame.data
	if c.checkFull(c.link.Send(h, nil, true)) != link.Full {
		out.controls.Pop()
	}
}

func (c *conn) checkFull(result link.Result) link.Result {
	if result != link.Done && result != link.Declined {
		c.out.full = result == link.Full
		c.domain.loop.Stir()
	}
	return result
}

// sendPart sends the current transmit's next frame, and returns the size of its payload.
func (c *conn) sendPart(t *transmit) int {
	if !t.started && c.direct != nil && c.goesDirect(t) {
		if result := c.sendDirect(t); result != link.Declined {
			return t.size
		}
	}
	var payload []byte
	if t.frame != link.Offer {
		payload = t.from.ahead()
		payload = payload[:min(len(payload), t.unsent, c.maxPayload)]
	}
	c.describe(t, len(payload))
	result := c.checkFull(c.link.Send(&c.out.header, payload, true))
	if result == link.Full {
		return 0
	}
	c.acknowledge()
	if result == link.Pending {
		c.lend(t)
	}
	if !t.started {
		c.begin(t)
	}
	t.from.skip(len(payload))
	if t.unsent -= len(payload); t.unsent == 0 || t.frame == link.Offer {
		c.handedOver(t)
	}
	return len(payload)
}

func (c *conn) lend(t *transmit) {
	t.holds++
	c.out.lent.Push(t)
}

// describe writes the header of t's next frame.
func (c *conn) describe(t *transmit, payloadLen int) {
	h := &c.out.header
	h.Len, h.NPieces, h.Ack = payloadLen, 0, uint32(c.in.received)
	if t.started {
		h.Kind, h.Flags, h.ID, h.Size, h.Tag, h.Data = link.Fragment, 0, 0, uint64(payloadLen), 0, 0
		return
	}
	if t.frame == link.Offer && t.id == 0 {
		t.id = c.newOfferID()
	}
	h.Kind, h.Flags, h.ID, h.Size, h.Tag, h.Data = t.frame, frameFlags(t.kind, t.flags), t.id, uint64(t.unsent), t.tag, t.data
	// A peer that could be reached directly acknowledges at once, so that the next access can be.
	if t.wantAck && t.frame != link.Offer || c.direct != nil && t.kind == driver.OpWrite && !t.applied && t.pieces[0].Remote.Access&driver.Direct != 0 {
		h.Flags |= link.WantAck
	}
	if t.applied {
		h.Flags |= link.Applied
	}
	h.NPieces = uint8(len(t.pieces))
	for i := range t.pieces {
		p := &t.pieces[i]
		h.Pieces[i] = link.Piece{Addr: p.Remote.Base + p.Offset, Len: uint64(p.Len), Key: p.Remote.Key}
	}
}

func frameFlags(kind driver.OpKind, flags driver.Flags) (f link.Flags) {
	if kind == driver.OpSendTagged {
		f |= link.Tagged
	}
	if kind >= driver.OpFetchAtomic {
		f |= link.Fetch
	}
	if flags&driver.RemoteData != 0 {
		f |= link.HasData
	}
	return f
}

func (c *conn) newOfferID() uint32 {
	out := &c.out
	for out.lastID++; out.lastID == 0 || out.offers[out.lastID] != nil; {
		out.lastID++
	}
	return out.lastID
}

// begin spends the credit of a transmit whose first frame has gone.
func (c *conn) begin(t *transmit) {
	t.started = true
	switch {
	case t.frame == link.Message:
		c.spendCredit(t.size)
	case t.frame == link.Offer:
		c.spendCredit(0)
	case t.frame == link.Write && t.flags&driver.RemoteData != 0:
		c.out.credit.notices--
	}
}

// handedOver moves on a transmit whose last frame has gone.
func (c *conn) handedOver(t *transmit) {
	out := &c.out
	out.current = nil
	if t.frame == link.Offer {
		if out.offers == nil {
			out.offers = make(map[uint32]*transmit)
		}
		t.stage, out.offers[t.id] = offered, t
		return
	}
	c.count(t.kind, t.size)
	switch {
	case t.frame == link.Response:
		t.finish(nil)
		return
	case t.responds():
		t.stage = awaiting
		out.reading.Push(&t.node, t)
		return
	case t.wantAck:
		t.stage, t.number = awaiting, c.number(0)
		out.awaiting.Push(&t.node, t)
	default:
		t.number = c.number(t.flags)
	}
	if t.kind >= driver.OpWrite && !t.applied {
		out.lastAccess = t.number
	}
	if !t.wantAck {
		t.finish(nil)
	}
}

// number counts an operation that the peer will acknowledge.
func (c *conn) number(flags driver.Flags) uint64 {
	out := &c.out
	out.sent++
	if flags&driver.NoCompletion != 0 {
		out.lastInject = out.sent
	}
	return out.sent
}

func (c *conn) count(kind driver.OpKind, size int) {
	stats := &c.ep.stats
	switch {
	case kind.Sends():
		stats.MessagesSent++
		stats.BytesSent += uint64(size)
	case kind == driver.OpWrite:
		stats.Writes++
		stats.BytesWritten += uint64(size)
	case kind == driver.OpRead:
		stats.Reads++
		stats.BytesRead += uint64(size)
	case kind >= driver.OpAtomic:
		stats.Atomics++
	}
}
