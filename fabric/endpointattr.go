package fabric

import (
	"cmp"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/queue"
)

// EndpointAttr configures an [Endpoint] (fi_ep_attr, fi_tx_attr, fi_rx_attr and fi_ep_bind). The zero
// value is a good one.
type EndpointAttr struct {
	// Source is the endpoint's own address, as in [Hints]. Empty means Info.Source, or for Dial, any.
	Source string
	// Listener is a socket opened earlier, perhaps to reserve its port, for an RDM endpoint to adopt in
	// place of Source. Once the endpoint has opened it owns the socket, and closes it. Providers other
	// than tcp only take its address.
	Listener net.Listener
	// Advertise is the host, or host:port, to put in an RDM endpoint's Name, if peers reach it through NAT. A host
	// name is resolved once. Empty means FI_TCP_ADVERTISE, which gives a host for all endpoints and listeners, each
	// with its own port, or else an address of this host. Only tcp names use it.
	Advertise string

	// AV, TxCQ, RxCQ and EQ may be shared with other endpoints. For each that is nil the endpoint opens
	// one of its own, and closes it.
	AV         *av.Vector
	TxCQ, RxCQ *cq.Queue
	EQ         *eq.Queue
	// TxCounter counts sends and remote accesses, and RxCounter receives. Both are optional.
	TxCounter, RxCounter *cq.Counter
	// RecvQueue, if set, supplies all the receives of a MSG endpoint. RxCQ then defaults to its CQ.
	RecvQueue *RecvQueue
	// Token comes back in the endpoint's events.
	Token any

	// PeerTimeout is how long a peer may be absent or silent before what depends on it fails, and how
	// long Close waits. Zero means 10 s.
	PeerTimeout time.Duration
	// HandshakeTimeout is how long a peer that was reached may take to answer, if it may be a C program,
	// which answers only when it polls, or a listener that has yet to accept. Zero means 6 PeerTimeouts.
	HandshakeTimeout time.Duration
	// NoGather writes each send before its call returns, unless it has the flag More. By default the later
	// sends of a burst are coalesced into one write, at the next poll, at a size limit or by a short timer.
	NoGather bool

	// TxDepth is how many transmits to one peer may be pending. Zero means 4096.
	TxDepth int
	// RxDepth is how many receives may be posted. Zero means 1,048,576.
	RxDepth int
	// PeerBytes and PeerEnvelopes are each peer's credit, in bytes and in messages: how much this endpoint
	// holds of its unexpected messages, which no receive has matched. Beyond the bytes a send is a rendezvous,
	// and completes after its match. Beyond the messages it waits at the sender. Zero means 4 MiB and 4096,
	// and on a long path the bytes grow with the round trip, up to a sixteenth of MaxKeptBytes.
	PeerBytes, PeerEnvelopes int
	// MaxKeptBytes caps the credit of all peers together, apart from 32 KiB that each always has.
	// Zero means 1 GiB.
	MaxKeptBytes int
	// MaxPeers is the number of peers beyond which dials are rejected. Zero means 65,536.
	MaxPeers int
	// MaxHandshakes is how many incoming connections may be in their handshake. Beyond it the oldest is
	// dropped. Zero means 1024.
	MaxHandshakes int
}

func (a *EndpointAttr) limits() []limit {
	return []limit{
		timeLimit("PeerTimeout", a.PeerTimeout), timeLimit("HandshakeTimeout", a.HandshakeTimeout),
		{"TxDepth", a.TxDepth}, {"RxDepth", a.RxDepth}, {"PeerBytes", a.PeerBytes}, {"PeerEnvelopes", a.PeerEnvelopes},
		{"MaxKeptBytes", a.MaxKeptBytes}, {"MaxPeers", a.MaxPeers}, {"MaxHandshakes", a.MaxHandshakes},
	}
}

