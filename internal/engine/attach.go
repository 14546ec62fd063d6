package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-ofi/gofabric/internal/link"
)

// This file decides which connections an RDM endpoint keeps.
//
// Between Go peers every dial is accepted, and the endpoint with the greater id chooses: it sends its first
// Credit on one connection, and closes the others. The lesser end answers that Credit with its own. Nothing
// else is sent before, so crossed dials lose nothing, whatever names they used.
//
// With a C peer the choice is made in the handshake, by C's rules.

const (
	reasonClosing = "the endpoint is closing"
	// maxConnsPerPeer bounds the connections that wait to be chosen.
	maxConnsPerPeer = 8
)

var (
	errReplaced  = errors.New("the peer has connected anew, so it has restarted or given up on this connection")
	errDuplicate = errors.New("there is another connection to this peer")
)

// answer handles a dial to e. It runs in the transport's goroutine, without the lock.
func (e *endpoint) answer(r link.Request) {
	h := r.Hello()
	refusal := reasonClosing
	var reserved *peer
	e.domain.locked(func() { reserved, refusal = e.admit(&h) })
	if refusal != "" {
		e.domain.logger.Info("dial refused", "peer", h.Name, "reason", refusal)
		r.Refuse(refusal)
		return
	}
	l, err := r.Accept(e.domain.transport, link.Hello{Type: h.Type, ID: e.id, Name: e.name})
	e.domain.locked(func() {
		delete(e.newcomers, &h)
		if err != nil {
			e.domain.logger.Warn("cannot accept", "peer", h.Name, "cause", err)
		}
		if err == nil && (!e.closing || e.stats.TxPending > 0) {
			e.accepted(l, &h)
			l = nil
		}
		if reserved != nil {
			reserved.admitting--
			if _, known := e.peers[reserved]; known {
				reserved.advance()
			}
		}
	})
	if err == nil && l != nil {
		l.Close()
	}
}

// admit returns why a dial is refused, or "". It keeps a C peer from being dialled until the answer is out.
func (e *endpoint) admit(h *link.Hello) (reserved *peer, refusal string) {
	p := e.bound(e.AV.Find(h.Name))
	if known := e.byID[h.ID]; known != nil && !h.Foreign {
		p = known
	}
	isNew := p == nil || len(p.conns) > 0 && p.id != h.ID && !h.Verified
	switch {
	case e.closing && (p == nil || p.pending == 0):
		return nil, reasonClosing
	case isNew && len(e.peers)+len(e.newcomers) >= e.MaxPeers:
		return nil, fmt.Sprintf("the endpoint has %d peers, which is all that its MaxPeers allows", len(e.peers)+len(e.newcomers))
	case !h.Foreign:
		if isNew {
			e.newcomers[h] = struct{}{}
		}
		return nil, ""
	case p == nil:
		p = e.newPeer()
		p.bind(e.AV.Hold(h.Name))
	case p.admitting > 0, p.connecting != nil && h.Yields && p.conn == nil,
		p.id == h.ID && slices.ContainsFunc(p.conns, func(c *conn) bool { return c.via == h.Via }):
		return nil, errDuplicate.Error()
	}
	p.stopConnecting()
	p.admitting++
	return p, ""
}

// accepted attaches a connection that the peer dialled.
func (e *endpoint) accepted(l link.Link, h *link.Hello) {
	p := e.byID[h.ID]
	if p == nil || h.Foreign {
		p = e.unconnected(h)
	}
	c, err := p.start(l)
	if err != nil {
		e.domain.logger.Warn("cannot accept", "peer", h.Name, "cause", err)
		if len(p.records) == 0 {
			p.forget()
		}
		return
	}
	c.identify(h)
	p.claim(h.Name, h.Verified)
	if h.Alias != "" {
		p.claim(h.Alias, true)
	}
	c.arbitrate(h, false)
}

// unconnected returns the peer that a new identity takes over, by name, or else a new one.
func (e *endpoint) unconnected(h *link.Hello) *peer {
	for _, name := range []string{h.Name, h.Alias} {
		p := e.bound(e.AV.Find(name))
		switch {
		case p == nil:
		case h.Foreign && p.id == h.ID:
			return p
		case len(p.conns) == 0:
			p.keepOnly(h.Name, h.Alias)
			return p
		}
	}
	return e.newPeer()
}

// dialled attaches a connection that p's attempt has made.
func (p *peer) dialled(l link.Link, h link.Hello) {
	e, k := p.ep, p.connecting
	owner := e.byID[h.ID]
	switch {
	case owner != nil && !h.Foreign:
	case len(p.conns) == 0 || p.id == h.ID:
		owner = p
	default: // whoever had this name before is still connected
		owner = e.newPeer()
	}
	c, err := owner.start(l)
	if err != nil {
		if len(owner.records) == 0 {
			owner.forget()
		}
		p.dialFailed(h, err)
		return
	}
	c.identify(&h)
	if owner != p {
		// The name leads to owner now, so any connection that p has is stale, or another's.
		owner.admitting++
		p.handOver(owner, k.name)
		owner.admitting--
		if owner.connecting == nil && (owner.conn == nil || !owner.conn.opened) {
			owner.connecting = k
		}
	}
	if h.Verified && h.Name != "" {
		owner.claim(h.Name, false)
	}
	c.arbitrate(&h, true)
}

// handOver gives p's name and queue to owner.
func (p *peer) handOver(owner *peer, name string) {
	p.admitting++ // so that it is neither dialled nor forgotten meanwhile
	p.endConns(errReplaced)
	p.admitting--
	p.keepOnly(name)
	owner.absorb(p)
}

func (c *conn) identify(h *link.Hello) {
	p := c.peer
	c.nonce, c.via = h.Conn, h.Via
	p.id, p.knownGo = h.ID, !h.Foreign
	if !h.Foreign {
		c.ep.byID[h.ID] = p
	}
}

// arbitrate opens c, closes it, or leaves it for the peer to choose.
func (c *conn) arbitrate(h *link.Hello, dialled bool) {
	e, p := c.ep, c.peer
	if len(p.conns) > maxConnsPerPeer {
		c.end(errDuplicate)
		return
	}
	self := !c.foreign && h.ID == e.id
	switch {
	case c.foreign, self:
		if p.conn == nil && (dialled || !self) {
			p.conn = c
		} else if dialled && self {
			c.end(errDuplicate)
			return
		}
		c.open()
	case e.id < h.ID:
	case p.conn != nil && p.conn.nonce != h.Replaces:
		p.conn.probe()
		c.end(errDuplicate)
	default:
		c.choose()
	}
}

// choose makes c the peer's connection, and says so with a first Credit.
func (c *conn) choose() {
	if old := c.peer.conn; old != nil {
		old.end(errReplaced)
	}
	c.peer.conn = c
	c.grantSoon()
}

// open lets operations flow.
func (c *conn) open() {
	e, p := c.ep, c.peer
	c.opened = true
	c.grantSoon()
	if p.conn != c {
		return
	}
	p.stopConnecting()
	p.lost = nil
	e.stats.Connects++
	if p.reconnects {
		e.stats.Reconnects++
	}
	e.domain.logger.Info("connected", "peer", p.name(), "c_libfabric", c.foreign)
}
