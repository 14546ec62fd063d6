package peers

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/uptime"
	"github.com/go-ofi/gofabric/internal/wire"
)

// This file lends a session to its transport's link.Route. A private address may be someone else's, so a further
// link is never shown the token: each end proves that it has it, for the one name that was dialled.

const reasonNoSession = "another endpoint has that address here"

// routing is a session's part in that.
type routing struct {
	route link.Route
	joins map[*effort]struct{}
}

func (c *conn) startRoute(in *introduction) {
	d := c.peer.dir
	if router, ok := d.Transport.(link.Router); ok && len(in.paths) > 0 && in.id != d.id && c.Limits().Resumable {
		c.routing = &routing{joins: make(map[*effort]struct{})}
		c.routing.route = router.Route(routed{c}, d.listener, in.paths)
	}
}

func (c *conn) stopRoute() {
	if r := c.routing; r != nil {
		for k := range r.joins {
			k.stop()
		}
		r.route.Close()
	}
}

// Watched implements session.Owner.
func (c *conn) Watched() {
	if c.routing != nil && c.IsOpen() {
		c.routing.route.Watch()
	}
}

// Paths describes the ways to p, given what is known of its session's link.
func (p *Peer) Paths(current link.Path) []link.Path {
	if p.current == nil || p.current.routing == nil {
		return []link.Path{current}
	}
	return p.current.routing.route.Paths(current)
}

// proof binds a verb to a Join: to its nonce, its purpose, and the name that was dialled.
func (c *conn) proof(verb wire.Verb, join *wire.Hello) wire.Token {
	mac := hmac.New(sha256.New, c.token[:])
	fmt.Fprint(mac, verb, join.Replaces, join.Generation, join.Text)
	return wire.Token(mac.Sum(nil))
}

func (c *conn) proves(verb wire.Verb, join *wire.Hello, shown wire.Token) bool {
	want := c.proof(verb, join)
	return hmac.Equal(want[:], shown[:])
}

// routed implements link.Session.
type routed struct{ *conn }

func (r routed) Dialled() bool              { return r.dialled }
func (r routed) Peer() string               { return r.peer.Name() }
func (r routed) Move(l link.Link) link.Sink { return r.Session.Move(l, r.dialled) }

func (r routed) After(d time.Duration, work func()) *time.Timer {
	return r.peer.dir.Sessions.After(d, work)
}

func (r routed) Join(name string, purpose uint64, done func(link.Link, error) link.Sink) {
	d := r.peer.dir
	join := wire.Hello{Verb: wire.Join, ID: d.id, Replaces: newToken(), Generation: purpose, Text: name}
	join.Token = r.proof(wire.Join, &join)
	k := &effort{at: name, joining: true, deadline: uptime.Start(min(d.PeerTimeout/3, 2*time.Second)+4*r.RoundTrip(), nil)}
	r.routing.joins[k] = struct{}{}
	end := func(l link.Link, err error) link.Sink {
		delete(r.routing.joins, k)
		k.deadline.Stop()
		return done(l, err)
	}
	d.dial(k, attempt{
		hello: func() wire.Hello { return join },
		answered: func(g *greeting, answer wire.Hello) {
			if !r.proves(wire.Accept, &join, answer.Token) {
				g.fail(errors.New(reasonNoSession))
			} else if sink := end(g.link, nil); sink != nil {
				g.handOver(sink)
			} else {
				g.close()
			}
		},
		adapted: func(g *greeting, _ *link.Adapted) {
			g.close()
			end(nil, errors.New(reasonNoSession))
		},
		failed: func(err error) { end(nil, err) },
	})
}

func (d *Directory) answerJoin(g *greeting, join wire.Hello) {
	var c *conn
	if p := d.byID[join.ID]; p != nil {
		for _, candidate := range p.conns {
			if candidate.routing != nil && !candidate.dialled && candidate.proves(wire.Join, &join, join.Token) {
				c = candidate
			}
		}
	}
	if c == nil {
		g.say(wire.Hello{Verb: wire.Refuse, Text: reasonNoSession})
		return
	}
	sink, err := c.routing.route.Joined(g.link, join.Text, join.Generation)
	answer := wire.Hello{Verb: wire.Accept, Token: c.proof(wire.Accept, &join)}
	if err != nil {
		answer = wire.Hello{Verb: wire.Retry, Text: err.Error()}
	}
	if sink == nil {
		g.say(answer)
	} else {
		g.sayAndHandOver(answer, sink)
	}
}
