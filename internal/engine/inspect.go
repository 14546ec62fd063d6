package engine

import (
	"cmp"
	"fmt"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/wire"
)

// This file shows an operator what is going on.

func (e *endpoint) Stats() driver.Stats {
	s := e.stats
	s.Peers, s.RxPosted = e.peers.Len(), e.inbox.posted
	for known := range e.peers.All() {
		p := userOf(known)
		s.KeptMessages += p.unexpected.Messages
		s.KeptBytes += p.unexpected.Bytes
		if p.IsDialling() {
			s.Dialling++
		}
		if p.conn == nil {
			continue
		}
		s.Connections++
		for _, waiting := range []*stage{&p.waiting, &p.conn.requesting} {
			for t := range waiting.All() {
				s.TxWaiting++
				s.TxWaitingBytes += t.size
			}
		}
	}
	return s
}

// Peers implements driver.Connector.
func (e *endpoint) Peers() []driver.PeerStats {
	all := make([]driver.PeerStats, 0, e.peers.Len())
	for known := range e.peers.All() {
		p := userOf(known)
		s := driver.PeerStats{
			Addr: p.Source(), Name: p.Name(), TxPending: p.pending.Len(),
			KeptMessages: p.unexpected.Messages, KeptBytes: p.unexpected.Bytes,
		}
		if t := p.pending.First(); t != nil {
			s.OldestPending, s.Waiting = progress.Now()-t.posted, t.waitsFor()
		}
		if c := p.conn; c != nil {
			s.Unconfirmed = c.Unconfirmed()
			path := c.Path()
			s.Protocol, s.Certificates = cmp.Or(path.Protocol, fmt.Sprint("gofabric ", wire.Version)), path.Certificates
			path.Provider, path.Local, path.Remote = cmp.Or(path.Provider, e.domain.provider), cmp.Or(path.Local, e.name), cmp.Or(path.Remote, p.Name())
			path.BytesSent, path.BytesReceived, path.Err = c.Position(), c.ReceivedBytes(), c.LastDown()
			for _, each := range p.Paths(path) {
				s.Paths = append(s.Paths, each.PathStats)
			}
		} else if err := p.DialFailure(); err != nil {
			s.Paths = []driver.PathStats{{Provider: e.domain.provider, Remote: p.Name(), Err: err}}
		}
		all = append(all, s)
	}
	return all
}

// Waiting implements driver.Connector.
func (e *endpoint) Waiting(to *addr.Record) string {
	if p := e.known(to); p != nil && p.pending.Len() > 0 {
		return p.pending.First().waitsFor()
	}
	return ""
}

func (p *peer) waitsForSession() string {
	if err := p.DialFailure(); err != nil {
		return "a connection; the last attempt: " + err.Error()
	}
	return "a connection; the peer has not answered, so it may be stopped, or behind a firewall"
}

func (t *transmit) waitsFor() string {
	p := t.peer
	switch c := cmp.Or(t.conn, p.conn); {
	case c == nil:
		return p.waitsForSession()
	case c.IsSuspended():
		return "a new connection, since the last broke: " + c.LastDown().Error()
	case t.stage == &p.waiting:
		return "credit: the peer holds all the unexpected messages that it allows, and must post receives"
	case t.stage == &c.requesting && t.kind == driver.OpSendTagged:
		return fmt.Sprintf("the peer to post a receive for tag %#x", t.tag)
	case t.stage == &c.requesting:
		return "the peer to post a receive"
	case t.paced && t.transfer != 0 && t.offset == t.limit:
		return "the peer's device"
	case t.stream != nil && !t.stream.Ended() && t.stream.Ahead() == nil, c.responseWaitsForDevice(t):
		return "its device"
	case t.stage == &c.reading:
		return "the peer's response"
	case t.stage == &p.queue && t != p.pending.First():
		return "earlier operations, which wait for " + p.pending.First().waitsFor()
	case t.stage == &c.awaiting, t.stage == nil, c.HasRoom():
		return "the peer's acknowledgement"
	}
	return "the peer to read what was sent before; it may be stopped, or the network slow"
}

func (c *conn) responseWaitsForDevice(t *transmit) bool {
	x := c.responseTo(t)
	return x != nil && x.got == x.limit()
}

func (r *receive) waitsFor() string {
	if m := r.message; m != nil && (m.conn == nil || m.transfer != nil && m.transfer.got == m.transfer.limit()) {
		return "its device, to take a message from " + m.peer.Name()
	}
	if r.message != nil {
		return "the rest of a message from " + r.message.peer.Name()
	}
	text := "a message"
	if r.kind == driver.OpRecvTagged {
		text = fmt.Sprintf("a message with tag %#x", r.Tag)
	}
	if r.from != nil && r.from.conn == nil {
		text += " from a peer that is not connected"
	}
	if n := r.box.sides[0].unexpected.Len() + r.box.sides[wire.Tagged].unexpected.Len(); n > 0 {
		text += fmt.Sprintf("; %d that have arrived do not match", n)
	}
	return text
}
