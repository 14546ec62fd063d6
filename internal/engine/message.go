package engine

import (
	"math"

	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/engine/flow"
	"github.com/go-ofi/gofabric/internal/engine/match"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/wire"
)

// messageInfo is what a receive's entry says of a message.
type messageInfo struct {
	peer      *peer
	flags     wire.Flags
	size      int
	tag, data uint64
}

func (c *conn) infoOf(h *wire.Header) messageInfo {
	info := messageInfo{peer: c.peer, flags: h.Flags, size: int(h.Size)}
	if h.Flags&wire.Tagged != 0 {
		info.tag = h.Tag
	}
	if h.Flags&wire.HasData != 0 {
		info.data = h.Data
	}
	return info
}

func (i *messageInfo) side() *side { return &i.peer.ep.inbox.sides[i.flags&wire.Tagged] }

// message is one that waits: for a receive, for its payload, or for both. It holds its share of its peer's credit
// until then, so that a match can be undone.
type message struct {
	messageInfo
	place  match.Message[message]
	node   list.Node[message] // in peer.messages
	claim  any                // its key in inbox.claimed
	hidden bool               // its sender has stalled

	payload  *bufpool.Buffer // unless it is a rendezvous, or goes straight to its taker
	conn     *conn           // while its payload has yet to come
	transfer *transfer       // while that is coming
	err      error           // it was claimed, and then its payload was lost

	request uint64 // the id of a rendezvous
	matches uint64
	cleared int

	taker     *receive
	matchNode list.Node[message] // in conn.matched
}

func (e *endpoint) countArrivals(a flow.Amount) {
	e.stats.MessagesReceived += uint64(a.Messages)
	e.stats.BytesReceived += uint64(a.Bytes)
}

// onMessage takes an eager message, or its start.
func (c *conn) onMessage(h *wire.Header, payload []byte) bool {
	info := c.infoOf(h)
	whole := info.size == len(payload)
	if !whole && !c.mayBeginTransfer() || !c.chargeOne(info.size) {
		return false
	}
	if whole {
		c.ep.countArrivals(flow.Amount{Messages: 1, Bytes: info.size})
	}
	r := c.ep.inbox.match(&info)
	if r != nil && whole && r.device == nil {
		r.take(payload)
		return true
	}
	m := c.newMessage(&info, 0)
	if r == nil || r.room() < info.size || r.device != nil { // what is cut off is kept too, in case the match is undone
		m.payload = bufpool.Get(info.size)
		copy(m.payload.Bytes, payload)
	}
	if whole {
		m.conn = nil
	} else if m.transfer = c.beginTransfer(info.size); m.payload != nil {
		m.transfer.message, m.transfer.into.piece = m, m.payload.Bytes
	} else {
		m.transfer.message, m.transfer.into = m, r.memory()
	}
	m.arrive(r)
	return true
}

func (c *conn) onRequestToSend(h *wire.Header) bool {
	if h.Size > math.MaxInt {
		return c.Fail(wire.Violation("it has a message of %d bytes", h.Size))
	}
	if !c.chargeOne(0) || c.ep.closing { // Closing tells the peer that it will not be cleared
		return !c.Broken()
	}
	info := c.infoOf(h)
	m := c.newMessage(&info, c.Arriving())
	if c.requests == nil {
		c.requests = make(map[uint64]*message)
	}
	c.requests[m.request] = m
	m.arrive(c.ep.inbox.match(&info))
	return true
}

// onPayload takes that of a rendezvous, or its start, unless its match has been undone since it was cleared.
func (c *conn) onPayload(h *wire.Header, payload []byte) bool {
	m := c.requests[h.ID]
	switch {
	case m == nil || m.taker == nil || h.Tag != m.matches:
	case h.Size != uint64(m.cleared) || m.transfer != nil:
		return c.Fail(wire.Violation("it sent a payload of %d bytes that was not cleared", h.Size))
	case m.paced() && len(payload) > 0:
		return c.Fail(wire.Violation("it sent a payload that was to be paced"))
	case m.cleared == len(payload):
		into := m.memory()
		into.fill(payload)
		m.finish()
	case c.mayBeginTransfer():
		m.transfer = c.beginTransfer(m.cleared)
		if m.transfer.message, m.transfer.into = m, m.memory(); m.paced() {
			m.pacePayload()
		}
	}
	return !c.Broken()
}

// memory returns where the payload of a message with a taker goes.
func (m *message) memory() cursor {
	if m.payload != nil {
		return cursor{piece: m.payload.Bytes}
	}
	return m.taker.memory()
}

// paced reports whether a rendezvous that is cleared goes to a device as that has room.
func (m *message) paced() bool { return m.taker.device != nil && m.payload == nil && m.cleared > 0 }

