package engine

import (
	"math"

	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/link"
)

// discardSize is the window for payload that nobody wants.
const discardSize = 64 << 10

// inbound is the receiving half of a connection.
type inbound struct {
	arrival

	received uint64 // numbered operations
	told     uint64 // how many of them the peer has been sent word of
	ackDue   bool
	owing    bool // it is in clock.owing
	resume   bool // a frame that was put off may pass now

	envelopes map[uint32]*message // offers that have not been paid
}

// arrival is the operation whose payload is coming in. Frames of two never mix.
type arrival struct {
	kind       link.Kind // zero between operations
	flags      link.Flags
	size       int
	missing    int // of the operation
	frameLeft  int // of the frame that was placed
	into       cursor
	discarding bool // the window that is lent is the domain's discard

	receive *receive // for a message that has matched
	kept    *message // for one that has not

	tag, data uint64
	denied    denial
	target    borrowed
	operands  *bufpool.Buffer
}

// Deliver implements link.Sink.
func (c *conn) Deliver(h *link.Header, payload []byte) bool {
	if b, ok := h.Brief(); ok && c.DeliverBrief(b, payload) {
		return true
	}
	switch {
	case !c.admit(h):
		return false
	case h.Kind >= link.Offer:
		return c.onControl(h)
	case !c.beginFrame(h):
		return false
	}
	in := &c.in
	if in.kept != nil {
		c.redirect()
	}
	in.into.fill(payload)
	if in.missing -= len(payload); in.missing == 0 {
		c.finishArrival()
	} else {
		c.watch()
	}
	return c.broken == nil
}

// Place implements link.Sink.
func (c *conn) Place(h *link.Header) bool {
	if h.Kind >= link.Offer {
		return c.fail(link.Violation("a control frame has a payload"))
	}
	if !c.admit(h) || !c.beginFrame(h) {
		return false
	}
	c.in.frameLeft = h.Len
	c.watch()
	return true
}

// Window implements link.Sink.
func (c *conn) Window() []byte {
	in := &c.in
	if in.kept != nil {
		c.redirect()
	}
	window := in.into.ahead()
	if in.discarding = len(window) == 0; in.discarding {
		if c.domain.discard == nil {
			c.domain.discard = make([]byte, discardSize)
		}
		window = c.domain.discard
	}
	return window[:min(len(window), in.frameLeft)]
}

// Placed implements link.Sink.
func (c *conn) Placed(n int) {
	in := &c.in
	if n == 0 {
		return
	}
	c.life.heard = true
	if !in.discarding {
		in.into.skip(n)
	}
	in.frameLeft -= n
	if in.missing -= n; in.missing == 0 {
		c.finishArrival()
	}
}

// Down implements link.Sink.
func (c *conn) Down(cause error) { c.fail(cause) }

// admit does what every frame needs.
func (c *conn) admit(h *link.Header) bool {
	c.life.heard = true
	switch {
	case c.broken != nil:
		return false
	case c.foreign:
		return true
	case !c.window.heardCredit && h.Kind != link.Credit:
		return c.fail(link.Violation("its first frame is of kind %d", h.Kind))
	}
	return h.Ack == uint32(c.out.acked) || h.Kind == link.Deny || h.Kind == link.Touch || c.onAck(h.Ack)
}

func (c *conn) onControl(h *link.Header) bool {
	switch h.Kind {
	case link.Offer:
		return c.onOffer(h)
	case link.Grant:
		return c.onGrant(h)
	case link.Revoke:
		return c.onRevoke(h)
	case link.Revoked:
		return c.onRevoked(h)
	case link.Credit:
		return c.onCredit(h)
	case link.Ask:
		return c.onAsk(h)
	case link.Ack:
		return !c.foreign || c.onForeignAck()
	case link.Deny:
		return c.onDeny(h)
	case link.Touch:
		c.domain.regions.written.Notify()
		return true
	case link.Ping:
		c.in.ackDue = true
	case link.Closing:
		c.gotClosing = true
	case link.Bye:
		c.gotClosing, c.gotBye, c.in.ackDue = true, true, true
	default:
		return c.fail(link.Violation("a frame is of unknown kind %d", h.Kind))
	}
	c.markDirty()
	return true
}

// beginFrame starts an operation, or checks that a fragment belongs to the one under way.
func (c *conn) beginFrame(h *link.Header) bool {
	in := &c.in
	if in.kind != 0 || h.Kind == link.Fragment {
		if in.kind == 0 || h.Kind != link.Fragment || h.Len > in.missing {
			return c.fail(link.Violation("a frame of kind %d and %d bytes came when %d were missing", h.Kind, h.Len, in.missing))
		}
		return true
	}
	if h.Size > math.MaxInt || uint64(h.Len) > h.Size || !c.window.sentCredit && !c.foreign {
		return c.fail(link.Violation("an operation of %d bytes is malformed or too early", h.Size))
	}
	var begun bool
	switch h.Kind {
	case link.Message:
		begun = c.beginMessage(h)
	case link.Payload:
		begun = c.beginPayload(h)
	case link.Write:
		begun = c.beginWrite(h)
	case link.Read:
		begun = c.beginRead(h)
	case link.Atomic:
		begun = c.beginAtomic(h)
	case link.Response:
		begun = c.beginResponse(h)
	default:
		c.fail(link.Violation("a frame is of unknown kind %d", h.Kind))
	}
	if begun {
		in.kind, in.missing = h.Kind, int(h.Size)
		in.flags |= h.Flags
	}
	return begun
}

// finishArrival ends an operation whose last byte is in.
func (c *conn) finishArrival() {
	in := &c.in
	switch in.kind { //nolint:exhaustive // nothing else arrives
	case link.Message, link.Payload:
		c.finishMessage()
		c.tellRecvQueue()
		c.numberArrival(in.flags)
	case link.Write:
		c.finishWrite()
	case link.Read:
		c.finishRead()
	case link.Atomic:
		c.finishAtomic()
	case link.Response:
		c.finishResponse()
	}
	in.drop()
}

func (a *arrival) drop() {
	a.target.giveBack()
	a.operands.Release()
	*a = arrival{}
}

// numberArrival counts an operation, and sees to it that the peer hears of it.
func (c *conn) numberArrival(flags link.Flags) {
	in := &c.in
	in.received++
	switch {
	case flags&link.WantAck == 0:
		if !in.owing && !c.foreign {
			c.owe()
		}
	case c.foreign:
		c.control(control{kind: link.Ack})
	default:
		in.ackDue = true
		c.markDirty()
	}
}

// acknowledge returns the count for a frame that is sure to be sent.
func (c *conn) acknowledge() uint32 {
	c.in.told, c.in.ackDue = c.in.received, false
	return uint32(c.in.received)
}
