package engine

import (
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
	p := e.only
	if to != nil {
		p = e.bound(to)
	}
	if p == nil || p.conn == nil {
		return false
	}
	c := p.conn
	if !c.clearAhead() || !c.hasCredit(len(buf)) || c.foreign && c.cannotCarry(kind) != nil {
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

// RecvNow implements driver.Express.
func (e *endpoint) RecvNow(from *addr.Record, buf []byte, tag, ignore uint64, kind driver.OpKind, flags driver.Flags, token any, call *driver.Call) bool {
	box, tagged := e.inbox, kind == driver.OpRecvTagged
	if box.kept[class(tagged)].Len()|len(box.starved) != 0 || box.postedCount() >= e.RxDepth || e.closing || e.ended != nil {
		return false
	}
	if !tagged {
		tag, ignore = 0, 0
	}
	var sender *peer
	awaited, source := e.only, uint64(0)
	if from != nil {
		if sender = e.bound(from); sender == nil || sender.lost != nil {
			return false
		}
		sender.directed++
		awaited, source = sender, sender.key
	}
	r := e.domain.receives.get()
	box.ages++
	r.place.Pattern, r.place.Age = match.Pattern{Tag: tag, Ignore: ignore, Source: source}, box.ages
	r.posted, r.plain, r.kind, r.flags, r.room, r.maxAlloc = true, true, kind, flags, len(buf), 0
	r.place.Item, r.box, r.from, r.record, r.token, r.call, r.buf = r, box, sender, from, token, call, buf
	box.posted[class(tagged)].Append(&r.place)
	if call != nil {
		call.Handle = r
	}
	if awaited != nil && awaited.conn != nil {
		awaited.conn.watch()
	}
	return true
}

// DeliverBrief implements link.Sink.
func (c *conn) DeliverBrief(b link.Brief, payload []byte) bool {
	if c.broken != nil || c.in.kind != 0 || !c.foreign && (!c.window.heardCredit || b.Ack() != uint32(c.out.acked) && !c.onAck(b.Ack())) {
		return false
	}
	posted := &c.ep.inbox.posted[class(b.Tagged())]
	r := posted.Oldest(b.Tag, c.peer.key)
	if r == nil {
		r = posted.Find(b.Tag, c.peer.key)
	}
	if r == nil || !r.plain || len(r.buf) < len(payload) || !c.foreign && !c.charge(len(payload)) {
		return false
	}
	copy(r.buf, payload)
	r.unpost()
	e := c.ep
	if entry := e.Rx.Complete(r.call, r.flags, nil); entry != nil {
		entry.Flags, entry.Len, entry.Tag = r.kind.EntryFlags(), len(payload), b.Tag
		entry.Token, entry.Source, entry.Buf = r.token, c.peer.source(), r.buf[:len(payload)]
	}
	r.box, r.from, r.record, r.token, r.buf = nil, nil, nil, nil, nil // a post sets the rest again
	c.domain.receives.put(r)
	e.countArrival(len(payload))
	c.in.received++
	c.life.heard = true
	if !c.in.owing && !c.foreign {
		c.owe()
	}
	return true
}
