//go:build linux

package shm

import (
	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

const (
	// Short frames are packed privately, into a record of up to gatherLen. Written one by one, each would wait
	// for its own cache lines.
	gatherLen = 4096 - 8
	// answerLen is how much of an answer's memory is asked for as its send begins.
	answerLen = 1024
	// chunkLen lets the peer copy out one part of a long payload while the next is copied in.
	chunkLen = link.SmallPayload

	// A ring is swollen once residentLen bytes have gone through it. It gives its pages back after shrinkTicks
	// without traffic.
	residentLen = 12 << 10
	shrinkTicks = 10
)

type sender struct {
	tx       ring.Writer
	gathered link.Pack
	rest     []byte // of the one Pending payload; nothing else is sent meanwhile
	lending  bool   // rest is on loan, and not to be written in chunks
	loans    uint64
	assisted assisted       // if it is under way, rest is its payload
	refused  bool           // a Send was Full
	answer   cacheline.Hint // where another message like the last lone one would go, until the next arrival
	owes     bool           // a Touch frame

	swellAt   uint64 // in bytes written, less residentLen
	quietAt   uint64
	quietFor  int
	isSwollen bool
}

func (c *conn) Send(h *link.Header, payload []byte, more bool) link.Result {
	if c.rest != nil {
		return c.full()
	}
	if len(payload) <= link.MaxPacked && (more || c.gathered.Len > 0) {
		frame := c.gather(h.EncodedLen() + link.Padded(len(payload)))
		if frame == nil {
			return c.full()
		}
		if copy(frame[h.Encode(frame):], payload); !more {
			c.Flush()
		}
		return link.Done
	}
	if c.gathered.Len > 0 {
		c.Flush()
	}
	if len(payload) > chunkLen {
		return c.sendLong(h, payload)
	}
	if !c.write(recordFrames, h, payload) {
		return c.full()
	}
	c.expect(link.MinHeaderLen + len(payload))
	return link.Done
}

// SendBrief has a short way for a lone record that fits the lines that the peer polls.
func (c *conn) SendBrief(b link.Brief, payload []byte, more bool) link.Result {
	n := link.MinHeaderLen + len(payload)
	frame := c.tx.ReserveShort()
	if frame == nil || n > len(frame) || more || c.gathered.Len > 0 || c.rest != nil {
		return c.sendBriefInFull(b, payload, more)
	}
	b.Encode((*[link.MinHeaderLen]byte)(frame[:]), len(payload))
	copy(frame[link.MinHeaderLen:], payload)
	c.commit(recordFrames, n)
	c.expect(n)
	return link.Done
}

func (c *conn) sendBriefInFull(b link.Brief, payload []byte, more bool) link.Result {
	var frame []byte
	n, gathers := link.MinHeaderLen+len(payload), more && len(payload) <= link.MaxPacked
	switch {
	case c.rest != nil:
	case gathers:
		frame = c.gather(link.Padded(n))
	default:
		if c.gathered.Len > 0 {
			c.Flush()
		}
		frame = c.tx.Reserve(n)
	}
	if len(frame) < link.MinHeaderLen {
		return c.full()
	}
	copy(frame[link.MinHeaderLen:], payload)
	if b.Encode((*[link.MinHeaderLen]byte)(frame), len(payload)); !gathers {
		c.commit(recordFrames, n)
		c.expect(n)
	}
	return link.Done
}

// expect prepares for another lone record of n bytes. While the two ends take turns, its first lines are left
// until the send begins, since the peer's processor reads ahead of where it polls and would take them back.
func (c *conn) expect(n int) {
	skip := uint64(ring.Align)
	if answered := c.answer == (cacheline.Hint{}); answered {
		skip = answerLen
	}
	c.tx.Expect(n, skip)
	c.answer = c.tx.Upcoming(min(n, answerLen))
}

// write publishes a record of a header and the bytes after it, if there is room.
func (c *conn) write(kind ring.Kind, h *link.Header, after []byte) bool {
	headerLen := h.EncodedLen()
	body := c.tx.Reserve(headerLen + len(after))
	if body == nil {
		return false
	}
	copy(body[headerLen:], after)
	h.Encode(body)
	c.commit(kind, len(body))
	return true
}

func (c *conn) commit(kind ring.Kind, n int) {
	shared.Released()
	c.tx.Commit(kind, n)
	c.published(ring.Input)
	if c.used = true; !c.hot {
		c.warm() // an answer is likely
	}
	if !c.isSwollen && c.tx.Written()-c.swellAt > residentLen {
		c.swell()
	}
}

func (c *conn) Pack() *link.Pack { return &c.gathered }

// gather returns the next n bytes of the record that is being packed, or nil if the ring has no room for it.
func (c *conn) gather(n int) []byte {
	if !c.gathered.Fits(n) {
		if c.Flush(); !c.tx.Fits(gatherLen) {
			return nil
		}
		if c.gathered.Buf == nil {
			c.gathered.Buf = make([]byte, gatherLen)
		}
	}
	c.gathered.Len += n
	return c.gathered.Buf[c.gathered.Len-n : c.gathered.Len]
}

func (c *conn) Flush() bool {
	if n := c.gathered.Len; n > 0 {
		if body := c.tx.Reserve(n); body != nil {
			copy(body, c.gathered.Buf)
			c.commit(recordFrames, n)
		} else {
			c.full() // the room was there, so the ring is corrupt
		}
		c.gathered.Len = 0
	}
	if c.rest != nil {
		c.refused = true
	}
	return c.rest == nil
}

func (c *conn) full() link.Result {
	c.refused = true
	c.needPoll()
	return link.Full
}

func (c *conn) sendLong(h *link.Header, payload []byte) link.Result {
	if c.peerBorrows() {
		if from := c.locate(payload); from.handle != 0 || len(payload) >= minLoan {
			return c.lend(h, payload, from)
		}
	}
	if !c.write(recordStart, h, payload[:chunkLen]) {
		return c.full()
	}
	c.rest = payload[chunkLen:]
	if c.writeChunks(); c.rest == nil {
		return link.Done
	}
	c.needPoll()
	return link.Pending
}

func (c *conn) writeChunks() {
	for len(c.rest) > 0 {
		body := c.tx.Reserve(min(len(c.rest), chunkLen))
		if body == nil {
			return
		}
		c.rest = c.rest[copy(body, c.rest):]
		c.commit(recordChunk, len(body))
	}
	c.rest = nil
}

// waiting reports whether output waits for the peer.
func (s *sender) waiting() bool { return s.rest != nil || s.refused || s.owes }

// canSend reports whether resumeSending would do anything.
func (c *conn) canSend() bool {
	if c.lending {
		return c.loanAnswered()
	}
	if c.assisted.into != nil {
		return !c.targetCopying()
	}
	return c.waiting() && (c.tx.Fits(link.MaxHeaderLen+chunkLen) || c.tx.Corrupt())
}

func (c *conn) resumeSending() (worked bool) {
	if !c.canSend() {
		return false
	}
	if c.tx.Corrupt() {
		c.fail(link.Violation("%w", ring.ErrCorrupt))
		return true
	}
	if c.lending {
		if c.serveLoan(); c.lending {
			return true
		}
	}
	if c.assisted.into != nil {
		if c.finishAssisted(); c.assisted.into != nil {
			return true
		}
	}
	if c.rest != nil {
		if c.writeChunks(); c.rest != nil {
			return true
		}
		c.sink.Sent()
	}
	if c.owes {
		c.touch()
	}
	if c.refused {
		c.refused = false
		c.sink.Writable()
	}
	return true
}

func (c *conn) swell() {
	c.isSwollen, c.quietFor = true, 0
	shared.Populate(c.own.out.Data[:])
	c.t.swollen = append(c.t.swollen, c)
	c.t.keepTicking()
}

// shrink is called at each tick, and reports whether the ring has given its pages back.
func (c *conn) shrink() bool {
	if written := c.tx.Written(); written != c.quietAt {
		c.quietAt, c.quietFor = written, 0
	}
	if c.quietFor++; c.quietFor < shrinkTicks || c.gathered.Len > 0 || !c.tx.Drained() {
		return false
	}
	shared.Discard(c.own.out.Data[:])
	c.isSwollen, c.swellAt, c.gathered.Buf = false, c.quietAt, nil
	return true
}
