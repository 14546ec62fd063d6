package engine

import (
	"slices"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/wire"
)

// This file is what a sender learns from its peer.

// takeAck takes the peer's count of the frames that it has received.
func (c *conn) takeAck(count uint32) bool {
	if !c.Acknowledge(count) {
		return false
	}
	for c.awaiting.Len() > 0 && c.awaiting.First().number <= c.Acked() {
		c.awaiting.First().finish(nil)
	}
	if c.Blocked() || c.Leaving() || c.lanes[background].Len() > 0 {
		c.wakeIfWaiting()
	}
	return true
}

// onClearToSend sends the payload of a rendezvous, unless that has been canceled meanwhile.
func (c *conn) onClearToSend(h *wire.Header) bool {
	t := c.byID[h.ID]
	if t == nil {
		return true
	}
	if t.stage != &c.requesting || h.Size > uint64(t.size) {
		return c.Fail(wire.Violation("it cleared what was not requested"))
	}
	t.frame, t.matches, t.from, t.offset, t.unsent = wire.Payload, h.Tag, t.memory, 0, int(h.Size)
	if t.paced = h.Flags&wire.Paced != 0 && h.Size > 0; t.isStaged() {
		c.reply(t, background)
	} else {
		c.reply(t, replies)
	}
	return true
}

func (c *conn) reply(t *transmit, l lane) {
	t.moveTo(&c.lanes[l])
	c.Wake()
	c.Watch()
}

func (c *conn) onResponse(h *wire.Header, payload []byte) bool {
	t := c.byID[h.ID]
	switch {
	case t == nil || t.stage != &c.reading || h.Size != uint64(t.size) || c.responseTo(t) != nil || c.pacesResponse(t) && len(payload) > 0:
		return c.Fail(wire.Violation("it responded with %d bytes to no such read", h.Size))
	case t.err != nil: // a tombstone
		t.finish(nil)
	case len(payload) == t.size:
		t.memory.fill(payload)
		t.finish(nil)
	case c.mayBeginTransfer():
		x := c.beginTransfer(t.size)
		x.read, x.into = t, t.memory
		if t.loans++; c.pacesResponse(t) {
			c.paceResponse(x)
		}
	}
	c.wakeIfWaiting()
	return !c.Broken()
}

// responseTo returns the transfer that is filling a read's memory, or nil.
func (c *conn) responseTo(t *transmit) *transfer {
	if i := slices.IndexFunc(c.transfers, func(x *transfer) bool { return x.read == t }); i >= 0 {
		return c.transfers[i]
	}
	return nil
}

// onRefused takes the peer's Abort of an operation of this end's.
func (c *conn) onRefused(id uint64, why wire.Reason) bool {
	t := c.byID[id]
	if first := c.awaiting.First(); t == nil && first != nil && first.id == id {
		t = first // the frame has acknowledged all before it
	}
	switch {
	case id > c.LastSent() || t != nil && t.kind.Sends() != (why == wire.Unmatched || why == wire.DeviceFailed && t.frame == wire.Payload) || why == wire.Unmatched && t != nil && t.frame == wire.Message:
		return c.Fail(wire.Violation("it aborted an operation that it cannot"))
	case why == wire.Unmatched:
		c.requestAgain(t)
	case t != nil:
		if t.owed && t.err == nil {
			c.peer.denied(t.flags, why.Denial())
		}
		if x := c.responseTo(t); x != nil {
			c.endTransfer(x)
		}
		if t.loans > 0 {
			c.Confirm(c.LastSent()) // the chunks that it has discarded are in the log
		}
		t.finish(why.Denial())
	case why != wire.Canceled && why != wire.DeviceFailed && !c.wasCanceled(id):
		c.peer.deniedLate(why.Denial())
	}
	c.wakeIfWaiting()
	return true
}

// requestAgain has a rendezvous, or nil, wait for another match.
func (c *conn) requestAgain(t *transmit) {
	switch {
	case t == nil:
	case t.err != nil: // it has been canceled, and has no payload to send again
		c.sendAbort(t, wire.Canceled)
		t.finish(nil)
	case c.PeerIsClosing():
		c.peer.failTogether(session.ErrPeerClosed, func() { t.finish(session.ErrPeerClosed) })
	default:
		if t.transfer, t.paced = 0, false; c.sole == t {
			c.sole = nil
		}
		if t.stream != nil {
			t.stream.Stop()
		}
		t.moveTo(&c.requesting)
		c.Wake()
	}
}

// denied notes an access that has failed at its target. If its success would have gone unreported, a program
// relies on its next fence.
func (p *peer) denied(flags driver.Flags, err error) {
	if flags&driver.NoCompletion != 0 && p.unfenced == nil {
		p.unfenced = err
	}
}

// deniedLate reports one that has completed already. While the queue is full, one entry stands for all.
func (p *peer) deniedLate(err error) {
	p.denied(driver.NoCompletion, err)
	queue := p.ep.Tx.CQ
	if queue.Full() && queue.Taken() < p.lateDenial {
		return
	}
	entry := p.ep.Tx.Report(nil, 0, p.ep.wrap("write", p, err))
	entry.Flags, entry.Source, p.lateDenial = cq.Write, p.Source(), p.ep.newestEntry()
}
