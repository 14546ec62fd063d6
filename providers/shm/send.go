//go:build linux

package shm

import (
	"math"

	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

const (
	// A Write of up to recordLen is one record. A longer one is cut into pieces, so that the peer can copy one out
	// while the next is copied in.
	recordLen = wire.MaxFrameLen
	pieceLen  = wire.SmallPayload
	// answerLen is how much of an answer's memory is asked for as its send begins.
	answerLen = 1024

	// A ring is swollen once residentLen bytes have gone through it. It gives its pages back after shrinkTicks
	// without traffic.
	residentLen = 12 << 10
	shrinkTicks = 10
)

type sender struct {
	tx      ring.Writer
	answer  cacheline.Hint // where another record like the last lone one would go, until the next arrival
	swellAt uint64         // in bytes written
	blocked bool           // Sink.Writable is owed
	lender

	quietAt  uint64
	quietFor int
}

func (c *conn) Write(batch, payload []byte) (n int, borrowed bool) {
	n = len(batch) + len(payload)
	if n > recordLen || c.rest != nil || !c.record(recordBytes, batch, payload) {
		return c.writeInPieces(batch, payload)
	}
	if len(batch) <= wire.MaxHeaderLen {
		// Prepare for another lone frame. While the two ends take turns, its first lines are left until the send
		// begins, since the peer's processor reads ahead of where it polls and would take them back.
		skip := ring.Align
		if answered := c.answer == (cacheline.Hint{}); answered {
			skip = answerLen
		}
		next := c.tx.Expect(n, skip)
		c.answer = cacheline.HintOf(next[:min(len(next), answerLen)])
	}
	return n, false
}

// record publishes a and then b as one record, if there is room.
func (c *conn) record(kind ring.Kind, a, b []byte) bool {
	shared.Released()
	if !c.tx.Write(kind, a, b) {
		return false
	}
	if c.peer.sleeper.Claim(ring.Input) {
		c.wakePeer()
	}
	if c.used = true; !c.hot {
		c.warm() // an answer is likely
	}
	if c.tx.Written() > c.swellAt {
		c.swell()
	}
	return true
}

func (c *conn) writeInPieces(batch, payload []byte) (n int, borrowed bool) {
	if c.rest == nil {
		if c.lend(batch, payload) {
			return len(batch) + len(payload), true
		}
		n = c.writePieces(batch, payload)
	}
	if n < len(batch)+len(payload) {
		c.block()
	}
	return n, false
}

func (c *conn) writePieces(a, b []byte) (n int) {
	for len(a)+len(b) > 0 {
		i := min(len(a), recordLen)
		j := min(len(b), pieceLen, recordLen-i)
		if !c.record(recordBytes, a[:i], b[:j]) {
			break
		}
		a, b, n = a[i:], b[j:], n+i+j
	}
	return n
}

func (c *conn) Flush() (gone bool) {
	if c.rest != nil {
		c.block()
	}
	return c.rest == nil
}

func (c *conn) block() {
	c.blocked = true
	c.needPoll()
}

// waiting reports whether output waits for the peer.
func (s *sender) waiting() bool { return s.rest != nil || s.blocked }

// canSend reports whether resumeSending has something to do.
func (c *conn) canSend() bool {
	switch {
	case c.owesSent && c.recalled:
		return true
	case c.lending:
		return c.loanAnswer() < answerUnit || c.peer.push.is(c.loans, offered)
	case c.assisted.into != nil:
		return !c.own.assist.is(c.loans, taken) && c.peer.closed.Load() == 0
	}
	return c.waiting() && (c.tx.Fits(recordLen) || c.tx.Corrupt())
}

func (c *conn) resumeSending() {
	if c.lending {
		c.serveLoan()
	} else if c.assisted.into != nil {
		c.finishAssisted()
	}
	if !c.lending && c.assisted.into == nil {
		if c.rest = c.rest[c.writePieces(nil, c.rest):]; len(c.rest) == 0 {
			c.rest = nil
		}
	}
	if c.tx.Corrupt() {
		c.fail(errCorrupt)
	}
	if c.owesSent && (c.recalled || c.rest == nil) {
		c.owesSent = false
		c.sink.Sent()
	}
	if c.blocked && c.rest == nil {
		c.blocked = false
		c.sink.Writable()
	}
}

func (c *conn) swell() {
	c.swellAt, c.quietFor = math.MaxUint64, 0
	shared.Populate(c.tx.Data[:])
	c.t.swollen = append(c.t.swollen, c)
	c.t.keepTicking()
}

// shrink is called at each tick, and reports whether the ring has given its pages back.
func (c *conn) shrink() bool {
	if c.ended {
		return true
	}
	if written := c.tx.Written(); written != c.quietAt {
		c.quietAt, c.quietFor = written, 0
	}
	if c.quietFor++; c.quietFor < shrinkTicks || !c.tx.Drained() {
		return false
	}
	shared.Discard(c.tx.Data[:])
	c.swellAt = c.quietAt + residentLen
	return true
}
