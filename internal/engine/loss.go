package engine

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/list"
)

var (
	errPeerClosed = fault.New(fault.ErrUnreachable, "it has closed its endpoint (%w)", io.EOF)
	errHungUp     = errors.New("it hung up without closing its endpoint; it may have exited or been killed")
)

// end closes the link, and fails all that depended on it. It is never called from inside a link.
func (c *conn) end(cause error) {
	if c.ended {
		return
	}
	e, p := c.ep, c.peer
	c.link.Close()
	c.markClean()
	c.ended, c.broken = true, cause
	c.unregister()

	err, clean := c.explain(cause)
	p.failing = true
	c.failTransmits(err)
	chosen := p.conn == c
	if chosen {
		p.conn = nil
	}
	if chosen && c.opened && !c.refusing {
		p.failUnstarted(err)
	}
	c.failArrivals(err)
	if chosen && c.opened {
		p.lose(err, clean)
	}
	p.reportLostInjects()

	if !c.opened && p.connecting != nil && !errors.Is(cause, io.EOF) && !errors.Is(cause, errDuplicate) {
		p.connecting.cause = cause
	}
	if p.conn == nil && (chosen || !errors.Is(cause, io.EOF)) {
		p.lastConn = c.nonce
	}
	e.Changed.Notify()
	c.tellRecvQueue()
	if len(p.conns) > 0 || p.admitting > 0 || !p.yieldToRival() {
		p.advance()
	}
}

func (p *peer) endConns(cause error) {
	for _, c := range slices.Clone(p.conns) {
		c.end(cause)
	}
}

func (c *conn) unregister() {
	e, p, d := c.ep, c.peer, c.domain
	e.conns--
	delete(d.conns, c)
	d.clock.forget(c)
	if c.grace != nil {
		c.grace.Stop()
	}
	delete(e.inbox.starved, c)
	e.inbox.granted -= c.window.granted.cost()
	e.inbox.ease(true)
	if p.conns = slices.DeleteFunc(p.conns, func(other *conn) bool { return other == c }); len(p.conns) > 0 {
		return
	}
	if e.byID[p.id] == p {
		delete(e.byID, p.id)
	}
	p.id = 0
	maps.DeleteFunc(e.rivals, func(_ string, rival *peer) bool { return rival == p })
}

// explain turns the cause of c's end into the error of its operations.
func (c *conn) explain(cause error) (err error, clean bool) { //nolint:revive // it is a result, not a failure
	hungUp := errors.Is(cause, io.EOF)
	switch {
	case errors.Is(cause, fault.ErrClosed):
		return cause, true
	case c.gotBye, hungUp && c.foreign && c.in.kind == 0: // C has no other goodbye
		return errPeerClosed, true
	case hungUp:
		cause = errHungUp
	}
	return fault.New(fault.ErrUnreachable, "%w", cause), false
}

// failTransmits fails those that have started, and accounts for those that were reported sent.
func (c *conn) failTransmits(err error) {
	out, p := &c.out, c.peer
	unconfirmed := int(out.sent - out.acked)
	fail := func(t *transmit) {
		if t.holds == 1 && t.number > out.acked {
			unconfirmed-- // it gets an error of its own
		}
		if c.foreign && t.kind >= driver.OpWrite && t.started && !errors.Is(err, fault.ErrClosed) {
			t.release(fault.New(err, "that is also how C libfabric says %w", fault.ErrAccess))
		} else {
			t.release(err)
		}
	}
	for out.lent.Len() > 0 {
		fail(out.lent.Pop())
	}
	for _, started := range []*list.List[transmit]{&out.awaiting, &out.reading, &out.replies} {
		for t := started.Pop(); t != nil; t = started.Pop() {
			fail(t)
		}
	}
	c.failOffers(err)
	if t := out.current; t != nil {
		out.current = nil
		fail(t)
	}
	// A C peer confirms nothing unless it is asked to, so its leaving says nothing about what arrived.
	if unconfirmed > 0 && (!c.foreign || errors.Is(err, fault.ErrClosed)) {
		c.ep.undelivered.add(unconfirmed, c.ep.wrap("send", p, err))
		if out.lastInject > out.acked {
			p.lostInjects.add(unconfirmed, err)
		}
	}
}

func (c *conn) failOffers(err error) {
	offers := slices.SortedFunc(maps.Values(c.out.offers), func(a, b *transmit) int { return cmp.Compare(a.serial, b.serial) })
	c.out.offers = nil
	for _, t := range offers {
		t.finish(err)
	}
}

// failUnstarted fails the transmits that no connection has taken. reportLostInjects must follow.
func (p *peer) failUnstarted(err error) {
	p.failing = true
	for t := p.waiting.Pop(); t != nil; t = p.waiting.Pop() {
		t.finish(err)
	}
	for t := p.queue.Pop(); t != nil; t = p.queue.Pop() {
		t.finish(err)
	}
}

// failArrivals drops the messages that are not whole. Their receives go last, so that none takes another of them.
func (c *conn) failArrivals(err error) {
	in := &c.in
	c.peer.admitting++ // or dropping its last message would forget it too soon
	var takers []*receive
	if in.receive != nil {
		takers = append(takers, in.receive)
	}
	partial := slices.Collect(maps.Values(in.envelopes))
	if in.kept != nil {
		partial = append(partial, in.kept)
	}
	for _, m := range partial {
		if m.taker != nil {
			takers = append(takers, m.taker)
		}
		m.lose(err)
	}
	in.drop()
	slices.SortFunc(takers, func(a, b *receive) int { return cmp.Compare(a.place.Age, b.place.Age) })
	for _, r := range takers {
		r.interrupt(err)
	}
	c.peer.admitting--
}

// lose tells the user that p's connection has gone.
func (p *peer) lose(err error, clean bool) {
	e := p.ep
	p.reconnects = true
	if e.closing {
		return
	}
	if !clean {
		e.stats.Losses++
		e.domain.logger.Warn("connection lost", "peer", p.name(), "cause", err)
	}
	event := eq.Event{Kind: eq.PeerLost, Addr: p.source(), Peer: p.name(), Err: e.wrap("connection to", p, err)}
	if p == e.only {
		event.Kind, e.ended = eq.Shutdown, err
		if clean {
			event.Err, e.ended = nil, io.EOF
		}
		if e.inbox.owner == e {
			e.failPosted(e.ended)
		}
	} else {
		p.lost = err
		for _, r := range e.inbox.directedAt(p) {
			r.unpost()
			p.lost = err
			p.tellOfLoss(r)
		}
	}
	e.Events.Raise(event)
}

// tellOfLoss fails a directed receive that no kept message matches. A loss is remembered until one has been told
// with all those messages read, so that it cannot slip between two receives; and no longer, since the peer may return.
func (p *peer) tellOfLoss(r *receive) {
	r.finish(p.lost)
	if p.kept.envelopes == 0 && p.record().Inserted() {
		p.lost = nil
	}
}

func (e *endpoint) failPosted(err error) {
	for r := range e.inbox.allPosted() {
		r.Withdraw(err)
	}
}