func (c *conn) newMessage(info *messageInfo, request uint64) *message {
	p, box := c.peer, c.ep.inbox
	m := c.ep.domain.messages.get()
	box.ages++
	m.messageInfo, m.conn, m.request = *info, c, request
	m.place.Tag, m.place.Source, m.place.Age, m.place.Item = info.tag, p.key, box.ages, m
	p.messages.Push(&m.node, m)
	p.account.Hold(m.amount())
	p.unexpected.Add(m.amount())
	return m
}

func (m *message) amount() flow.Amount {
	if m.request != 0 {
		return flow.Amount{Messages: 1}
	}
	return flow.Amount{Messages: 1, Bytes: m.size}
}

// arrive gives m to the receive that has been fitted to it, or if that is nil, lists it for later ones.
func (m *message) arrive(r *receive) {
	if r != nil {
		m.giveTo(r)
		return
	}
	m.side().unexpected.Add(&m.place)
	m.peer.ep.inbox.announce()
}

// unlist hides m from receives.
func (m *message) unlist() {
	if m.place.Listed() {
		m.side().unexpected.Remove(&m.place)
	} else if m.claim != nil {
		delete(m.peer.ep.inbox.claimed, m.claim)
		m.claim = nil
	}
}

// giveTo matches m with r, which has been fitted to it.
func (m *message) giveTo(r *receive) {
	m.unlist()
	c, copies := m.conn, r.device != nil && m.size > 0 && m.err == nil
	if c == nil && !copies {
		if m.err == nil {
			r.take(m.payload.Bytes)
		} else {
			r.finish(m.err)
		}
		m.drop()
		return
	}
	m.taker, r.message = r, m
	m.peer.unexpected.Add(m.amount().Minus())
	if c == nil {
		r.box.landing.Push(&m.matchNode, m)
	} else {
		m.awaitPayload(copies)
	}
	if copies && m.payload != nil {
		m.copyPayload()
	}
}

// awaitPayload follows the match of a message that is not whole.
func (m *message) awaitPayload(forDevice bool) {
	c, r := m.conn, m.taker
	if c.matched.Push(&m.matchNode, m); c.matched.Len() == 1 {
		c.ep.inbox.holders.Push(&c.holdNode, c)
	}
	if c.Watch(); r.from == nil {
		c.watchForStall()
	}
	if m.request == 0 {
		return
	}
	m.matches, m.cleared = m.matches+1, min(m.size, r.room())
	h := wire.Header{Kind: wire.ClearToSend, ID: m.request, Size: uint64(m.cleared), Tag: m.matches}
	if forDevice && c.Limits().Serial {
		m.payload = bufpool.Get(m.cleared)
	} else if forDevice {
		h.Flags = wire.Paced
	}
	c.Append(&h, nil)
}

// part separates m from its taker, which it returns.
func (m *message) part() *receive {
	r := m.taker
	m.taker, r.message = nil, nil
	m.peer.unexpected.Add(m.amount())
	if s := r.current(); s != nil {
		m.stopCopy(s)
	}
	if m.conn == nil {
		r.box.landing.Remove(&m.matchNode)
	} else {
		m.leaveSession()
	}
	return r
}

func (m *message) leaveSession() {
	c := m.conn
	if c.matched.Remove(&m.matchNode); c.matched.Len() == 0 {
		box := c.ep.inbox
		if box.holders.Remove(&c.holdNode); box.owner.recvQueue && box.owner.closing {
			box.owner.Changed.Notify()
		}
	}
}

// finish follows the last byte of m's payload.
func (m *message) finish() {
	m.peer.ep.countArrivals(flow.Amount{Messages: 1, Bytes: m.size})
	if m.conn.patience = 0; m.taker == nil {
		m.conn = nil
		return
	}
	if m.payload != nil && m.taker.device != nil {
		m.land()
		return
	}
	if r := m.part(); m.payload != nil {
		r.take(m.payload.Bytes)
	} else {
		r.finish(nil)
	}
	m.drop()
}

// lose handles a message, with no taker, whose payload will never come. One that is claimed stays, to tell its claimant.
func (m *message) lose(err error) {
	if m.claim == nil {
		m.drop()
		return
	}
	m.endArrival()
	m.conn, m.err = nil, err
}

func (m *message) endArrival() {
	if m.transfer != nil {
		m.conn.endTransfer(m.transfer)
	}
	if m.conn != nil && m.request != 0 {
		delete(m.conn.requests, m.request)
	}
}

// drop releases m, which has no taker, and its share of the credit.
func (m *message) drop() {
	p, held := m.peer, m.amount().Minus()
	m.unlist()
	m.endArrival()
	m.payload.Release()
	p.messages.Remove(&m.node)
	p.account.Hold(held)
	p.unexpected.Add(held)
	*m = message{}
	p.ep.domain.messages.put(m)

	p.ep.inbox.easeStarved()
	for s := range p.Sessions() {
		if c := s.Handler().(*conn); c.window.Low() {
			c.grantSoon()
		}
	}
	p.ForgetIfIdle()
}
