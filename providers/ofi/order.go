//go:build ofi && linux && cgo

package ofi

import (
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// part says how much of an operation C is given. A card places the bytes of a write in any order, and Region.Wait
// relies on the last. So that byte is a write of its own, which leaves when all before it have been delivered.
type part uint8

const (
	whole   part = iota
	body         // all but the last byte
	tailDue      // the body has been delivered
	tail
)

// mustWait reports whether o would overtake something that C does not keep it behind.
func (o *operation) mustWait() bool {
	p, d := o.peer, o.ep.domain
	switch {
	case o.flags&driver.Fence != 0:
		return p.inC > 0
	case len(p.writes) == 0:
		return false
	case p.split != nil, o.watched && o.part == whole:
		return true
	case d.allAfterWrite:
		return false
	case o.kind() != driver.OpWrite || o.flags&driver.RemoteData != 0:
		return true
	}
	return !d.writeAfterWrite && slices.ContainsFunc(p.writes, o.mayOverlap)
}

// mayOverlap allows for regions that share memory, which offsets do not show.
func (o *operation) mayOverlap(other *operation) bool {
	for _, a := range o.request.Pieces {
		for _, b := range other.request.Pieces {
			if a.Key != b.Key && !o.ep.domain.attrs.VirtualAddresses || a.Addr < b.Addr+uint64(b.Len) && b.Addr < a.Addr+uint64(a.Len) {
				return true
			}
		}
	}
	return false
}

// cut returns the request for a part of o.
func (o *operation) cut() *libfabric.Request {
	r := o.request
	r.Pieces = slices.DeleteFunc(slices.Clone(r.Pieces), func(p libfabric.Piece) bool { return p.Len == 0 })
	r.Flags |= libfabric.DeliveryComplete
	last := &r.Pieces[len(r.Pieces)-1]
	if o.part != body {
		r.Memory, r.Len = r.Memory[r.Len-1:], 1
		r.Pieces = []libfabric.Piece{{Addr: last.Addr + uint64(last.Len-1), Key: last.Key, Len: 1}}
		return &r
	}
	r.Flags &^= libfabric.RemoteData
	if r.Len, last.Len = r.Len-1, last.Len-1; last.Len == 0 {
		r.Pieces = r.Pieces[:len(r.Pieces)-1]
	}
	return &r
}

func (p *peer) tailIsDue() bool {
	return p.split != nil && p.split.part == tailDue && len(p.writes) <= 1
}

func (p *peer) pushTail() (taken bool) {
	if !p.tailIsDue() {
		return false
	}
	o := p.split
	taken, err := o.submit()
	if err != nil {
		o.fail(err)
	} else if taken {
		o.part, p.refusedSince = tail, time.Time{}
	}
	return taken
}

// wrote notes that C has finished one of p.writes, which is most often the oldest.
func (p *peer) wrote(o *operation) {
	if i := slices.Index(p.writes, o); i >= 0 {
		p.writes = slices.Delete(p.writes, i, i+1)
	}
	if p.split == o {
		p.split = nil
	}
}
