package engine

import (
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
)

// The short way out for a plain message: one buffer, one frame, and nothing ahead of it. Like the short way in
// (line.go), it does all or nothing, and leaves every other case, and every error, to the long way. Both are made
// of long functions, because between cores each call is a few percent of a message's time.

// SendNow implements driver.Express. It needs no transmit.
func (e *endpoint) SendNow(to *addr.Record, buf []byte, tag uint64, kind driver.OpKind, flags driver.Flags, blocking bool) bool {
	if b := &e.burst; b.hold == e.domain.loop.Holds() && b.to == to && b.kind == kind && !blocking {
		c, n := b.conn, link.MinHeaderLen+link.Padded(len(buf))
		if credit := &c.out.credit; len(buf) <= link.MaxPacked && c.pack.Fits(n) && credit.envelopes > 0 && credit.bytes >= len(buf) {
			b.hold++
			c.out.burst++
			c.sentNow(len(buf), flags)
			header, payload := c.pack.Extend(n)
			link.NewBrief(kind == driver.OpSendTagged, tag, uint32(c.in.received)).Encode(header, len(buf))
			copy(payload, buf)
			return true
		}
	}
	c := e.connTo(to)
	if c == nil || !c.out.idle() || !c.peer.clearAhead() || !c.takesWork() || !c.hasCredit(len(buf)) || c.foreign && c.refusesTag(kind) {
		return false
	}
	brief, gather := link.NewBrief(kind == driver.OpSendTagged, tag, uint32(c.in.received)), c.gathers(flags, blocking)
	if c.checkFull(c.briefer.SendBrief(brief, buf, gather)) == link.Full {
		return false
	}
	c.acknowledge()
	c.sentNow(len(buf), flags)
	c.watch()
	if gather {
		if c.markDirty(); flags&driver.More == 0 { // which would say nothing about the next send
			e.burst = burst{hold: e.domain.loop.Holds() + 1, to: to, conn: c, kind: kind}
		}
	}
	return true
}

// burst is the last send, if it was gathered. If the very next call on the domain is a like send, nothing can have
// come in its way, and it joins the same pack.
type burst struct {
	hold uint64 // of the lock, for that call
	to   *addr.Record
	conn *conn
	kind driver.OpKind
}

func (c *conn) sentNow(size int, flags driver.Flags) {
	c.spendCredit(size)
	c.number(flags)
	c.ep.stats.MessagesSent++
	c.ep.stats.BytesSent += uint64(size)
}

// connTo returns the connection that a transmit to r would take, or nil if there is none yet.
func (e *endpoint) connTo(r *addr.Record) *conn {
	p := e.only
	if r != nil {
		p = e.bound(r)
	}
	if p == nil {
		return nil
	}
	return p.conn
}

// expander is the link.Briefer of a link that is not one.
type expander conn

func (c *expander) SendBrief(b link.Brief, payload []byte, more bool) link.Result {
	c.out.header.Expand(b, len(payload))
	result := c.link.Send(&c.out.header, payload, more)
	if result != link.Full && !more && !c.link.Flush() {
		c.domain.loop.Stir()
	}
	return result
}

func (*expander) Pack() *link.Pack { return new(link.Pack) }
