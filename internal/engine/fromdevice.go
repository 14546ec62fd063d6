package engine

import (
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/staging"
	"github.com/go-ofi/gofabric/internal/wire"
)

// This file is the sender of a payload that is read from a device, or paced by one.

// maxStaged bounds the lane of those.
const maxStaged = 32

// isStaged reports whether t's next frame starts such a payload.
func (t *transmit) isStaged() bool {
	return (t.extents != nil || t.paced) && t.unsent > 0 && t.frame != wire.RequestToSend
}

// passable reports whether others may go on while t waits for a device. A write keeps them behind it.
func (c *conn) passable(t *transmit) bool {
	return !c.Limits().Serial && (t.frame != wire.Write || t.flags&driver.Background != 0)
}

// beginStaged follows the first frame of such a payload.
func (c *conn) beginStaged(t *transmit) {
	if t.limit = 0; c.passable(t) {
		t.moveTo(&c.lanes[staged])
	}
	if t.extents == nil {
		return
	}
	t.loans++
	if t.stream = staging.Read(c.ep.copies(c.peer, t.extents, t.unsent, t.copied)); !t.paced {
		t.stream.Allow(t.unsent)
	}
}

// sendable returns how much of t's payload can go now.
func (t *transmit) sendable() int {
	n := t.unsent
	if t.paced {
		n = min(n, t.limit-t.offset)
	}
	if t.stream != nil {
		t.from = cursor{piece: t.stream.Ahead()}
		n = min(n, len(t.from.piece))
	}
	return n
}

// copied follows the progress of t's own stream.
func (t *transmit) copied(s *staging.Stream) {
	c := t.conn
	switch err := s.Err(); {
	case err == nil:
	case t.frame == wire.Response:
		c.abort(t.id, wire.DeviceFailed)
		t.finish(err)
	case t.kind == driver.OpRead:
		t.finish(err)
	default:
		c.sendAbort(t, wire.DeviceFailed)
		c.peer.denied(t.flags, err)
		t.finish(err)
		c.Recall(func(lender session.Lender) bool { return transmitOf(lender) == t })
	}
	if c.Wake(); s.Ended() {
		t.Returned(nil)
	}
}

// settleStream is for a transmit that is over, or has failed.
func (t *transmit) settleStream() {
	if t.kind == driver.OpRead && t.err == nil {
		t.stream.Allow(t.size)
	} else {
		t.stream.Stop()
	}
}

// stagedLoan is the lender of a staging chunk.
type stagedLoan struct {
	transmit *transmit
	chunk    *staging.Chunk
}

func (l stagedLoan) Returned(err error) {
	l.chunk.Return()
	l.transmit.Returned(err)
}

// transmitOf returns the one that waits for a loan, or nil.
func transmitOf(lender session.Lender) *transmit {
	if l, ok := lender.(stagedLoan); ok {
		return l.transmit
	}
	t, _ := lender.(*transmit)
	return t
}

// onProceed does nothing for a transfer that has been given up.
func (c *conn) onProceed(h *wire.Header) bool {
	t := c.lanes[foreground].First()
	for other := range c.lanes[staged].All() {
		if other.transfer == h.ID {
			t = other
		}
	}
	switch {
	case t == nil || t.transfer != h.ID || t.transfer == 0:
	case !t.paced || h.Size < uint64(t.limit) || h.Size > uint64(t.offset+t.unsent) || h.Flags&wire.Answer != 0 && t.unsent > 0:
		return c.Fail(wire.Violation("it lets a transfer proceed to offset %d, which makes no sense", h.Size))
	case h.Flags&wire.Answer != 0:
		c.count(t.kind, t.size)
		t.finish(nil)
	default:
		if t.limit = int(h.Size); t.stream != nil {
			t.stream.Allow(t.limit)
		}
	}
	c.Wake()
	return true
}
