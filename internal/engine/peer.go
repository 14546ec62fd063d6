package engine

import (
	"slices"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/list"
)

// peer is another endpoint, under all the names that are known to reach it. It outlives its connections.
type peer struct {
	ep      *endpoint
	key     uint64         // its messages' source in matching
	records []*addr.Record // held; never empty once it is in use

	id         uint64 // while it has conns
	knownGo    bool
	conn       *conn   // the one that transmits use
	conns      []*conn // that, and those that are not chosen yet, only receive, or are saying goodbye
	connecting *connecting
	needed     time.Time // since when transmits have waited for a connection that it has begun itself
	admitting  int       // dials of its own that are being answered
	lastConn   uint64    // the Hello.Conn of the last connection given up
	reconnects bool      // it has lost a connection before
	lost       error     // a loss that no directed receive has been told of

	queue        list.List[transmit] // not started
	waiting      list.List[transmit] // messages from before those, held back by the allowance
	pending      int                 // transmits that have not completed
	pendingBytes int
	failing      bool // its transmits are being failed together
	lostInjects  tally

	kept     amount // its messages that wait here
	directed int    // receives posted for it alone
}

func (e *endpoint) newPeer() *peer {
	e.inbox.sources++
	p := &peer{ep: e, key: e.inbox.sources}
	e.peers[p] = struct{}{}
	return p
}

// bound returns the peer that has r, or nil.
func (e *endpoint) bound(r *addr.Record) *peer {
	if r == nil || r.Index() >= len(e.byRecord) {
		return nil
	}
	return e.byRecord[r.Index()]
}

// peerFor returns the peer that an operation names, which is nil for a receive from any.
func (e *endpoint) peerFor(r *addr.Record) (*peer, error) {
	if r == nil {
		return e.only, nil
	}
	if p := e.bound(r); p != nil {
		return p, nil
	}
	if !r.Inserted() {
		return nil, fault.Invalid("the address is a source of another endpoint; insert its name to use it here")
	}
	p := e.newPeer()
	p.bind(e.AV.Hold(r.Name()))
	return p, nil
}

// bind gives p a record that is held for it.
func (p *peer) bind(r *addr.Record) {
	e := p.ep
	if missing := r.Index() + 1 - len(e.byRecord); missing > 0 {
		e.byRecord = append(e.byRecord, make([]*peer, missing)...)
	}
	e.byRecord[r.Index()] = p
	p.records = append(p.records, r)
}

func (p *peer) unbind(r *addr.Record) {
	p.ep.byRecord[r.Index()] = nil
	p.records = slices.DeleteFunc(p.records, func(other *addr.Record) bool { return other == r })
}

// record returns the name that the user knows p by, if there is one.
func (p *peer) record() *addr.Record {
	if len(p.records) > 1 {
		for _, r := range p.records {
			if r.Inserted() {
				return r
			}
		}
	}
	return p.records[0]
}

func (p *peer) source() av.Addr { return av.Addr(p.record().Handle()) }
func (p *peer) name() string    { return p.record().Name() }

// addressed returns the Source of a transmit that was posted to r, which may be any of p's names.
func (p *peer) addressed(r *addr.Record) av.Addr {
	if r != nil && r.In(p.ep.AV) {
		return av.Addr(r.Handle())
	}
	return p.source()
}

// Removed implements addr.User.
func (e *endpoint) Removed(r *addr.Record) {
	p := e.bound(r)
	if p == nil {
		return
	}
	for _, posted := range e.inbox.directedAt(p) {
		if posted.record == r {
			posted.Withdraw(fault.New(fault.ErrCanceled, "its address was removed"))
		}
	}
	if p.unbind(r); len(p.records) == 0 || len(p.conns) > 0 {
		p.bind(e.AV.Hold(r.Name())) // its messages still need a source, and the name may be inserted again
	}
	p.forgetIfIdle()
}

// claim binds a name from a handshake to p, which has a connection. If another connected peer has that
// name, it has restarted or is behind another NAT. A verified name proves the former; else time will tell.
func (p *peer) claim(name string, verified bool) {
	e := p.ep
	other := e.bound(e.AV.Find(name))
	if other != nil && other != p && verified {
		other.endConns(errReplaced)
		other = e.bound(e.AV.Find(name))
	}
	switch {
	case other == nil:
		p.bind(e.AV.Hold(name))
	case other == p:
	case len(other.conns) == 0:
		other.keepOnly(name)
		p.absorb(other)
	default:
		if len(p.records) == 0 {
			p.bind(e.AV.HoldApart(name))
		}
		if e.rivals == nil {
			e.rivals = make(map[string]*peer)
		}
		e.rivals[name] = p
		for _, c := range other.conns {
			c.probe()
		}
	}
}

// yieldToRival hands p, which has lost its last connection, to a peer that has claimed its name.
func (p *peer) yieldToRival() (yielded bool) {
	for _, r := range p.records {
		if rival := p.ep.rivals[r.Name()]; rival != nil && rival != p && r == p.ep.AV.Find(r.Name()) {
			delete(p.ep.rivals, r.Name())
			p.keepOnly(r.Name())
			rival.absorb(p)
			return true
		}
	}
	return false
}

// keepOnly splits off p's other names. With its connection gone, they may no longer reach one endpoint.
func (p *peer) keepOnly(names ...string) {
	if len(p.records) < 2 {
		return
	}
	e := p.ep
	posted := e.inbox.directedAt(p)
	for _, r := range slices.Clone(p.records) {
		if slices.Contains(names, r.Name()) {
			continue
		}
		p.unbind(r)
		split := e.newPeer()
		split.bind(r)
		for _, receive := range posted {
			if receive.record == r {
				receive.redirect(split)
			}
		}
		split.forgetIfIdle()
	}
}

// absorb makes other, which has no connection, one with p.
func (p *peer) absorb(other *peer) {
	e := p.ep
	other.stopConnecting()
	delete(e.peers, other)
	for _, r := range other.records {
		p.bind(r)
	}
	for t := other.queue.Pop(); t != nil; t = other.queue.Pop() {
		t.peer = p
		p.enqueueInOrder(t)
	}
	p.pending += other.pending
	p.pendingBytes += other.pendingBytes
	p.reconnects = p.reconnects || other.reconnects
	if other.kept.envelopes > 0 {
		e.inbox.reassign(other, p)
	}
	p.kept.add(other.kept)
	e.inbox.announceKept()
	for _, r := range e.inbox.directedAt(other, p) {
		r.redirect(p)
	}
	if p.conn != nil {
		p.conn.markDirty()
		p.conn.watch()
	}
}

func (p *peer) enqueueInOrder(t *transmit) {
	prev := p.queue.Last()
	for prev != nil && prev.serial > t.serial {
		prev = prev.node.Prev()
	}
	if prev == nil {
		p.queue.InsertAfter(nil, &t.node, t)
	} else {
		p.queue.InsertAfter(&prev.node, &t.node, t)
	}
}

// forgetIfIdle drops a peer that nothing depends on, and that the user cannot name.
func (p *peer) forgetIfIdle() {
	busy := len(p.conns) + p.admitting + p.pending + p.kept.envelopes + p.directed
	if busy > 0 || p.connecting != nil || p == p.ep.only || p.record().Inserted() {
		return
	}
	p.forget()
}

// forget leaves p its records, for the errors and entries that still name it.
func (p *peer) forget() {
	e := p.ep
	if _, known := e.peers[p]; !known {
		return
	}
	delete(e.peers, p)
	for _, r := range p.records {
		if p != e.only {
			e.byRecord[r.Index()] = nil
		}
		e.AV.Release(r)
	}
}
