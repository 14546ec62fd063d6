package engine

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"sync"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/pages"
)

// endpoint implements driver.Endpoint, for RDM, for MSG and for a shared receive queue.
type endpoint struct {
	driver.EndpointAttr
	domain *domain
	name   string
	inbox  *inbox
	serial uint64 // numbers transmits in the order posted
	stats  driver.Stats
	burst  burst

	peers    map[*peer]struct{}
	conns    int
	byRecord []*peer // by addr.Record.Index

	// An RDM endpoint has these.
	id       uint64
	listener driver.Listener
	byID     map[uint64]*peer
	rivals   map[string]*peer // peers that claim the name of a connected one
	dials    sync.WaitGroup

	newcomers map[*link.Hello]struct{} // dials that are being answered, and will be peers

	// A MSG endpoint has these.
	only       *peer
	onlyRecord *addr.Record
	ended      error // what receives get from now on

	recvQueue   bool // it only supplies other endpoints' receives
	closing     bool
	undelivered tally
}

func (d *domain) newEndpoint(a driver.EndpointAttr) *endpoint {
	a.PeerBytes = pages.Most(a.PeerBytes) // a peer may claim all of it for one message
	e := &endpoint{EndpointAttr: a, domain: d, peers: make(map[*peer]struct{})}
	if shared, ok := a.Shared.(*endpoint); ok {
		e.inbox = shared.inbox
	} else {
		e.inbox = &inbox{owner: e}
	}
	return e
}

func (d *domain) OpenEndpoint(a driver.EndpointAttr) (driver.Endpoint, error) {
	e := d.newEndpoint(a)
	e.id, e.byID, e.newcomers = random(), make(map[uint64]*peer), make(map[*link.Hello]struct{})
	named := make(chan struct{})
	defer close(named)
	listener, err := d.transport.Listen(driver.ListenAttr{
		DomainAttr: driver.DomainAttr{Logger: d.logger},
		Source:     a.Source, Adopt: a.Adopt, MaxHandshakes: a.MaxHandshakes, Timeout: a.PeerTimeout,
	}, func(r link.Request) {
		<-named
		e.answer(r)
	})
	if err != nil {
		return nil, err
	}
	e.listener, e.name = listener, listener.Name()
	d.locked(func() { e.AV.Join(e) })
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
		Name: name, Hello: link.Hello{Type: driver.MSG, Data: data}, Source: a.Source,
		Timeout: a.PeerTimeout, Patience: a.HandshakeTimeout,
	})
	switch {
	case err == nil:
		e, err := d.connected(l, name, answer.Local, a)
		return e, answer.Data, err
	case ctx.Err() != nil:
		return nil, nil, fault.New(fault.ErrCanceled, "%w", ctx.Err())
	}
	return nil, answer.Data, dialError(err)
}

func (d *domain) Accept(p connreq.Pending, data []byte, a driver.EndpointAttr) (driver.Endpoint, error) {
	r, ok := p.(link.Request)
	if !ok {
		p.Refuse("the listener is of another provider than its domain")
		return nil, fault.Invalid("the request is of another provider")
	}
	l, err := r.Accept(d.transport, link.Hello{Type: driver.MSG, Data: data})
	if err != nil {
		return nil, dialError(err)
	}
	return d.connected(l, r.Peer(), r.Hello().Local, a)
}

// connected makes the MSG endpoint of a link whose handshake is done.
func (d *domain) connected(l link.Link, peerName, ownName string, a driver.EndpointAttr) (driver.Endpoint, error) {
	e := d.newEndpoint(a)
	e.name = ownName
	err := fault.Closed("domain")
	d.locked(func() {
		e.only, e.onlyRecord = e.newPeer(), e.AV.HoldApart(peerName)
		e.only.records = []*addr.Record{e.onlyRecord}
		var c *conn
		if c, err = e.only.start(l); err != nil {
			e.AV.Release(e.onlyRecord)
			return
		}
		e.only.conn = c
		c.open()
		e.Events.Raise(eq.Event{Kind: eq.Connected, Addr: e.only.source(), Peer: peerName})
	})
	if e.only == nil {
		l.Close()
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

func (e *endpoint) Name() string       { return e.name }
func (e *endpoint) Peer() *addr.Record { return e.onlyRecord }

func (e *endpoint) Stats() driver.Stats {
	s := e.stats
	s.Peers = len(e.peers)
	s.RxPosted = e.inbox.waiting
	for p := range e.peers {
		s.KeptMessages += p.kept.envelopes
		s.KeptBytes += p.kept.bytes
		if p.connecting != nil {
			s.Dialling++
		}
		for t := range p.waiting.All() {
			s.TxWaiting++
			s.TxWaitingBytes += t.size
		}
		for _, c := range p.conns {
			for _, t := range c.out.offers {
				s.TxWaiting++
				s.TxWaitingBytes += t.size
			}
		}
		if p.conn != nil && p.conn.opened {
			s.Connections++
		}
	}
	return s
}

func (e *endpoint) wrap(op string, p *peer, err error) error {
	if err == nil {
		return nil
	}
	name := ""
	if p != nil {
		name = p.name()
	}
	return fault.Wrap(e.domain.provider, op, name, err)
}

// random returns an unpredictable number other than zero.
func random() uint64 {
	var b [8]byte
	for {
		_, _ = rand.Read(b[:]) // it cannot fail
		if n := binary.LittleEndian.Uint64(b[:]); n != 0 {
			return n
		}
	}
}
