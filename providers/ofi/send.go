//go:build ofi && linux && cgo

package ofi

import (
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/atomics"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// longestRetry paces the posts to a peer that is absent, since C dials again on each.
const longestRetry = 20 * time.Millisecond

func (e *endpoint) Room(to *addr.Record) error {
	_, err := e.roomFor(to)
	return err
}

func (e *endpoint) roomFor(to *addr.Record) (*peer, error) {
	if e.c == nil {
		return nil, e.transmitErr
	}
	p, err := e.peerOf(to)
	if err == nil && p.pending() >= e.attr.TxDepth {
		err = fault.ErrAgain
	}
	return p, err
}

func (e *endpoint) postTransmit(op *driver.Op) error {
	p, err := e.roomFor(op.Peer)
	if err == nil {
		err = e.checkSupport(op)
	}
	if err != nil {
		return err
	}
	o := e.newOperation()
	o.accept(op, p)
	e.stats.TxPending++
	if op.Flags&driver.RemoteData != 0 {
		o.request.Flags |= libfabric.RemoteData
		o.request.Data = op.Data
	}
	// Without an order among accesses, only its delivery shows that a write is out of the way.
	if op.Flags&driver.Delivery != 0 || o.writes() && (op.Flags&driver.Local == 0 || !e.domain.allAfterWrite || !e.domain.software) {
		o.request.Flags |= libfabric.DeliveryComplete
	}
	if op.Kind >= driver.OpWrite {
		if err := o.aim(op); err != nil {
			o.fail(err)
			return nil
		}
	}
	if op.Len == 0 && e.domain.emptyHangs {
		if op.Kind == driver.OpRead {
			e.finishTransmit(o, nil)
			return nil
		}
		o.request.Flags &^= libfabric.DeliveryComplete // it is in the peer's own queue once it is posted
	}
	p.queue.Push(o)
	if p.queue.Len() == 1 {
		e.push(p)
	}
	e.list(p)
	return nil
}

// list has polls push p, if there is a need.
func (e *endpoint) list(p *peer) {
	if p.due() && !p.listed {
		p.listed, e.blocked = true, append(e.blocked, p)
		e.domain.rearm()
	}
}

func (e *endpoint) checkSupport(op *driver.Op) error {
	if op.Flags&driver.Delivery != 0 && e.domain.info.Type == driver.DGRAM {
		return fault.New(fault.ErrUnsupported, "datagrams are not acknowledged, so the flag Delivery needs an RDM or MSG endpoint")
	}
	if op.Kind < driver.OpAtomic {
		return nil
	}
	if limit := e.c.AtomicLimit(op.Kind, op.Atomic, op.Datatype); op.Len > limit*op.Datatype.Size() {
		return fault.New(fault.ErrUnsupported, "this provider can %v at most %d elements of %v at once", op.Atomic, limit, op.Datatype)
	}
	return nil
}

// writes reports whether o changes the peer's memory and brings nothing back.
func (o *operation) writes() bool { return o.kind() == driver.OpWrite || o.kind() == driver.OpAtomic }

// aim sets the remote pieces. It refuses what their Remotes show to be wrong, which C would answer by ending
// the connection, or not at all.
func (o *operation) aim(op *driver.Op) error {
	var needs driver.Access
	if !o.writes() {
		needs |= driver.RemoteRead
	}
	if op.Kind == driver.OpWrite || op.Kind >= driver.OpAtomic && op.Atomic != atomics.Read {
		needs |= driver.RemoteWrite
	}
	o.request.Pieces, o.request.Atomic, o.request.Datatype = o.pieces[:0], op.Atomic, op.Datatype
	for _, p := range op.Pieces {
		r, start := p.Remote, p.Remote.Base+p.Offset
		switch size := uint64(p.Len); {
		case start < p.Offset, start+size < start, (r.Len != 0 || r.Access != 0) && p.Offset+size > r.Len:
			return fault.New(fault.ErrAccess, "%d bytes at offset %d do not lie in the region, which has %d", p.Len, p.Offset, r.Len)
		case r.Access != 0 && needs&^r.Access != 0:
			return fault.New(fault.ErrAccess, "the region does not allow it; see RegionAttr.RemoteRead and RemoteWrite")
		}
		o.request.Pieces = append(o.request.Pieces, libfabric.Piece{Addr: start, Key: r.Key, Len: p.Len})
		o.watched = o.watched || op.Kind == driver.OpWrite && r.Access&driver.Watched != 0 && !o.ep.domain.software
	}
	if o.watched && op.Len > 1 {
		o.part = body
	}
	return nil
}

// push hands C as much of p's queue as it takes.
func (e *endpoint) push(p *peer) (worked bool) {
	if worked = p.pushTail(); p.tailIsDue() {
		return e.refused(p)
	}
	for p.queue.Len() > 0 {
		o := *p.queue.At(0)
		if o.mustWait() {
			return worked
		}
		if !p.reached && e.resident != nil && !e.resident.mayTransmit(p.name) {
			return e.refused(p) || worked
		}
		taken, err := o.submit()
		if !taken {
			return e.refused(p) || worked
		}
		p.queue.Pop()
		worked = true
		if err != nil {
			o.fail(err)
			continue
		}
		e.transmitsInC++
		if p.inC++; o.writes() {
			p.writes = append(p.writes, o)
		}
		if o.part == body {
			p.split = o
		}
		p.reached, p.refusedSince = true, time.Time{}
	}
	return worked
}

// refused notes an EAGAIN, which is all that C says of a peer that is connecting, absent or stuck. It
// reports whether it has given up on the peer.
func (e *endpoint) refused(p *peer) bool {
	onlyTail := p.inC == 1 && p.tailIsDue() // which counts as in C, though C has none of it
	if p.inC > 0 && !onlyTail || e.transmitsInC >= e.domain.attrs.TxSize {
		p.refusedSince = time.Time{}
		return false
	}
	now := time.Now()
	if p.refusedSince.IsZero() {
		p.refusedSince = now
	}
	waited := now.Sub(p.refusedSince)
	if waited < e.attr.PeerTimeout {
		p.retryAt = now.Add(min(waited/patience, longestRetry))
		return false
	}
	p.refusedSince, p.lossReported = time.Time{}, false
	cause := fault.New(fault.ErrUnreachable, "it took nothing for %v (PeerTimeout); check that it runs, under this name and provider", e.attr.PeerTimeout)
	if onlyTail {
		p.split.fail(cause)
	}
	for p.queue.Len() > 0 {
		p.queue.Pop().fail(cause)
	}
	return true
}

func (e *endpoint) pushBlocked() (worked bool) {
	now := time.Now()
	e.blocked = slices.DeleteFunc(e.blocked, func(p *peer) bool {
		if !now.Before(p.retryAt) {
			worked = e.push(p) || worked
		}
		if p.listed = p.due(); !p.listed {
			p.refusedSince = time.Time{}
		}
		return !p.listed
	})
	return worked
}

func (e *endpoint) finishTransmit(o *operation, err error) {
	p := o.peer
	if o.state == inC {
		e.transmitsInC--
		if p.inC--; o.writes() {
			p.wrote(o)
		}
	}
	if !o.detached {
		e.report(o, err)
	}
	e.recycle(o)
}

// report tells the program that a transmit has ended.
func (e *endpoint) report(o *operation, err error) {
	p := o.peer
	e.stats.TxPending--
	switch {
	case err == nil:
		p.lossReported = false
		e.count(o)
		if o.fills() {
			o.deliver(o.request.Len)
		}
	case o.injected():
		e.lost++
	}
	err = e.wrap(o, err)
	if err != nil && o.injected() && o.call == nil && p.lossReported {
		if counter := e.attr.Tx.Counter; counter != nil {
			counter.Count(err)
		}
	} else if entry := e.attr.Tx.Complete(o.call, o.flags, err); entry != nil {
		p.lossReported = p.lossReported || err != nil && o.injected()
		entry.Token, entry.Flags, entry.Len, entry.Source = o.token, o.kind().EntryFlags(), o.request.Len, p.handle()
	}
	e.attr.Changed.Notify()
}

func (e *endpoint) count(o *operation) {
	s, size := &e.stats, uint64(o.request.Len)
	switch k := o.kind(); {
	case k.Sends():
		s.MessagesSent, s.BytesSent = s.MessagesSent+1, s.BytesSent+size
	case k == driver.OpWrite:
		s.Writes, s.BytesWritten = s.Writes+1, s.BytesWritten+size
	case k == driver.OpRead:
		s.Reads, s.BytesRead = s.Reads+1, s.BytesRead+size
	default:
		s.Atomics++
	}
}
