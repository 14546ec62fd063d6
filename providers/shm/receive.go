//go:build linux

package shm

import (
	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// recordsPerPoll gives the other links, and the caller, their turn.
const recordsPerPoll = 64

type receiver struct {
	header   link.Header
	due      int // bytes of the placed frame that are still to come
	lastPoll uint
	borrower
}

// canReceive reports whether receive would do anything.
func (c *conn) canReceive() bool {
	if c.borrowing {
		return c.window == nil || !c.lenderPushing()
	}
	return c.rx.Ready()
}

// receiveLone is the short way of poll, for a link that has no chores, and a record.
func (c *conn) receiveLone() (worked bool) {
	if c.ended {
		return false
	}
	t := c.t
	c.used = true
	t.loop.NextWrite, c.answer = c.answer, cacheline.Hint{} // the next transmit is likely to answer this
	if c.due > 0 || t.polls-c.lastPoll <= 1 {
		return c.receive()
	}
	// A record after a pause is likely to be alone, and a look for the next would cost it a cache miss.
	c.lastPoll = t.polls
	var err error
	kind, body := recordFrames, c.rx.NextShort(recordFrames)
	if body == nil {
		kind, body, err = c.rx.Next()
	}
	shared.Acquired()
	if kind == recordFrames && len(body) >= link.MinHeaderLen {
		brief, size, ok := link.DecodeBrief((*[link.MinHeaderLen]byte)(body))
		if ok && link.MinHeaderLen+size == uint64(len(body)) && c.sink.DeliverBrief(brief, body[link.MinHeaderLen:]) {
			if c.rx.Due() {
				c.releaseRecords()
			}
			return true
		}
	}
	c.take(kind, body, err)
	return true
}

func (c *conn) receive() (worked bool) {
	if c.borrowing {
		return c.borrow()
	}
	c.lastPoll = c.t.polls
	for range recordsPerPoll {
		kind, body, err := c.rx.Next()
		worked = worked || kind != 0
		if !c.take(kind, body, err) {
			break
		}
	}
	return worked
}

// take deals with what the ring's Next has returned, and reports whether to go on.
func (c *conn) take(kind ring.Kind, body []byte, err error) (more bool) {
	if kind == 0 {
		if err != nil {
			c.fail(link.Violation("%w", err))
		}
		return false
	}
	shared.Acquired()
	if kind == recordFrames && c.due == 0 {
		err = c.deliver(body)
	} else {
		err = c.takeRecord(kind, body)
	}
	if c.rx.Due() {
		c.releaseRecords()
	}
	if err != nil {
		c.fail(err)
	}
	return err == nil && !c.ended && kind != recordLoan && kind != recordInvitation
}

func (c *conn) releaseRecords() {
	if c.rx.Release() {
		c.published(ring.Room)
	}
}

var errRecord = link.Violation("a record in the shared ring is malformed")

func (c *conn) deliver(frames []byte) (err error) {
	for {
		length := c.sink.DeliverPacked(frames)
		if length == 0 {
			if length, err = c.deliverFirst(frames); err != nil {
				return err
			}
		}
		if length >= len(frames) {
			return nil
		}
		frames = frames[length:]
	}
}

// deliverFirst presents a frame of any kind, and returns how much of frames is dealt with.
func (c *conn) deliverFirst(frames []byte) (length int, err error) {
	h := &c.header
	n, err := h.Decode(frames)
	if err != nil {
		return 0, err
	}
	if n == 0 || h.Len > len(frames)-n {
		return 0, errRecord
	}
	length = n + link.Padded(h.Len)
	if !c.sink.Deliver(h, frames[n:n+h.Len]) {
		c.ended = true
		return len(frames), nil
	}
	return length, nil
}

func (c *conn) takeRecord(kind ring.Kind, body []byte) error {
	switch {
	case kind == recordChunk && len(body) <= c.due:
		c.fill(body)
		return nil
	case c.due > 0:
		return errRecord
	case kind == recordAsk && len(body) == regionIDLen:
		c.shareRegion(parseRegionID(body))
		return nil
	case kind == recordInvitation && len(body) == invitationLen:
		return c.assist(parseInvitation(body))
	case kind != recordStart && kind != recordLoan:
		return errRecord
	}
	h := &c.header
	n, err := h.Decode(body)
	if err != nil {
		return err
	}
	body = body[n:]
	if n == 0 || h.Len == 0 || h.Len > maxPayload || kind == recordStart && len(body) > h.Len || kind == recordLoan && len(body) != sourceLen {
		return errRecord
	}
	c.due = h.Len
	switch {
	case !c.sink.Place(h):
		c.ended = true
	case kind == recordStart:
		c.fill(body)
	default:
		c.startBorrowing(parseSource(body))
	}
	return nil
}

func (c *conn) fill(chunk []byte) {
	c.due -= len(chunk)
	for len(chunk) > 0 {
		n := copy(c.sink.Window(), chunk)
		c.sink.Placed(n)
		chunk = chunk[n:]
	}
}
