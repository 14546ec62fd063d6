package engine

import (
	"math"

	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/match"
)

// envelope is what a receive's entry says of a message.
type envelope struct {
	peer      *peer
	flags     link.Flags
	size      int
	tag, data uint64
}

// message is one that waits: for a receive, or as an offer, for its payload too.
type message struct {
	envelope
	place   match.Message[message]
	listed  bool // in inbox.kept
	claim   any  // its key in inbox.claimed
	charged bool // to its peer's allowance

	payload *bufpool.Buffer // nil for an offer
	conn    *conn           // while its payload has yet to come
	id      uint32          // of the offer
	granted int
	taker   *receive // has matched it meanwhile
	err     error    // it was claimed, and then its payload was lost
}

func (c *conn) envelopeOf(h *link.Header) envelope {
	tag, data := tagAndData(h)
	return envelope{peer: c.peer, flags: h.Flags, size: int(h.Size), tag: tag, data: data}
}

// tagAndData returns zero for either that the header does not claim to have.
func tagAndData(h *link.Header) (tag, data uint64) {
	if h.Flags&link.Tagged != 0 {
		tag = h.Tag
	}
	if h.Flags&link.HasData != 0 {
		data = h.Data
	}
	return tag, data
}

func (e *endpoint) countArrival(size int) {
	e.stats.MessagesReceived++
	e.stats.BytesReceived += uint64(size)
}

func (c *conn) beginMessage(h *link.Header) bool {
	env := c.envelopeOf(h)
	if !c.foreign && !c.charge(env.size) {
		return false
	}
	in := &c.in
	in.size = env.size
	if r := c.ep.inbox.matchPosted(&env); r != nil {
		r.conn = c
		in.receive, in.into = r, r.memory()
		return true
	}
	if c.putsOff(env.size) {
		return c.ep.closing // which discards it, to get at the acknowledgements behind it
	}
	m := c.newMessage(env)
	m.payload = bufpool.Get(env.size)
	m.keep()
	in.kept, in.into = m, cursor{piece: m.payload.Bytes}
	return true
}

// putsOff stops reading from a C peer whose next message is beyond its allowance.
func (c *conn) putsOff(size int) bool {
	if !c.foreign || c.mayKeep(size) {
		return false
	}
	c.ep.inbox.starve(c)
	return true
}

// redirect sends the rest of a kept message straight to the receive that has taken it meanwhile.
func (c *conn) redirect() {
	in := &c.in
	if m := in.kept; m.taker != nil {
		in.receive, in.into, in.kept = m.taker, m.taker.memory(), nil
		in.into.fill(m.payload.Bytes[:m.size-in.missing])
		m.drop()
	}
}

func (c *conn) finishMessage() {
	in := &c.in
	c.ep.countArrival(in.size)
	if in.kept != nil {
		c.redirect()
	}
	if in.kept != nil {
		in.kept.conn = nil
	} else if in.receive != nil {
		in.receive.finish(nil)
	}
}

func (c *conn) onOffer(h *link.Header) bool {
	in := &c.in
	if h.Size > math.MaxInt || in.envelopes[h.ID] != nil || c.foreign && len(in.envelopes) > math.MaxUint8 {
		return c.fail(link.Violation("an offer is malformed, or its id is in use"))
	}
	if !c.foreign && !c.charge(0) {
		return false
	}
	if c.ep.closing && !c.foreign {
		return true // Closing tells the peer that it will not be granted
	}
	env := c.envelopeOf(h)
	r := c.ep.inbox.matchPosted(&env)
	if r == nil && c.putsOff(0) {
		return c.ep.closing
	}
	m := c.newMessage(env)
	if in.envelopes == nil {
		in.envelopes = make(map[uint32]*message)
	}
	m.id, in.envelopes[h.ID] = h.ID, m
	if r == nil {
		m.keep()
	} else {
		m.grantTo(r)
	}
	return true
}

// grantTo asks for as much of an offered message as r has room for. A C peer sends it all regardless.
func (m *message) grantTo(r *receive) {
	c := m.conn
	m.taker, r.conn = r, c
	if m.granted = m.size; !c.foreign {
		m.granted = min(m.size, r.room)
	}
	c.control(control{kind: link.Grant, id: m.id, size: uint64(m.granted)})
	c.watch()
}

func (c *conn) beginPayload(h *link.Header) bool {
	in := &c.in
	m := in.envelopes[h.ID]
	if m == nil || m.taker == nil || h.Size != uint64(m.granted) {
		return c.fail(link.Violation("it sent a payload of %d bytes that was not granted", h.Size))
	}
	in.receive, in.into, in.size = m.taker, m.taker.memory(), m.size
	in.flags = m.flags & link.WantAck // where a C peer puts it
	m.drop()
	return true
}

func (c *conn) onRevoke(h *link.Header) bool {
	if m := c.in.envelopes[h.ID]; m != nil && m.listed {
		m.drop()
		c.control(control{kind: link.Revoked, id: h.ID})
	}
	return true
}

func (c *conn) newMessage(env envelope) *message {
	m := c.domain.messages.get()
	m.envelope, m.conn = env, c
	return m
}

func (m *message) amount() amount {
	if m.payload == nil {
		return amount{envelopes: 1}
	}
	return amount{1, m.size}
}

// keep lists m for later receives.
func (m *message) keep() {
	box := m.peer.ep.inbox
	m.place.Tag, m.place.Source, m.place.Item = m.tag, m.peer.key, m
	box.kept[class(m.flags&link.Tagged != 0)].Add(&m.place)
	m.listed, m.charged = true, true
	m.peer.kept.add(m.amount())
	box.keptCost += m.amount().cost()
	box.announceKept()
}

// unlist hides m from receives.
func (m *message) unlist() {
	box := m.peer.ep.inbox
	if m.listed {
		box.kept[class(m.flags&link.Tagged != 0)].Remove(&m.place)
	} else if m.claim != nil {
		delete(box.claimed, m.claim)
	}
	m.listed, m.claim = false, nil
}

// giveTo matches m with r, which has been fitted to it.
func (m *message) giveTo(r *receive) {
	m.unlist()
	switch {
	case m.conn == nil:
		if m.err == nil {
			into := r.memory()
			into.fill(m.payload.Bytes)
		}
		r.finish(m.err)
		m.drop()
	case m.payload == nil:
		m.grantTo(r)
	default:
		m.taker, r.conn = r, m.conn
	}
}

// lose handles a message whose payload will never come. One that is claimed stays, to tell its claimant.
func (m *message) lose(err error) {
	if m.claim == nil {
		m.drop()
		return
	}
	if m.payload == nil {
		delete(m.conn.in.envelopes, m.id)
	}
	m.conn, m.err = nil, err
}

// drop releases m, and its share of the allowance.
func (m *message) drop() {
	p, held, charged := m.peer, m.amount(), m.charged
	m.unlist()
	if m.conn != nil && m.payload == nil {
		delete(m.conn.in.envelopes, m.id)
	}
	m.payload.Release()
	*m = message{}
	p.ep.domain.messages.put(m)
	if !charged {
		return
	}
	box := p.ep.inbox
	p.kept.add(amount{-held.envelopes, -held.bytes})
	box.keptCost -= held.cost()
	for _, c := range p.conns {
		if w := &c.window; w.sentCredit && w.granted.envelopes <= w.low.envelopes {
			c.grantSoon()
		}
	}
	if len(box.starved) > 0 {
		box.ease(true)
	}
	if len(p.conns) == 0 {
		p.forgetIfIdle()
	}
}
