package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/flow"
	"github.com/go-ofi/gofabric/internal/engine/match"
	"github.com/go-ofi/gofabric/internal/engine/peers"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/pages"
	"github.com/go-ofi/gofabric/internal/wire"
)

// endpoint implements driver.Endpoint, for RDM, for MSG and for a shared receive queue.
type endpoint struct {
	domain *domain
	inbox  *inbox
	// lastConn is where the last transmit went, which was posted to lastTo.
	lastConn *conn
	lastTo   *addr.Record
	closing  bool
	ended    error // what a MSG endpoint's receives get from now on
	stats    driver.Stats
	driver.EndpointAttr

	name      string
	peers     *peers.Directory
	only      *peer                  // a MSG endpoint's
	transmits match.Posted[transmit] // those that Cancel can find
	serial    uint64                 // numbers transmits in the order posted

	copying     int  // streams to and from devices
	recvQueue   bool // it only supplies other endpoints' receives
	undelivered tally
}

func (d *domain) newEndpoint(a driver.EndpointAttr) *endpoint {
	a.PeerBytes = pages.Most(a.PeerBytes) // a peer may claim all of it for one message
	e := &endpoint{EndpointAttr: a, domain: d}
	if shared, ok := a.Shared.(*endpoint); ok {
		e.inbox = shared.inbox
	} else {
		e.inbox = &inbox{owner: e, depth: a.RxDepth, pool: flow.Pool{Cap: a.MaxKeptBytes}}
	}
	e.peers = peers.New(peers.Config{
		EndpointAttr: &e.EndpointAttr, Transport: d.transport, Sessions: d.sessions, Logger: d.logger,
		NewUser: e.newPeer, Changed: e.Changed.Notify,
	})
	return e
}

func (d *domain) OpenEndpoint(a driver.EndpointAttr) (_ driver.Endpoint, err error) {
	e := d.newEndpoint(a)
	if e.name, err = e.peers.Listen(); err != nil {
		return nil, err
	}
	d.sessions.Locked(func() {
		d.endpoints[e] = struct{}{}
		e.AV.Join(e)
	})
	d.logger.Info("endpoint open", "name", e.name)
	return e, nil
}

func (d *domain) OpenRecvQueue(a driver.EndpointAttr) (driver.Endpoint, error) {
	e := d.newEndpoint(a)
	e.recvQueue = true
	return e, nil
}

func (d *domain) Dial(ctx context.Context, name string, data []byte, a driver.EndpointAttr) (driver.Endpoint, []byte, error) {
	l, answer, err := d.transport.Dial(ctx, link.DialAttr{
		Name: name, Host: a.Host, Own: wire.Handshake{Type: driver.MSG, Data: data}, Source: a.Source,
		Timeout: a.PeerTimeout, Patience: a.HandshakeTimeout, PeerTimeout: a.PeerTimeout,
	})
	if deadline, ok := ctx.Deadline(); ok && err != nil && time.Until(deadline) <= 0 {
		<-ctx.Done() // a socket can see the deadline before the context does
	}
	switch {
	case err == nil:
		e, err := d.connected(l, cmp.Or(answer.At, name), answer.Local, a)
		return e, answer.Data, err
	case ctx.Err() != nil:
		return nil, nil, fault.Waiting(fault.Canceled(ctx.Err()), "a connection: "+err.Error())
	}
	return nil, answer.Data, dialError(err)
}

func (d *domain) Accept(p connreq.Pending, data []byte, a driver.EndpointAttr) (driver.Endpoint, error) {
	r, ok := p.(link.Request)
	if !ok {
		p.Refuse("the listener is of another provider than its domain")
		return nil, fault.Invalid("the request is of another provider")
	}
	if timed, ok := r.(link.Timed); ok {
		timed.SetPeerTimeout(a.PeerTimeout)
	}
	l, err := r.Accept(d.transport, wire.Handshake{Type: driver.MSG, Data: data})
	if err != nil {
		return nil, dialError(err)
	}
	return d.connected(l, r.Peer(), r.Handshake().Local, a)
}

// dialError makes sure that a transport's error matches a sentinel.
func dialError(err error) error {
	if peers.IsFinal(err) || errors.Is(err, fault.ErrUnreachable) {
		return err
	}
	return fault.New(fault.ErrUnreachable, "%w", err)
}

// connected makes the MSG endpoint of a link whose handshake is done.
func (d *domain) connected(l link.Link, peerName, ownName string, a driver.EndpointAttr) (driver.Endpoint, error) {
	e, started, err := d.newEndpoint(a), false, fault.Closed("domain")
	e.name = ownName
	d.sessions.Locked(func() {
		var p *peers.Peer
		started = true
		if p, err = e.peers.Connected(l, peerName); err == nil {
			e.only, d.endpoints[e] = userOf(p), struct{}{}
			e.Events.Raise(eq.Event{Kind: eq.Connected, Addr: p.Source(), Peer: peerName})
		}
	})
	if !started {
		l.Close()
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

func (e *endpoint) Name() string { return e.name }

func (e *endpoint) Peer() *addr.Record {
	if e.only == nil {
		return nil
	}
	return e.only.Record()
}

func (e *endpoint) wrap(op string, p *peer, err error) error {
	if err == nil {
		return nil
	}
	name := ""
	if p != nil {
		name = p.Name()
	}
	return fault.Wrap(e.domain.provider, op, name, err)
}
