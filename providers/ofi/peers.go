//go:build ofi && linux && cgo

package ofi

import (
	"slices"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// mostRemoved is how many removed peers stay in C's vector, where removal may cut off what is on its way.
const mostRemoved = 64

type peer struct {
	name    string
	record  *addr.Record
	addr    libfabric.Addr // NoAddr on a MSG endpoint, or if C has refused the name
	removed bool
	reached bool // C has taken a transmit

	queue  fifo.Queue[*operation] // transmits that C does not have yet
	inC    int
	writes []*operation // those of inC that change memory
	split  *operation   // the one of those that goes in two parts; nothing follows it meanwhile
	listed bool         // in the endpoint's blocked

	// refusedSince is when C began to answer EAGAIN, with nothing under way that would make room.
	refusedSince, retryAt time.Time
	// lossReported says that an inject has failed, with no success since.
	lossReported bool
}

func (p *peer) handle() av.Addr {
	if p == nil {
		return av.Any
	}
	return av.Addr(p.record.Handle())
}

// due reports whether something is to be handed to C.
func (p *peer) due() bool { return p.queue.Len() > 0 || p.split != nil && p.split.part == tailDue }

func (p *peer) pending() int { return p.queue.Len() + p.inC }

// peerOf returns the peer of an operation, which is nil for any sender.
func (e *endpoint) peerOf(r *addr.Record) (*peer, error) {
	if r == nil {
		return e.connection, nil
	}
	p := e.peers[r.Index()]
	if p.addr == libfabric.NoAddr && e.c != nil {
		return p, e.introduce(p)
	}
	return p, nil
}

// Inserted implements addr.EagerUser. C names a sender only if it knew of it when the message came.
func (e *endpoint) Inserted(r *addr.Record) {
	if missing := r.Index() + 1 - len(e.peers); missing > 0 {
		e.peers = append(e.peers, make([]*peer, missing)...)
	}
	p := &peer{name: r.Name(), addr: libfabric.NoAddr}
	if i := slices.IndexFunc(e.removed, func(old *peer) bool { return old.name == p.name }); i >= 0 {
		p = e.removed[i]
		e.removed = slices.Delete(e.removed, i, i+1)
	}
	p.record, p.removed, e.peers[r.Index()] = r, false, p
	e.stats.Peers++
	_, _ = e.peerOf(r) // an operation on it tries again, and reports a failure
}

// introduce inserts p in C's vector.
func (e *endpoint) introduce(p *peer) error {
	raw, err := e.domain.form.toRaw(p.name)
	if err == nil && e.resident != nil {
		err = e.resident.meet(p.name)
	}
	if err != nil {
		return err
	}
	a, err := e.c.Insert(raw)
	if err != nil {
		return fault.New(fault.ErrUnreachable, "C libfabric refuses the name, or has no room for more peers: %w", err)
	}
	p.addr, e.byAddr[a] = a, p
	e.domain.rearm()
	return nil
}

// Removed implements addr.User.
func (e *endpoint) Removed(r *addr.Record) {
	p := e.peers[r.Index()]
	e.peers[r.Index()], p.removed = nil, true
	e.stats.Peers--
	for _, o := range e.pending(func(o *operation) bool { return o.peer == p && o.kind().Receives() }) {
		o.withdraw(fault.New(fault.ErrCanceled, "its peer was removed from the address vector"))
	}
	e.removed = append(e.removed, p)
	if len(e.removed) <= mostRemoved {
		return
	}
	if i := slices.IndexFunc(e.removed, func(old *peer) bool { return old.pending() == 0 }); i >= 0 {
		if old := e.removed[i]; old.addr != libfabric.NoAddr {
			delete(e.byAddr, old.addr)
			e.domain.warn("removing an address", e.c.Remove(old.addr))
		}
		e.removed = slices.Delete(e.removed, i, i+1)
	}
}

// sender returns the peer that C names in a completion, or nil.
func (e *endpoint) sender(r *libfabric.Result) *peer {
	if e.connection != nil {
		return e.connection
	}
	if p := e.byAddr[r.Source]; p != nil && !p.removed {
		return p
	}
	return nil
}
