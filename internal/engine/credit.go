package engine

import (
	"math"

	"github.com/go-ofi/gofabric/internal/link"
)

// Flow control. A receiver grants credit only for memory that it is willing to hold, so whatever arrives can
// be kept and a link never has to stop reading.
//
// It grants ahead of need, from half of the endpoint's cap, so that the other half is there for messages that
// really wait. A sender that lacks bytes asks, and only if the answer is still too little does it fall back to
// an offer. So a send within the allowance never depends on a receive, however lazily credit has returned.

const (
	// envelopeCost is about the memory of a kept message without its payload.
	envelopeCost = 256
	// Every peer may have this much whatever the cap, and an idle one is granted no more.
	floorEnvelopes = 64
	floorBytes     = 16 << 10
)

// amount is a number of messages and of their bytes.
type amount struct{ envelopes, bytes int }

func (a amount) cost() int { return a.envelopes*envelopeCost + a.bytes }

func (a *amount) add(b amount) {
	a.envelopes += b.envelopes
	a.bytes += b.bytes
}

// credit is what this end may send.
type credit struct {
	amount
	notices int // writes with remote data
	// An Ask covers the transmits posted before it, by their serial.
	askedUpTo, answeredUpTo uint64
}

func (c *conn) hasCredit(size int) bool {
	return c.out.credit.envelopes > 0 && c.out.credit.bytes >= size || c.foreign
}

func (c *conn) spendCredit(size int) {
	c.out.credit.envelopes--
	c.out.credit.bytes -= size
}

func (c *conn) ask() {
	if credit := &c.out.credit; credit.askedUpTo == credit.answeredUpTo {
		credit.askedUpTo = c.ep.serial
		c.queueControl(control{kind: link.Ask, size: uint64(c.peer.pendingBytes)})
	}
}

func (c *conn) onCredit(h *link.Header) bool {
	credit := &c.out.credit
	credit.bytes = addCapped(credit.bytes, h.Size)
	credit.envelopes = addCapped(credit.envelopes, h.Tag)
	credit.notices = addCapped(credit.notices, h.Data)
	if h.Flags&link.Answer != 0 {
		credit.answeredUpTo = credit.askedUpTo
	}
	c.window.heardCredit = true
	c.markDirty()
	return true
}

func addCapped(have int, more uint64) int { return have + int(min(more, uint64(math.MaxInt-have))) }

// window is what the peer may send.
type window struct {
	granted, low        amount // more is due at low
	notices, lowNotices int
	due                 bool
	asked               bool
	wanted              int
	used                bool // the peer has sent something, so it gets more than the floor
	heardCredit         bool
	sentCredit          bool
}

func (c *conn) grantSoon() {
	c.window.due = !c.foreign
	c.markDirty()
}

// charge takes an arriving message out of the window.
func (c *conn) charge(size int) bool {
	w := &c.window
	if w.granted.envelopes == 0 || w.granted.bytes < size {
		return c.fail(link.Violation("it sent a message of %d bytes without credit", size))
	}
	if c.spendWindow(amount{1, size}) {
		c.replenish()
	}
	return true
}

func (c *conn) spendWindow(a amount) (low bool) {
	w := &c.window
	w.granted.envelopes -= a.envelopes
	w.granted.bytes -= a.bytes
	c.ep.inbox.granted -= a.cost()
	return w.granted.envelopes <= w.low.envelopes || w.granted.bytes < w.low.bytes
}

func (c *conn) replenish() {
	c.window.used = true
	c.grantSoon()
}

func (c *conn) chargeNotice() bool {
	w := &c.window
	if w.notices == 0 {
		return c.fail(link.Violation("it sent remote data without credit"))
	}
	if w.notices--; w.notices <= w.lowNotices {
		c.grantSoon()
	}
	return true
}

func (c *conn) onAsk(h *link.Header) bool {
	w := &c.window
	w.asked, w.used, w.wanted = true, true, addCapped(0, h.Size)
	c.grantSoon()
	return true
}

// grant tops up the window, if that is worth a frame.
func (c *conn) grant() {
	w, box := &c.window, c.ep.inbox
	target, notices := c.target(), c.ep.PeerEnvelopes
	if c.ep.noticesBackedUp() {
		if notices = 0; w.notices == 0 { // otherwise the last of them brings it back here
			c.retryLater()
		}
	}
	more := amount{max(0, target.envelopes-w.granted.envelopes), max(0, target.bytes-w.granted.bytes)}
	moreNotices := max(0, notices-w.notices)
	worth := func(more, have int) bool { return more > 0 && more >= have }
	if w.asked || !w.sentCredit || worth(more.envelopes, w.granted.envelopes) || worth(more.bytes, w.granted.bytes) || worth(moreNotices, w.notices) {
		frame := control{kind: link.Credit, size: uint64(more.bytes), tag: uint64(more.envelopes), data: uint64(moreNotices)}
		if w.asked {
			frame.flags = link.Answer
		}
		c.queueControl(frame)
		w.granted.add(more)
		w.notices += moreNotices
		box.granted += more.cost()
	}
	w.low, w.lowNotices = amount{target.envelopes / 2, target.bytes / 2}, notices/2
	w.due, w.asked, w.wanted, w.sentCredit = false, false, 0, true
	if w.granted.envelopes == 0 && c.peer.kept.envelopes < c.ep.PeerEnvelopes {
		box.starve(c) // by the cap, which other peers' messages may ease
	}
}

// target returns the window that the peer should have now.
func (c *conn) target() amount {
	e, w, kept := c.ep, &c.window, c.peer.kept
	box := e.inbox
	others := box.granted - w.granted.cost()
	free := box.limit() - box.keptCost - others
	ahead := 0
	if w.used {
		ahead = min(free, (box.limit()/2-others)/8)
	}
	envelopes := max(floorEnvelopes-kept.envelopes, min(floorEnvelopes, free/envelopeCost), ahead/4/envelopeCost)
	envelopes = max(0, min(envelopes, e.PeerEnvelopes-kept.envelopes))
	free -= max(envelopes, w.granted.envelopes) * envelopeCost
	bytes := max(floorBytes-kept.bytes, min(free, max(floorBytes, w.wanted, ahead/4*3)))
	return amount{envelopes, max(0, min(bytes, e.PeerBytes-kept.bytes))}
}

// noticesBackedUp reports whether peers' remote data must wait for the RxCQ to be read.
func (e *endpoint) noticesBackedUp() bool { return e.Rx.CQ.Full() && e.Rx.CQ.Len() >= e.PeerEnvelopes }

// mayKeep is the allowance of a C peer, which knows no credit. Beyond it, its connection is not read.
func (c *conn) mayKeep(size int) bool {
	e, kept := c.ep, c.peer.kept
	return kept.envelopes < e.PeerEnvelopes && size <= e.PeerBytes-kept.bytes &&
		size <= e.inbox.limit()-e.inbox.keptCost-e.inbox.granted-envelopeCost
}

// eased tells c that kept messages have gone, or for a C peer, that a receive has been posted.
func (c *conn) eased() {
	if c.foreign {
		c.in.resume = true
	}
	c.grantSoon()
}