// newEndpoint returns an endpoint that lacks only its provider's side, and the attributes for that.
func (d *Domain) newEndpoint(t EndpointType, a *EndpointAttr) (*Endpoint, driver.EndpointAttr, error) {
	if err := d.usable(a.limits()...); err != nil {
		return nil, driver.EndpointAttr{}, err
	}
	e := &Endpoint{domain: d, loop: d.loop, info: d.fabric.info}
	e.info.Type = t
	e.timeout = min(orDefault(a.PeerTimeout, defaultPeerTimeout), longestTimeout)
	attr := driver.EndpointAttr{
		Source: strings.TrimSpace(a.Source), Advertise: strings.TrimSpace(a.Advertise), Changed: &e.changed, NoCoalesce: a.NoGather, GrowsCredit: a.PeerBytes == 0,
		PeerTimeout:      e.timeout,
		HandshakeTimeout: min(orDefault(a.HandshakeTimeout, handshakeTimeouts*e.timeout), longestTimeout),
		TxDepth:          orDefault(a.TxDepth, defaultTxDepth),
		RxDepth:          orDefault(a.RxDepth, defaultRxDepth),
		PeerBytes:        orDefault(a.PeerBytes, defaultPeerBytes),
		PeerEnvelopes:    orDefault(a.PeerEnvelopes, defaultPeerEnvelopes),
		MaxKeptBytes:     orDefault(a.MaxKeptBytes, defaultMaxKeptBytes),
		MaxPeers:         orDefault(a.MaxPeers, defaultMaxPeers),
		MaxHandshakes:    orDefault(a.MaxHandshakes, defaultMaxHandshakes),
	}
	if err := errors.Join(e.share(a, &attr), e.bind(a, &attr), e.adopt(a, &attr)); err != nil {
		return nil, attr, d.fabric.wrap("open endpoint", err)
	}
	return e, attr, nil
}

func (e *Endpoint) share(a *EndpointAttr, attr *driver.EndpointAttr) error {
	switch {
	case a.RecvQueue == nil:
		return nil
	case a.RecvQueue.ep == nil:
		return errNotOpened("receive queue")
	case e.info.Type != MSG:
		return fault.Invalid("only MSG endpoints share a RecvQueue")
	}
	e.sharesRecvs, attr.Shared = true, a.RecvQueue.ep.inner
	a.RxCQ = cmp.Or(a.RxCQ, a.RecvQueue.CQ())
	return e.domain.owns("RecvQueue", a.RecvQueue.ep.loop)
}

// bind takes the caller's queues, and opens the rest.
func (e *Endpoint) bind(a *EndpointAttr, attr *driver.EndpointAttr) error {
	d := e.domain
	newCQ := func() *queue.Waitable[cq.Entry] { return d.newCQ(0) }
	e.table = givenOrOwned(e, (*addr.Table)(a.AV), func() *addr.Table { return d.newTable(0) })
	e.txCQ = givenOrOwned(e, (*queue.Waitable[cq.Entry])(a.TxCQ), newCQ)
	e.rxCQ = givenOrOwned(e, (*queue.Waitable[cq.Entry])(a.RxCQ), newCQ)
	e.events = givenOrOwned(e, (*queue.Waitable[eq.Event])(a.EQ), func() *queue.Waitable[eq.Event] {
		return queue.New[eq.Event](progress.New(), defaultEQSize, nil)
	})
	if e.events.Loop() == nil {
		return errNotOpened("event queue")
	}
	txCounter, txErr := d.counter("TxCounter", a.TxCounter)
	rxCounter, rxErr := d.counter("RxCounter", a.RxCounter)
	attr.AV, attr.Events = e.table, driver.Events{Queue: e.events, Token: a.Token}
	attr.Tx, attr.Rx = driver.Completions{CQ: e.txCQ, Counter: txCounter}, driver.Completions{CQ: e.rxCQ, Counter: rxCounter}
	if err := cmp.Or(txErr, rxErr, d.owns("AV", e.table.Loop()), d.owns("TxCQ", e.txCQ.Loop()), d.owns("RxCQ", e.rxCQ.Loop())); err != nil {
		return err
	}
	d.loop.Lock()
	defer d.loop.Unlock()
	if e.table.Closed() || e.txCQ.Closed() || e.rxCQ.Closed() {
		return fault.Closed("address vector or completion queue")
	}
	return nil
}

func givenOrOwned[T interface {
	comparable
	io.Closer
}](e *Endpoint, given T, open func() T) T {
	var none T
	if given == none {
		given = open()
		e.owned = append(e.owned, given)
	}
	return given
}

func (e *Endpoint) adopt(a *EndpointAttr, attr *driver.EndpointAttr) (err error) {
	if a.Listener == nil {
		return nil
	}
	if e.info.Type != RDM {
		return fault.Invalid("only an RDM endpoint adopts a Listener; for MSG, set ListenAttr.Listener")
	}
	e.owned = append(e.owned, a.Listener)
	attr.Adopt = a.Listener
	attr.Source, err = adoptedSource(a.Listener, attr.Source)
	return err
}

func adoptedSource(l net.Listener, source string) (string, error) {
	bound, ok := l.Addr().(*net.TCPAddr)
	switch {
	case source != "":
		return "", fault.Invalid("both Source and Listener are set")
	case !ok:
		return "", fault.Invalid("the Listener is on network %q, not on tcp", l.Addr().Network())
	}
	return bound.String(), nil
}
