package engine

import (
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/match"
)

// The short way in: plain receives stand in a line, and a message that is for the first needs no search.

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

func (r *plainRecv) wantsEntry() bool { return r.call == nil && r.flags&driver.NoCompletion == 0 }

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

// lineFor returns the receives in line for such a message, those that come before them, and its entry's flags.
func (b *inbox) lineFor(message link.Brief) (*fifo.Queue[plainRecv], *match.Posted[receive], cq.Flags) {
	if message.Tagged() {
		return &b.line[1], &b.posted[1], cq.Recv | cq.Tagged
	}
	return &b.line[0], &b.posted[0], cq.Recv
}

// DeliverBrief implements link.Sink.
func (c *conn) DeliverBrief(b link.Brief, payload []byte) bool {
	e, p, w := c.ep, c.peer, &c.window
	switch acked := c.out.acked + uint64(b.Ack()-uint32(c.out.acked)); {
	case c.broken != nil || c.in.kind != 0:
		return false
	case c.foreign: // it knows neither credit nor counts
	case !w.heardCredit || w.granted.envelopes == 0 || w.granted.bytes < len(payload):
		return false
	case acked <= c.out.sent && !c.waitsForAck():
		c.out.acked = acked
	case acked != c.out.acked && !c.onAck(b.Ack()):
		return false
	}
	box := e.inbox
	line, older, flags := box.lineFor(b)
	if line.Len() == 0 || older.Len() > 0 {
		return false
	}
	r := line.At(0)
	if !r.Accepts(b.Tag, p.key) || len(r.buf) < len(payload) {
		return false
	}
	var entry *cq.Entry
	if r.wantsEntry() && e.Rx.Counter == nil {
		entry = e.Rx.CQ.TryAdd()
	}
	if entry == nil {
		entry = e.Rx.Complete(r.call, r.flags, nil)
	}
	buf := r.buf[:len(payload)]
	if entry != nil {
		entry.Flags, entry.Len, entry.Tag = flags, len(buf), b.Tag
		entry.Token, entry.Source, entry.Buf = r.token, p.source(), buf
	}
	if r.from != nil {
		r.from.directed--
	}
	*r = plainRecv{}
	line.Forget(1)
	box.waiting--
	e.countArrival(len(buf))
	c.in.received++
	c.life.heard = true
	copy(buf, payload)
	// Seldom is any of it due, and the call would cost more than the test.
	if low := !c.foreign && c.spendWindow(amount{1, len(payload)}); low || !c.in.owing || c.ep.inbox.owner.Changed.Awaited() {
		c.followUp(low, 1)
	}
	return true
}

// DeliverPacked implements link.Sink. It takes a run of like messages for receives that each want an entry, and
// keeps the accounts once for them all.
func (c *conn) DeliverPacked(frames []byte) (taken int) {
	if len(frames) < link.MinHeaderLen {
		return 0
	}
	first, _, ok := link.DecodeBrief((*[link.MinHeaderLen]byte)(frames))
	e, w := c.ep, &c.window
	if !ok || c.broken != nil || c.in.kind != 0 || !w.heardCredit || w.granted.bytes < len(frames) || e.Rx.Counter != nil {
		return 0
	}
	if first.Ack() != uint32(c.out.acked) && !c.onAck(first.Ack()) {
		return 0
	}
	line, older, flags := e.inbox.lineFor(first)
	if older.Len() > 0 {
		return 0
	}
	receives, entries := line.Front(), e.Rx.CQ.Spare()
	receives = receives[:min(len(receives), len(entries), w.granted.envelopes)]
	var run amount
	for source := c.peer.source(); run.envelopes < len(receives) && len(frames)-taken >= link.MinHeaderLen; {
		frame, r, entry := frames[taken:], &receives[run.envelopes], &entries[run.envelopes]
		tag, size, ok := first.DecodeAlike((*[link.MinHeaderLen]byte)(frame))
		if !ok || size > uint64(len(frame)-link.MinHeaderLen) || size > uint64(len(r.buf)) || !r.wantsEntry() || !r.Accepts(tag, c.peer.key) {
			break
		}
		if r.from != nil {
			r.from.directed--
		}
		buf := r.buf[:size]
		entry.Flags, entry.Len, entry.Tag = flags, len(buf), tag
		entry.Token, entry.Source, entry.Buf = r.token, source, buf
		*r = plainRecv{}
		run.add(amount{1, len(buf)})
		taken += link.MinHeaderLen + link.Padded(len(buf))
		copy(buf, frame[link.MinHeaderLen:][:size])
	}
	if run.envelopes == 0 {
		return 0
	}
	line.Forget(run.envelopes)
	e.inbox.waiting -= run.envelopes
	e.stats.MessagesReceived += uint64(run.envelopes)
	e.stats.BytesReceived += uint64(run.bytes)
	c.in.received += uint64(run.envelopes)
	c.life.heard = true
	e.Rx.CQ.Keep(run.envelopes)
	c.followUp(c.spendWindow(run), run.envelopes)
	return taken
}

// followUp does what is only sometimes due after n messages have taken a short way.
func (c *conn) followUp(windowLow bool, n int) {
	if box := c.ep.inbox; box.waiting+n >= box.owner.RxDepth {
		box.owner.Changed.Notify()
	}
	if windowLow {
		c.replenish()
	}
	if !c.in.owing && !c.foreign {
		c.owe()
	}
}
