package peers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/uptime"
	"github.com/go-ofi/gofabric/internal/wire"
)

const (
	firstBackoff   = time.Millisecond
	longestBackoff = 100 * time.Millisecond
)

// effort is the attempts to reach one name.
type effort struct {
	record   *addr.Record // that was posted to, or nil for one that resumes a session
	at       string       // the canonical name that has answered, or is to
	deadline *uptime.Timer
	others   []string // more names that are known to reach the peer
	joining  bool
	backoff  time.Duration
	cause    error  // of the last failure
	cancel   func() // ends the attempt under way; nil between attempts
}

func (k *effort) name() string {
	if k.record == nil {
		return k.at
	}
	return k.record.Name()
}

func (k *effort) stop() {
	if k == nil {
		return
	}
	if k.deadline.Stop(); k.cancel != nil {
		k.cancel()
		k.cancel = nil
	}
}

// attempt is one dial of an effort. Unless that is stopped, one of the last three is called, under the lock.
type attempt struct {
	patience time.Duration // for the handshake, if the peer may be slow in good health
	hello    func() wire.Hello
	answered func(g *greeting, answer wire.Hello)
	adapted  func(g *greeting, a *link.Adapted)
	failed   func(err error)
}

func (d *Directory) dial(k *effort, a attempt) {
	ctx, cancel := context.WithCancel(context.Background())
	// The last attempt too has time for an answer, or its cause would be silence.
	delay, timeout := k.backoff, max(k.deadline.Left()-k.backoff, d.PeerTimeout/20)
	attr := link.DialAttr{
		Name: k.name(), Own: wire.Handshake{Type: driver.RDM}, From: d.listener,
		Timeout: timeout, Patience: max(a.patience, timeout), PeerTimeout: d.PeerTimeout, Others: k.others, Joining: k.joining,
	}
	if k.record != nil {
		attr.Host = k.record.Host()
	}
	k.cancel = cancel
	k.backoff = max(firstBackoff, min(2*k.backoff, longestBackoff, d.PeerTimeout/20))
	wanted := func() bool { return ctx.Err() == nil }
	failed := func(err error) {
		k.cancel, k.cause = nil, err
		d.Logger.Debug("dial failed", "peer", k.name(), "cause", err)
		a.failed(err)
	}

	d.dials.Go(func() {
		defer cancel()
		if !sleep(ctx, delay) {
			return
		}
		l, theirs, err := d.Transport.Dial(ctx, attr)
		if err != nil {
			d.Sessions.Locked(func() {
				if wanted() {
					failed(err)
				}
			})
			return
		}
		d.adopt(l, wanted, func(g *greeting, err error) {
			switch k.at = cmp.Or(theirs.At, attr.Name); {
			case err != nil:
				failed(err)
			case theirs.Adapted != nil:
				k.cancel = nil
				a.adapted(g, theirs.Adapted)
			default:
				k.cancel = g.close
				g.say(a.hello())
				g.await(max(k.deadline.Left(), d.PeerTimeout/20), func(answer wire.Hello) {
					if k.cancel = nil; answer.Verb == wire.Accept {
						a.answered(g, answer)
					} else if answer.Verb == wire.Retry {
						g.fail(errors.New(answer.Text))
					} else {
						g.fail(wire.Handshake{Reason: answer.Text}.Refusal())
					}
				}, failed)
			}
		})
	})
}

func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// IsFinal reports whether a dial has failed in a way that another would too.
func IsFinal(err error) bool {
	return errors.Is(err, fault.ErrRejected) || errors.Is(err, fault.ErrUnsupported) ||
		errors.Is(err, fault.ErrAccess) || errors.Is(err, fault.ErrInvalid)
}

