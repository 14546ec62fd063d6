package engine

import (
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/match"
)

// The short ways of a plain message: one buffer, one frame, and nothing ahead of it. Each does all or nothing,
// and leaves every other case, and every error, to the long way. They are long functions because between cores
// each call is a few percent of a message's time.

// SendNow implements driver.Express. It needs no transmit.
func (e *endpoint) SendNow(to *addr.Record, buf []byte, tag uint64, kind driver.OpKind, flags driver.Flags, blocking bool) bool {
	c := e.connTo(to)
	if c == nil || !c.clearAhead() || !c.hasCredit(len(buf)) || c.foreign && c.cannotCarry(kind) != nil {
		return false
	}
	brief, gather := link.NewBrief(kind == driver.OpSendTagged, tag, uint32(c.in.received)), c.gathers(flags, blocking)
	if c.checkFull(c.briefer.SendBrief(brief, buf, gather)) == link.Full {
		return false
	}
	c.acknowledge()
	c.spendCredit(len(buf))
	c.number(flags)
	e.stats.MessagesSent++
	e.stats.BytesSent += uint64(len(buf))
	if gather && !c.dirty {
		c.markDirty()
	}
	c.watch()
	return true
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

// plainRecv is a receive of one buffer that stands in line. While messages come in the order of their receives,
// it never becomes a receive.
type plainRecv struct {
	match.Pattern
	flags  driver.Flags
	buf    []byte
	token  any
	call   *driver.Call
	from   *peer
	record *addr.Record
}

// RecvNow implements driver.Express.
func (e *endpoint) RecvNow(from *addr.Record, buf []byte, tag, ignore uint64, kind driver.OpKind, flags driver.Flags, token any, call *driver.Call) bool {
	box := e.inbox
	line, kept := &box.line[1], &box.kept[1]
	if kind != driver.OpRecvTagged {
		line, kept, tag, ignore = &box.line[0], &box.kept[0], 0, 0
	}
	if kept.Len()|len(box.starved) != 0 || box.waiting >= e.RxDepth || e.closing || e.ended != nil {
		return false
	}
	awaited := e.only
	if from != nil {
		if awaited = e.bound(from); awaited == nil || awaited.lost != nil {
			return false
		}
	}
	r := line.Add()
	r.Tag, r.Ignore, r.flags = tag, ignore, flags
	r.buf, r.token, r.call = buf, token, call
	box.waiting++
	if from != nil {
		r.from, r.record, r.Source = awaited, from, awaited.key
		awaited.directed++
	}
	if awaited != nil && awaited.conn != nil {
		awaited.conn.watch()
	}
	return true
}

// Settle implements driver.Express.
func (e *endpoint) Settle() { e.inbox.settle() }

// settle posts the receives that stand in line. It comes before anything else looks at the posted ones.
func (b *inbox) settle() {
	for class, kind := range [...]driver.OpKind{driver.OpRecv, driver.OpRecvTagged} {
		for line := &b.line[class]; line.Len() > 0; line.Drop() {
			plain := line.At(0)
			r := b.newReceive(kind, plain.flags, plain.token, plain.call)
			r.place.Pattern, r.from, r.record = plain.Pattern, plain.from, plain.record
			r.buf, r.room, r.posted = plain.buf, len(plain.buf), true
			b.posted[class].Add(&r.place)
		}
	}
}

// DeliverBrief implements link.Sink.
func (c *conn) DeliverBrief(b link.Brief, payload []byte) bool {
	if c.broken != nil || c.in.kind != 0 || !c.foreign && (!c.window.heardCredit || b.Ack() != uint32(c.out.acked) && !c.onAck(b.Ack())) {
		return false
	}
	e, box := c.ep, c.ep.inbox
	line, older, flags := &box.line[1], &box.posted[1], cq.Recv|cq.Tagged
	if !b.Tagged() {
		line, older, flags = &box.line[0], &box.posted[0], cq.Recv
	}
	if line.Len() == 0 || older.Len() > 0 {
		return false
	}
	r := line.At(0)
	if !r.Accepts(b.Tag, c.peer.key) || len(r.buf) < len(payload) || !c.foreign && !c.charge(len(payload)) {
		return false
	}
	buf := r.buf[:copy(r.buf, payload)]
	if entry := e.Rx.Complete(r.call, r.flags, nil); entry != nil {
		entry.Flags, entry.Len, entry.Tag = flags, len(buf), b.Tag
		entry.Token, entry.Source, entry.Buf = r.token, c.peer.source(), buf
	}
	box.leave(r.from)
	line.Drop()
	e.countArrival(len(buf))
	c.in.received++
	c.life.heard = true
	if !c.in.owing && !c.foreign {
		c.owe()
	}
	return true
}
