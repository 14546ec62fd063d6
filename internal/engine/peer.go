package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/flow"
	"github.com/go-ofi/gofabric/internal/engine/peers"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/list"
)

// peer is the operations to and from another endpoint. It implements peers.User.
type peer struct {
	*peers.Peer
	ep   *endpoint
	key  uint64 // its messages' source in matching
	conn *conn  // the open one that transmits take, or nil

	queue        stage // transmits that have not started
	waiting      stage // messages from before those, which lack credit
	pending      stage // transmits that have not completed, oldest first
	pendingBytes int
	needed       time.Time // since when they have waited for a session
	connects     list.List[connect]
	waiters      driver.Waiters
	trouble

	account    flow.Account
	messages   list.List[message] // all of its that are held here, oldest first
	unexpected flow.Amount        // those of them that no receive has
	directed   list.List[receive] // posted for it alone
	tombstones list.List[receive]
	devices    *deviceUse // or nil
}

func (e *endpoint) newPeer(known *peers.Peer) peers.User {
	e.inbox.sources++
	return &peer{
		Peer: known, ep: e, key: e.inbox.sources,
		account: e.inbox.pool.NewAccount(flow.Amount{Messages: e.PeerEnvelopes, Bytes: e.PeerBytes}),
	}
}

func userOf(known *peers.Peer) *peer {
	if known == nil {
		return nil
	}
	return known.User.(*peer)
}

// known returns the peer that a transmit to r would go to, or nil if there is none yet.
func (e *endpoint) known(r *addr.Record) *peer {
	if r == nil {
		return e.only
	}
	return userOf(e.peers.Find(r))
}

// peerFor is known, but makes the peer if need be.
func (e *endpoint) peerFor(r *addr.Record) (*peer, error) {
	if r == nil {
		return e.only, nil
	}
	known, err := e.peers.For(r)
	return userOf(known), err
}

// addressed returns the Source of a transmit that was posted to r, which may be any of p's names.
func (p *peer) addressed(r *addr.Record) av.Addr {
	if r != nil && r.In(p.ep.AV) {
		return av.Addr(r.Handle())
	}
	return p.Source()
}

var errRemoved = fault.Canceled(errors.New("its address was removed"))

// Removed implements addr.User.
func (e *endpoint) Removed(r *addr.Record) {
	p := userOf(e.peers.Find(r))
	if p == nil {
		return
	}
	for _, posted := range directedAt(p) {
		if posted.record == r {
			posted.fail(errRemoved)
		}
	}
	p.waiters.Notify()
	p.Removed(r)
}

// directedAt returns the receives that are posted for these peers alone, oldest first.
func directedAt(peers ...*peer) (found []*receive) {
	for _, p := range peers {
		found = slices.AppendSeq(found, p.directed.All())
	}
	slices.SortFunc(found, func(a, b *receive) int { return cmp.Compare(a.Age, b.Age) })
	return found
}

func (p *peer) Wanted() (*addr.Record, time.Time) {
	if t := p.queue.First(); t != nil {
		return t.record, cmp.Or(p.needed, time.Now())
	}
	if k := p.connects.First(); k != nil {
		return k.record, k.began
	}
	return nil, time.Time{}
}

func (p *peer) Sending() bool { return p.pending.Len() > 0 }
func (p *peer) Idle() bool    { return p.pending.Len()+p.messages.Len()+p.directed.Len() == 0 }
func (p *peer) Dialling()     { p.lost = nil }

func (p *peer) Forgotten() {
	p.dropTombstones()
	p.waiters.Notify()
}

func (p *peer) Split(r *addr.Record, to peers.User) {
	for _, posted := range directedAt(p) {
		if posted.record == r {
			posted.redirect(to.(*peer))
		}
	}
	to.(*peer).unreported = p.unreported
	p.waiters.Notify()
}

func (p *peer) Absorb(user peers.User) {
	other := user.(*peer)
	for t := range other.queue.All() {
		t.leave()
		t.peer, t.stage = p, &p.queue
		p.queue.Insert(&t.node, t, func(later *transmit) bool { return later.serial > t.serial })
	}
	for t := other.pending.Pop(); t != nil; t = other.pending.Pop() {
		p.pending.Insert(&t.byAge, t, func(later *transmit) bool { return later.serial > t.serial })
	}
	for k := other.connects.Pop(); k != nil; k = other.connects.Pop() {
		k.peer = p
		p.connects.Push(&k.node, k)
	}
	p.pendingBytes += other.pendingBytes
	p.needed = cmp.Or(p.needed, other.needed)
	p.lostBefore, p.unreported = p.lostBefore || other.lostBefore, cmp.Or(p.unreported, other.unreported)

	moved := directedAt(other)
	if p.messages.Len()+other.messages.Len() > 0 { // the receives of each may match the other's messages
		moved = directedAt(other, p)
	}
	p.adoptMessages(other)
	for r := range other.tombstones.All() {
		r.redirect(p)
	}
	for _, r := range moved {
		r.redirect(p)
	}
	p.ep.inbox.announce()
	if p.conn != nil {
		p.endConnects(nil)
		p.conn.Block()
		p.conn.Wake()
		p.conn.Watch()
	}
}

func (p *peer) adoptMessages(other *peer) {
	for m := other.messages.Pop(); m != nil; m = other.messages.Pop() {
		m.peer, m.place.Source = p, p.key
		p.messages.Insert(&m.node, m, func(later *message) bool { return later.place.Age > m.place.Age })
		m.side().unexpected.Reindex()
	}
	p.unexpected.Add(other.unexpected)
	p.account.Absorb(&other.account)
}