// Advance dials p if it needs a session and none is on its way, or gives up.
func (p *Peer) Advance() {
	d, k := p.dir, p.effort
	candidate := slices.ContainsFunc(p.conns, func(c *conn) bool { return !c.IsOpen() })
	if p.current != nil || p.busy > 0 || candidate || k != nil && k.cancel != nil || p.pinned {
		return
	}
	wanted, since := p.User.Wanted()
	switch {
	case wanted == nil:
		p.stopDialling()
		p.ForgetIfIdle()
		return
	case k == nil:
		// The last tenth is for the verdict to arrive within PeerTimeout.
		waited := time.Since(since)
		if waited > 2*d.PeerTimeout { // which only a freeze of this process explains
			waited = 0
		}
		k = &effort{record: wanted, deadline: uptime.Start(d.PeerTimeout/10*9-waited, nil)}
		p.effort = k
		if p.User.Dialling(); len(p.conns) == 0 {
			p.keepOnly(k.name())
		}
	case k.deadline.Left() <= k.backoff:
		p.giveUp(fault.New(fault.ErrUnreachable,
			"no connection within %v (PeerTimeout); the last attempt: %w", d.PeerTimeout, cmp.Or(k.cause, errHandshakeCut)))
		return
	}
	p.open(k)
}

// open makes one attempt at a new session.
func (p *Peer) open(k *effort) {
	d, token := p.dir, newToken()
	a := attempt{
		hello: func() wire.Hello {
			return wire.Hello{Verb: wire.Open, ID: d.id, Token: token, Replaces: p.gaveUp, Text: d.name, Paths: d.paths}
		},
		answered: func(g *greeting, answer wire.Hello) {
			if identity, err := g.link.Identify(answer.Text); err != nil {
				g.fail(err)
			} else {
				p.dialled(g, &introduction{Identity: identity, id: answer.ID, token: token, paths: answer.Paths})
			}
		},
		adapted: func(g *greeting, a *link.Adapted) { p.dialled(g, &introduction{id: a.ID, adapted: a}) },
		failed: func(err error) {
			if IsFinal(err) && p.current == nil {
				p.giveUp(err)
				return
			}
			if fault.IsRefusal(err) {
				p.User.Refused(err)
			}
			p.Advance()
		},
	}
	if !p.knownGo {
		a.patience = d.HandshakeTimeout
	}
	d.dial(k, a)
}

// dialled makes a session of the link that p's effort has made.
func (p *Peer) dialled(g *greeting, in *introduction) {
	d, k := p.dir, p.effort
	d.AV.Reached(k.record, k.at)
	owner := d.identified(in)
	switch {
	case owner != nil:
	case len(p.conns) == 0 || p.id == in.id:
		owner = p
	default: // whoever had this name before is still connected
		owner = d.newPeer()
	}
	c := owner.introduce(g.link, nil, in, true)
	k.cause = nil
	c.reach(k.at)
	c.SetRoundTrip(g.took())
	if owner != p {
		// The name leads to owner now, so any session that p has is stale, or another's.
		owner.busy++
		p.handOver(owner, k.name())
		owner.busy--
		if owner.effort == nil && (owner.current == nil || !owner.current.IsOpen()) {
			owner.effort, k.deadline = k, uptime.Start(k.deadline.Left(), nil)
		}
	}
	c.OpenBy(k.deadline)
	if in.Verified && in.entitledTo(in.Name) {
		owner.claim(in.Name, false)
	}
	g.handOver(c.Sink())
	c.arbitrate(in)
}

// handOver gives p's name and queue to owner.
func (p *Peer) handOver(owner *Peer, name string) {
	p.busy++
	p.endSessions(errReplaced)
	p.busy--
	p.keepOnly(name)
	owner.absorb(p)
}

func (p *Peer) giveUp(err error) {
	p.dir.Logger.Warn("cannot connect", "peer", p.Name(), "cause", err)
	p.stopDialling()
	p.User.Unreachable(err)
	p.ForgetIfIdle()
}

func (p *Peer) stopDialling() {
	p.effort.stop()
	p.effort = nil
}
