package peers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

const (
	reasonClosing = "the endpoint is closing"
	// A dialler is safe for helloGrace from being dropped to make room for another, among so many beyond the limit.
	helloGrace = 250 * time.Millisecond
	helloRush  = 1024
)

// answer handles a dial. It runs in the transport's goroutine, without the lock.
func (d *Directory) answer(r link.Request) {
	if at := r.Handshake().At; at != "" { // the dialler may be the new owner of an address
		ctx, cancel := context.WithTimeout(context.Background(), d.PeerTimeout/10)
		d.AV.Recheck(ctx, at)
		cancel()
	}
	if adapted := r.Handshake().Adapted; adapted != nil {
		d.answerAdapted(r, adapted)
		return
	}
	d.accept(r, func(g *greeting) {
		if oldest := d.greetings.First(); d.greetings.Len() >= d.MaxHandshakes &&
			(time.Since(oldest.began) > helloGrace || d.greetings.Len() >= d.MaxHandshakes+helloRush) {
			oldest.close()
		}
		g.listed = true
		d.greetings.Push(&g.node, g)
		g.await(d.PeerTimeout, func(h wire.Hello) { d.answerHello(g, h) }, func(err error) {
			d.Logger.Debug("dial dropped before its session", "from", r.Peer(), "cause", err)
		})
	})
}

// accept runs without the lock. It calls then under the lock, unless it fails.
func (d *Directory) accept(r link.Request, then func(*greeting)) {
	l, err := r.Accept(d.Transport, wire.Handshake{Type: driver.RDM})
	if err == nil {
		d.adopt(l, func() bool { return true }, func(g *greeting, startErr error) {
			if err = startErr; err == nil {
				then(g)
			}
		})
	}
	if err != nil {
		d.Logger.Warn("cannot accept", "peer", r.Peer(), "cause", err)
	}
}

// adopt runs without the lock. Under it, it starts l if that is wanted. Otherwise it closes l.
func (d *Directory) adopt(l link.Link, wanted func() bool, then func(*greeting, error)) {
	started := false
	d.Sessions.Locked(func() {
		if started = wanted(); started {
			then(d.greet(l))
		}
	})
	if !started {
		l.Close()
	}
}

func (d *Directory) answerHello(g *greeting, h wire.Hello) {
	if h.Verb == wire.Resume || h.Verb == wire.Rejoin {
		d.answerResume(g, h)
		return
	}
	if h.Verb == wire.Join {
		d.answerJoin(g, h)
		return
	}
	if len(d.paths) > 0 && !g.link.Limits().Resumable { // TLS admits peers on the first path alone
		g.say(wire.Hello{Verb: wire.Refuse, Text: "this path is for peers that first meet at " + d.name})
		return
	}
	identity, err := g.link.Identify(h.Text)
	if err == nil && (h.Verb != wire.Open || h.ID == 0) {
		err = wire.Violation("its hello is malformed")
	}
	in := &introduction{Identity: identity, id: h.ID, token: h.Token, replaces: h.Replaces, paths: h.Paths}
	answer := wire.Hello{Verb: wire.Refuse}
	if err != nil {
		answer.Text = err.Error()
	} else if answer.Text = d.refusal(in); answer.Text == "" {
		d.accepted(g, in, wire.Hello{Verb: wire.Accept, ID: d.id, Text: d.name, Paths: d.paths}.Append(nil))
		return
	}
	if answer.Text == reasonClosing { // its successor may be about to start
		answer.Verb = wire.Retry
	}
	d.Logger.Info("dial refused", "peer", h.Text, "reason", answer.Text)
	g.say(answer)
}

// refusal returns why a dial is refused, or "".
func (d *Directory) refusal(in *introduction) string {
	p := d.identified(in)
	if p == nil && in.entitledTo(in.Name) {
		p = d.named(in.Name)
	}
	switch isNew := p == nil || len(p.conns) > 0 && p.id != in.id && !in.Verified; {
	case d.closing && (p == nil || !p.User.Sending()):
		return reasonClosing
	case isNew && len(d.peers) >= d.MaxPeers:
		return fmt.Sprintf("the endpoint has %d peers, which is all that its MaxPeers allows", len(d.peers))
	}
	return ""
}

// answerAdapted keeps the peer from being dialled until the answer is out.
func (d *Directory) answerAdapted(r link.Request, a *link.Adapted) {
	in := &introduction{Identity: link.Identity{Name: a.Name, Verified: true}, id: a.ID, adapted: a}
	var p *Peer
	refusal := reasonClosing
	d.Sessions.Locked(func() {
		if refusal = d.refusal(in); refusal != "" {
			return
		}
		if p = d.named(a.Name); p == nil {
			p = d.newPeer()
			p.bind(d.AV.Hold(a.Name))
		}
		if p.busy > 0 || p.effort != nil && a.Yields && p.current == nil ||
			p.id == a.ID && slices.ContainsFunc(p.conns, func(c *conn) bool { return c.via == a.Via }) {
			refusal = errDuplicate.Error()
			return
		}
		p.stopDialling()
		p.busy++
	})
	if refusal != "" {
		d.Logger.Info("dial refused", "peer", a.Name, "reason", refusal)
		r.Refuse(refusal)
		return
	}
	d.accept(r, func(g *greeting) { d.accepted(g, in, nil) })
	d.Sessions.Locked(func() {
		p.busy--
		if _, known := d.peers[p]; known {
			p.Advance()
		}
	})
}

// accepted makes a session of a link that the peer dialled.
func (d *Directory) accepted(g *greeting, in *introduction, answer []byte) {
	if in.id == d.id {
		in.Alias = "" // to take that name over would stop the very dial that is being answered
	}
	names := slices.DeleteFunc([]string{in.Name, in.Alias}, func(name string) bool { return name == "" || !in.entitledTo(name) })
	p := d.identified(in)
	if p == nil {
		p = d.unconnected(in, names)
	}
	c := p.introduce(g.link, answer, in, false)
	for _, name := range names {
		if p.claim(name, in.Verified || name == in.Alias); in.Verified || name == in.Alias {
			c.reach(name)
		}
	}
	p.standApart(in.Name)
	c.SetRoundTrip(g.took())
	g.handOver(c.Sink())
	c.arbitrate(in)
}

// unconnected returns the peer that a new identity takes over, by name, or else a new one.
func (d *Directory) unconnected(in *introduction, names []string) *Peer {
	for _, name := range names {
		switch p := d.named(name); {
		case p == nil:
		case in.adapted != nil && p.id == in.id:
			return p
		case len(p.conns) == 0:
			p.keepOnly(names...)
			return p
		}
	}
	return d.newPeer()
}
