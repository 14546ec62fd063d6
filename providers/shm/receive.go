//go:build linux

package shm

import (
	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/internal/iovec"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

const (
	// recordsPerPoll gives the other links, and the caller, their turn.
	recordsPerPoll = 64
	// fetchLen is how much of a record is asked for at once, before the processor would guess.
	fetchLen = 1024
)

var errCorrupt = wire.Violation("the shared ring is corrupt")

// receive takes records, of which one is ready.
func (c *conn) receive() {
	t, left := c.t, recordsPerPoll
	if t.polls-c.lastPoll > 1 {
		left = 1 // a record after a pause is likely to be alone, and a look for the next would cost it a cache miss
	}
	c.used, c.lastPoll = true, t.polls
	t.loop.NextWrite, c.answer = c.answer, cacheline.Hint{} // the next transmit is likely to answer this
	for {
		kind, body := c.rx.Next()
		shared.Acquired()
		if len(body) > ring.ShortLen {
			cacheline.Fetch(body[ring.ShortLen:min(len(body), fetchLen)])
		}
		if kind != recordBytes {
			c.obey(kind, body)
			left = 1
		} else if !c.sink.Deliver(body) {
			c.end()
			return
		}
		if c.rx.Due() {
			c.releaseRecords()
		}
		if left--; left == 0 || !c.rx.Ready() {
			return
		}
	}
}

// obey acts on a record that is for the link itself.
func (c *conn) obey(kind ring.Kind, body []byte) {
	switch n := len(body); {
	case kind == ring.Filler:
	case kind == recordLoan && n >= loanLen:
		if n > loanLen && !c.sink.Deliver(body[:n-loanLen]) {
			c.end()
		} else {
			c.startBorrowing(parseLoan(body[n-loanLen:]))
		}
	case kind == recordExtents && n%16 == 0 && n/16 <= iovec.Most:
		c.extents = c.extents[:0]
		for i := range n / 16 {
			c.extents = append(c.extents, cma.Extent{Addr: wordAt(body, 2*i), Len: wordAt(body, 2*i+1)})
		}
	case kind == recordAsk && n == regionIDLen:
		c.answerAsk(parseRegionID(body))
	case kind == recordInvitation && n == invitationLen:
		c.assist(parseRegionID(body), wordAt(body, 2), parseLoan(body[n-loanLen:]))
	default:
		c.fail(errCorrupt)
	}
}

func (c *conn) releaseRecords() {
	if c.rx.Release() {
		c.published(ring.Room)
	}
}

// canReceive reports whether receive, or during a loan borrow, has something to do.
func (c *conn) canReceive() bool {
	if c.borrowing() {
		return !c.lenderPushing() || c.window != nil && c.lenderHalted
	}
	return c.rx.Ready()
}
