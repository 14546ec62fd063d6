package peers

import (
	"errors"
	"io"
	"slices"

	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

// This file decides which sessions an RDM endpoint keeps.
//
// Between Go peers every dial is accepted, and the endpoint with the greater id chooses: it speaks on one session,
// and ends the others. The lesser end answers on that one. Nothing else is sent before, so crossed dials lose
// nothing, whatever names they used. With an adapted peer the choice is made in the handshake, by its rules.

// maxSessionsPerPeer bounds the sessions that wait to be chosen.
const maxSessionsPerPeer = 8

var (
	errReplaced  = errors.New("the peer has connected anew, so it has restarted or given up on this connection")
	errDuplicate = errors.New("there is another connection to this peer")
)

// conn is a session as its peer's owner sees it, and implements session.Owner.
type conn struct {
	*session.Session
	peer *Peer
	sessionEnd
	via string // link.Adapted.Via
	resumer
	routing *routing // or nil
}

// sessionEnd names one end of a session. An endpoint that sends to itself has both.
type sessionEnd struct {
	token   wire.Token
	dialled bool // by this end
}

// introduction is what a hello, or an adapted peer's handshake, has told of the other end.
type introduction struct {
	link.Identity
	id              uint64
	token, replaces wire.Token
	adapted         *link.Adapted
	paths           []string
}

func (in *introduction) entitledTo(name string) bool { return in.Covers == nil || in.Covers(name) }

// identified returns the peer that has in's id. Every dialler is told that id, so credentials count for more.
func (d *Directory) identified(in *introduction) *Peer {
	p := d.byID[in.id]
	if p == nil || in.adapted != nil || p.principal != in.Principal && (d.named(p.Name()) != p || !in.entitledTo(p.Name())) {
		return nil
	}
	return p
}

// start makes a session of a link that has been started.
func (p *Peer) start(l link.Link, preface []byte, resumable bool) *conn {
	limits := l.Limits()
	limits.Resumable = limits.Resumable && resumable
	c := &conn{Session: p.User.NewSession(limits), peer: p}
	p.conns = append(p.conns, c)
	p.dir.sessions++
	if c.Start(c, l, preface); p.dir.closing {
		c.Shutdown()
	}
	return c
}

// introduce is start for an RDM peer.
func (p *Peer) introduce(l link.Link, preface []byte, in *introduction, dialled bool) *conn {
	d := p.dir
	c := p.start(l, preface, d.byToken[sessionEnd{in.token, dialled}] == nil)
	c.sessionEnd = sessionEnd{in.token, dialled}
	if len(p.conns) == 1 {
		p.id, p.principal, p.knownGo = in.id, in.Principal, in.adapted == nil
	}
	if in.adapted != nil {
		c.via = in.adapted.Via
	} else if d.byID[in.id] == nil {
		d.byID[in.id] = p
	}
	if c.Limits().Resumable {
		d.byToken[c.sessionEnd] = c
	}
	c.startRoute(in)
	return c
}

// arbitrate opens c, ends it, or leaves it for the peer to choose.
func (c *conn) arbitrate(in *introduction) {
	p, own := c.peer, c.peer.dir.id
	self, old := in.adapted == nil && in.id == own, p.current
	switch {
	case len(p.conns) > maxSessionsPerPeer, self && c.dialled && old != nil:
		c.End(errDuplicate)
	case in.adapted != nil || self:
		if old == nil && (c.dialled || !self) {
			c.choose()
		}
		c.open()
	case own < in.id:
	case old == nil, old.token == in.replaces, !c.dialled && old.IsSuspended() && !old.IsOpen():
		c.choose()
	default:
		old.Probe()
		c.Dismiss(errDuplicate) // the answer tells the dialler which peer its name leads to
	}
}

func (c *conn) choose() {
	if old := c.peer.current; old != nil {
		old.End(errReplaced)
	}
	c.peer.current = c
	c.Choose()
}

func (c *conn) open() {
	if c.Open(); c.peer.current == c {
		c.peer.stopDialling()
	}
	c.Watched()
}

// Heard implements session.Owner.
func (c *conn) Heard() {
	if c.peer.current != c {
		c.choose()
	}
	c.open()
}

// Retired implements session.Owner.
func (c *conn) Retired() {
	c.peer.current = nil
	c.peer.Advance()
}

// Ended implements session.Owner.
func (c *conn) Ended(cause error) {
	p, d := c.peer, c.peer.dir
	c.stopResuming()
	c.stopRoute()
	d.sessions--
	if d.byToken[c.sessionEnd] == c {
		delete(d.byToken, c.sessionEnd)
	}
	if p.conns = slices.DeleteFunc(p.conns, func(other *conn) bool { return other == c }); len(p.conns) == 0 {
		p.disown()
	}
	chosen, hungUp := p.current == c, errors.Is(cause, io.EOF)
	if chosen {
		p.current = nil
	}
	if !c.IsOpen() && p.effort != nil && !hungUp && !errors.Is(cause, errDuplicate) {
		p.effort.cause = cause
	}
	if p.current == nil && (chosen || !hungUp) {
		p.gaveUp = c.token
	}
	d.Changed()
	if len(p.conns) > 0 || p.busy > 0 || !p.yieldToRival() {
		p.Advance()
	}
}

// disown drops what was true only while p had a session.
func (p *Peer) disown() {
	d := p.dir
	if d.byID[p.id] == p {
		delete(d.byID, p.id)
	}
	for _, name := range p.claims {
		if d.rivals[name] == p {
			delete(d.rivals, name)
		}
	}
	p.id, p.claims = 0, nil
}

func (p *Peer) endSessions(cause error) {
	for _, c := range slices.Clone(p.conns) {
		c.End(cause)
	}
}
