package engine

import (
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/link"
)

// This file is what a sender learns from its link and its peer.

// Sent implements link.Sink.
func (c *conn) Sent() {
	c.life.heard = true
	c.out.lent.Pop().release(nil)
	c.nudge()
}

// Writable implements link.Sink.
func (c *conn) Writable() {
	c.life.heard = c.life.heard || c.out.full // only a peer that reads makes room
	c.out.full = false
	c.markDirty()
}

// nudge asks for service if a completion may have unblocked a fence, a read or a goodbye.
func (c *conn) nudge() {
	if c.needsNudge() {
		c.markDirty()
	}
}

func (c *conn) needsNudge() bool { return c.peer.queue.Len() > 0 || c.ep.closing || c.gotBye }

// waitsForAck reports whether an acknowledgement could do more than raise the count.
func (c *conn) waitsForAck() bool { return c.out.awaiting.Len() > 0 || c.needsNudge() }

// onAck takes a Go peer's count of the operations that it has received.
func (c *conn) onAck(count uint32) bool {
	out := &c.out
	newly := uint64(count - uint32(out.acked))
	if newly > out.sent-out.acked {
		return c.fail(link.Violation("it acknowledged more than was sent"))
	}
	out.acked += newly
	for t := out.awaiting.First(); t != nil && t.number <= out.acked; t = out.awaiting.First() {
		out.awaiting.Pop().finish(nil)
	}
	c.nudge()
	return true
}

// onForeignAck completes the oldest operation that asked a C peer for one.
func (c *conn) onForeignAck() bool {
	t := c.out.awaiting.Pop()
	if t == nil {
		return c.fail(link.Violation("it sent an acknowledgement that nothing waits for"))
	}
	c.out.acked = t.number
	t.finish(nil)
	c.nudge()
	return true
}

func (c *conn) onDeny(h *link.Header) bool {
	out := &c.out
	if !c.onAck(h.ID-1) || out.acked == out.sent {
		return c.fail(link.Violation("it denied an access that was not made"))
	}
	out.acked++
	err := denial(h.Tag).err()
	if t := out.awaiting.First(); t != nil && t.number == out.acked {
		out.awaiting.Pop().finish(err)
		return true
	}
	entry := c.ep.Tx.Report(nil, 0, c.ep.wrap("write", c.peer, err)) // it has completed already
	entry.Flags, entry.Source = cq.Write, c.peer.source()
	return true
}

func (c *conn) onGrant(h *link.Header) bool {
	t := c.out.offers[h.ID]
	if t == nil || h.Size > uint64(t.size) {
		return c.fail(link.Violation("it granted what was not offered"))
	}
	delete(c.out.offers, h.ID)
	t.frame, t.started, t.unsent = link.Payload, false, int(h.Size)
	c.reply(t)
	return true
}

func (c *conn) onRevoked(h *link.Header) bool {
	t := c.out.offers[h.ID]
	if t == nil && c.gotClosing {
		return true // that has failed it already
	}
	if t == nil || t.revoked == nil {
		return c.fail(link.Violation("it gave back an offer that was not revoked"))
	}
	delete(c.out.offers, h.ID)
	t.finish(t.revoked)
	c.nudge()
	return true
}

func (c *conn) beginResponse(h *link.Header) bool {
	t := c.out.reading.First()
	if t == nil {
		return c.fail(link.Violation("it responded to no read"))
	}
	size := uint64(t.size)
	if h.Tag != 0 {
		size, c.in.denied = 0, denial(min(h.Tag, uint64(deniedOther)))
	}
	if h.Size != size {
		return c.fail(link.Violation("it responded with %d bytes to a read of %d", h.Size, size))
	}
	c.in.into = t.into
	return true
}

func (c *conn) finishResponse() {
	c.out.reading.Pop().finish(c.in.denied.err())
	c.nudge()
}
