package engine

import (
	"math"
	"time"

	"github.com/go-ofi/gofabric/internal/engine/flow"
	"github.com/go-ofi/gofabric/internal/wire"
)

// This file runs package flow for the receiver.

const (
	// fastestPath, in bytes a second, bounds the credit that a long round trip is given.
	fastestPath = 4e9
	// fullQueueTick is how often a session that waits for the RxCQ to be read looks at it.
	fullQueueTick = 5 * time.Millisecond
	// fullCreditWarning is how long a peer is without credit before that is logged.
	fullCreditWarning = time.Second
)

func (c *conn) grantSoon() {
	c.grantDue = true
	c.Wake()
}

// charge takes messages that have come out of the window, which covers them.
func (c *conn) charge(a flow.Amount) {
	c.used = true
	if c.window.Spend(a); c.window.Low() {
		c.grantSoon()
	}
}

// chargeOne is charge on the peer's word.
func (c *conn) chargeOne(size int) bool {
	if left := c.window.Left(); left.Messages == 0 || left.Bytes < size {
		return c.Fail(wire.Violation("it sent a message of %d bytes without credit", size))
	}
	c.charge(flow.Amount{Messages: 1, Bytes: size})
	return true
}

func (c *conn) chargeNotice() bool {
	allowed, low := c.window.SpendNotice()
	if low {
		c.grantSoon()
	}
	return allowed || c.Fail(wire.Violation("it sent remote data without credit"))
}

// grant tops up the peer's credit, if that is worth a frame.
func (c *conn) grant() {
	e, box := c.ep, c.ep.inbox
	queueFull := e.Rx.CQ.Full() && e.Rx.CQ.Len() >= e.PeerEnvelopes
	if e.GrowsCredit && c.window.Turned(c.arriving()) {
		c.window.Grow(int(min(max(c.Path().RTT, c.RoundTrip()).Seconds()*fastestPath, math.MaxInt32)))
	}
	limits, answer, tell := c.window.Grant(!queueFull)
	if c.grantDue = false; tell {
		h := wire.Header{Kind: wire.Credit, Tag: limits.Messages, Size: limits.Bytes, Data: limits.Notices}
		if answer {
			h.Flags = wire.Answer
		}
		c.Append(&h, nil)
	}
	if !c.window.HasNotice() && !c.retrying { // the queue's readers do not know of this session
		c.retrying = true
		e.domain.fullQueues.Add(c)
	}
	if was := c.starved; c.window.Starved() != was {
		if c.setStarved(!was); was {
			box.easeStarved() // there may be enough for the next too
		}
	}
	if c.window.Left().Messages > 0 {
		c.fullSince = time.Time{}
	} else if c.fullSince.IsZero() {
		if c.fullSince = time.Now(); !c.fullTimed {
			c.fullTimed = true
			e.domain.fullCredit.Add(c)
		}
	}
}

// arriving returns the credit that is held by messages which are not whole.
func (c *conn) arriving() (bytes int) {
	for _, x := range c.transfers {
		if x.message != nil {
			bytes += x.message.amount().Bytes
		}
	}
	return bytes
}

func (c *conn) setStarved(starved bool) {
	if box := c.ep.inbox; starved && !c.starved {
		box.starved.Push(&c.starvedNode, c)
	} else if c.starved && !starved {
		box.starved.Remove(&c.starvedNode)
	}
	c.starved = starved
}

// easeStarved offers memory that has come free to the session that has waited longest for some.
func (b *inbox) easeStarved() {
	if c := b.starved.First(); c != nil {
		c.grantSoon()
	}
}

func (c *conn) retryNotices() {
	c.retrying = false
	c.grantSoon()
}

// warnOfFullCredit logs, once for a session, what otherwise looks like a hang.
func (c *conn) warnOfFullCredit() {
	p := c.peer
	switch oldest := p.messages.First(); {
	case c.fullSince.IsZero() || c.HasEnded() || oldest == nil:
		c.fullTimed, c.fullSince = false, time.Time{}
	case time.Since(c.fullSince) < fullCreditWarning:
		c.ep.domain.fullCredit.Add(c)
	default:
		c.ep.domain.logger.Warn("a peer is out of credit, and can send no message until its unexpected ones are received",
			"peer", p.Name(), "unexpected", p.unexpected.Messages, "oldest_tag", oldest.tag, "tagged", oldest.flags&wire.Tagged != 0)
	}
}
