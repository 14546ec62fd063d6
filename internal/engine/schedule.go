package engine

import (
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
)

// maxReads is how many Responses one end may owe the other.
const maxReads = 4096

// takesWork reports whether the peer's transmits may start on c.
func (c *conn) takesWork() bool {
	return c.opened && c.peer.conn == c && !c.refusing && !c.sentBye && c.broken == nil
}

// next makes the next operation current. Replies and the user's transmits take turns.
func (c *conn) next() bool {
	out := &c.out
	var t *transmit
	if out.replied || out.replies.Len() == 0 {
		t = c.nextOwn()
	}
	if out.replied = t == nil; t == nil {
		if t = out.replies.Pop(); t == nil {
			return false
		}
	}
	t.stage, t.conn, out.current = current, c, t
	return true
}

// nextOwn takes the user's next transmit that can start. Messages keep their order, and never pass a remote
// access. Accesses keep theirs, and do pass messages that wait for the peer's allowance.
func (c *conn) nextOwn() *transmit {
	p := c.peer
	if !c.takesWork() {
		return nil
	}
	if t := p.waiting.First(); t != nil && c.mayStartMessage(t) {
		return p.waiting.Pop()
	}
	for t := p.queue.First(); t != nil; t = p.queue.First() {
		if c.foreign {
			if err := c.cannotCarry(t.kind); err != nil {
				p.queue.Pop().finish(err)
				continue
			}
		}
		switch {
		case t.flags&driver.Fence != 0 && !c.settled():
			c.confirm()
			return nil
		case !t.kind.Sends():
			if !c.mayStartAccess(t) {
				return nil
			}
		case p.waiting.Len() > 0 || !c.mayStartMessage(t):
			p.queue.Pop()
			t.stage = waiting
			p.waiting.Push(&t.node, t)
			continue
		}
		return p.queue.Pop()
	}
	return nil
}

// mayStartMessage also decides whether the message goes whole or as an offer.
func (c *conn) mayStartMessage(t *transmit) bool {
	credit := &c.out.credit
	switch {
	case c.hasCredit(t.size):
		return true
	case credit.envelopes == 0:
		return false
	case t.serial <= credit.answeredUpTo:
		t.frame = link.Offer
		return true
	}
	c.ask()
	return false
}

func (c *conn) mayStartAccess(t *transmit) bool {
	if t.responds() {
		return c.out.reading.Len() < maxReads
	}
	return t.flags&driver.RemoteData == 0 || c.out.credit.notices > 0 || c.foreign
}

// settled reports whether all that the user has started on c has taken effect.
func (c *conn) settled() bool {
	out := &c.out
	return c.peer.pending == c.peer.queue.Len() && out.acked == out.sent
}

// confirm draws an acknowledgement of all that has been sent, unless one is on its way.
func (c *conn) confirm() {
	out := &c.out
	if out.confirming >= out.sent || out.acked == out.sent {
		return
	}
	out.confirming = out.sent
	if !c.foreign {
		c.control(control{kind: link.Ping})
		return
	}
	if last := out.awaiting.Last(); last == nil || last.number != out.sent {
		// To C a write of nothing is a no-op that it can acknowledge.
		t := c.newReply(link.Write)
		t.wantAck = true
		out.confirming++
		c.reply(t)
	}
}

// cannotCarry says why an operation is not for a C peer.
func (c *conn) cannotCarry(kind driver.OpKind) error {
	switch {
	case kind >= driver.OpAtomic:
		return fault.New(fault.ErrUnsupported, "the peer is C libfabric, whose tcp provider has no atomics")
	case c.refusesTag(kind):
		return fault.New(fault.ErrUnsupported, "the peer is C libfabric, and a tag crashes its MSG endpoint unless that "+
			"has a shared receive context; if it has, give this one a RecvQueue")
	}
	return nil
}

func (c *conn) refusesTag(kind driver.OpKind) bool {
	return kind == driver.OpSendTagged && c.ep.only != nil && c.ep.Shared == nil
}
