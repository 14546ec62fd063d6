//go:build linux

package shm

import (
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

func (c *conn) receive() (worked bool) {
	if c.borrowing {
		return c.borrow()
	}
	// A record after a pause is likely to be alone, and a look for the next would cost it a cache miss.
	limit := 1
	if c.t.polls-c.lastPoll <= 1 || c.chores {
		limit = recordsPerPoll
	}
	c.lastPoll = c.t.polls
	for range limit {
		kind, body, err := c.rx.Next()
		if kind == 0 {
			if err != nil {
				c.fail(link.Violation("%w", err))
			}
			break
		}
		shared.Acquired()
		worked = true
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
		if err != nil || c.ended || kind == recordLoan || kind == recordInvitation {
			break
		}
	}
	return worked
}

func (c *conn) releaseRecords() {
	if c.rx.Release() {
		c.published(ring.Room)
	}
}

var errRecord = link.Violation("a record in the shared ring is malformed")

func (c *conn) deliver(frames []byte) (err error) {
	for len(frames) >= link.MinHeaderLen {
		brief, size, ok := link.DecodeBrief((*[link.MinHeaderLen]byte)(frames))
		length := link.MinHeaderLen + padded(int(size))
		if rest := frames[link.MinHeaderLen:]; !ok || size > uint64(len(rest)) || !c.sink.DeliverBrief(brief, rest[:size]) {
			if length, err = c.deliverFirst(frames); err != nil {
				return err
			}
		}
		if length >= len(frames) {
			return nil
		}
		frames = frames[length:]
	}
	return errRecord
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
	length = n + padded(h.Len)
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
