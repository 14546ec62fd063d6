package engine

import (
	"math"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/flow"
	"github.com/go-ofi/gofabric/internal/engine/match"
	"github.com/go-ofi/gofabric/internal/wire"
)

// Deliver implements link.Sink. It is the one way in.
func (c *conn) Deliver(run []byte) bool {
	if c.Hear(len(run)); c.hiding {
		c.unhide()
	}
	for len(run) > 0 && !c.Broken() {
		switch {
		case c.due > 0:
			run = c.fillChunk(run)
		case c.Carrying():
			var frame []byte
			if frame, run = c.Join(run); frame != nil {
				c.takeFrame(frame)
			}
		default:
			if run = c.takeShortFrames(run); len(run) > 0 {
				run = c.takeFrame(run)
			}
		}
	}
	return !c.Broken()
}

// takeShortFrames is the fast path: it takes messages for as long as each is for the oldest receive, and keeps the
// accounts once for them all. It returns the rest of the run. Between cores each call is a few percent of a
// message's time, so it makes none that it can help.
func (c *conn) takeShortFrames(run []byte) []byte {
	if len(run) < wire.ShortLen {
		return run
	}
	e, like := c.ep, wire.ReadShort((*[wire.ShortLen]byte)(run))
	receives := &e.inbox.sides[like.Flags()].receives
	next := receives.First()
	if next == nil || !like.Valid() {
		return run
	}
	var last *match.Entry[receive]
	at, count, credit, source, kind := 0, 0, c.window.Left(), c.peer.Source(), next.Item.kind.EntryFlags()
	for next != nil && len(run)-at >= wire.ShortLen && count < credit.Messages {
		frame, r := wire.ReadShort((*[wire.ShortLen]byte)(run[at:])), next.Item
		size := frame.Len()
		end := at + wire.ShortLen + size
		if !frame.IsLike(like) || end > len(run) || end-(count+1)*wire.ShortLen > credit.Bytes ||
			r.unusual || size > len(r.buf) || !r.Accepts(frame.Tag, c.peer.key) {
			break
		}
		var entry *cq.Entry
		if r.call == nil && r.flags&driver.NoCompletion == 0 && e.Rx.Counter == nil {
			entry = e.Rx.CQ.TryAdd()
		}
		if entry == nil {
			entry = e.Rx.Complete(r.call, r.flags, nil)
		}
		buf := r.buf[:size]
		if entry != nil {
			entry.Flags, entry.Len, entry.Tag = kind, size, frame.Tag
			entry.Token, entry.Source, entry.Buf = r.Token, source, buf
		}
		if r.Indexed() {
			receives.Unindex(next)
		}
		if r.from != nil {
			r.undirect()
		}
		r.reset()
		like, last, next, at, count = frame, next, next.Next(), end, count+1
		copy(buf, run[end-size:end])
	}
	if count == 0 {
		return run
	}
	taken := flow.Amount{Messages: count, Bytes: at - count*wire.ShortLen}
	receives.RetireFront(count, last)
	e.inbox.leave(count)
	c.charge(taken)
	e.countArrivals(taken)
	if c.Received(count); like.Ack() != uint32(c.Acked()) {
		c.takeAck(like.Ack())
	}
	return run[at:]
}

// takeFrame takes any frame, or keeps the start of one, and returns the rest of the run.
func (c *conn) takeFrame(run []byte) []byte {
	h := &c.ep.domain.header
	payload, n, err := h.Decode(run)
	switch {
	case err != nil:
		c.Fail(err)
	case n == 0:
		c.Carry(run)
	case h.Ack != uint32(c.Acked()) && !c.takeAck(h.Ack):
	case h.Kind == wire.Chunk:
		c.beginChunk(h) // it counts when its bytes are in
		return run[n:]
	case c.dispatch(h, payload):
		c.ReceivedFrame(h.Kind, h.Flags&wire.WantAck != 0 && (h.Kind > wire.Chunk || h.Size == uint64(h.Len)))
		return run[n:]
	}
	return nil
}

func (c *conn) dispatch(h *wire.Header, payload []byte) bool {
	if h.Kind < wire.Chunk && (h.Size > math.MaxInt || h.Len != 0 && h.Size != uint64(h.Len)) || !c.Speaking() && h.Kind != wire.Credit && c.Arriving() == 1 {
		return c.Fail(wire.Violation("a frame of kind %d and %d bytes is malformed or too early", h.Kind, h.Size))
	}
	switch h.Kind {
	case wire.Message:
		return c.onMessage(h, payload)
	case wire.RequestToSend:
		return c.onRequestToSend(h)
	case wire.Payload:
		return c.onPayload(h, payload)
	case wire.List:
		return c.onList(payload)
	case wire.Write:
		return c.onWrite(h, payload)
	case wire.Read:
		return c.onRead(h)
	case wire.Atomic:
		return c.onAtomic(h, payload)
	case wire.Response:
		return c.onResponse(h, payload)
	case wire.ClearToSend:
		return c.onClearToSend(h)
	case wire.Proceed:
		return c.onProceed(h)
	case wire.Abort:
		if h.Flags&wire.Yours != 0 {
			return c.onRefused(h.ID, wire.Reason(h.Tag))
		}
		c.onCanceled(h.ID, wire.Reason(h.Tag))
	case wire.Credit:
		c.credit.Raise(flow.Limits{Messages: h.Tag, Bytes: h.Size, Notices: h.Data}, h.Flags&wire.Answer != 0)
		c.Wake()
	case wire.AskCredit:
		c.window.Ask(h.Size)
		c.grantSoon()
	case wire.Touch:
		if r := c.ep.domain.regions[h.Tag]; r != nil {
			r.written.Notify()
		}
	case wire.Closing, wire.Bye:
		c.Farewell(h.Kind)
	case wire.Ack:
	default:
		return c.Fail(wire.Violation("a frame is of unknown kind %d", h.Kind))
	}
	return true
}

// abort ends an operation of the peer's. It is sent before any acknowledgement that covers the operation.
func (c *conn) abort(id uint64, why wire.Reason) {
	c.Append(&wire.Header{Kind: wire.Abort, Flags: wire.Yours, ID: id, Tag: uint64(why)}, nil)
}
