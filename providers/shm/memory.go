//go:build linux

package shm

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// private is memory that peers reach through frames alone.
type private struct {
	bytes   []byte
	mapping []byte // nil if the bytes are the program's
}

func (p *private) Bytes() []byte                            { return p.bytes }
func (*private) Export() (handle, addr uint64, direct bool) { return 0, 0, false }
func (*private) Watch(bool)                                 {}
func (*private) Revoke()                                    {}

func (p *private) Free() error {
	shared.Unmap(p.mapping)
	return nil
}

// regions is a domain's memory that peers map.
type regions struct {
	slots     []*region // as in the table, until they are freed
	freeSlots []int
	lendable  []*region // the open ones that can hold a loan, by address
	table     []byte    // nil once the transport has closed
	tableFD   int
}

type region struct {
	t       *transport
	id      regionID
	access  driver.Access
	fd      int
	mem     []byte
	revoked bool
	mappers map[*conn]struct{}
	strays  []uint64 // offsets to which peers were copying when their links closed
}

func (t *transport) Register(buf []byte, _ uint64, _ driver.Access) (link.Memory, error) {
	return &private{bytes: buf}, nil
}

func (t *transport) Alloc(size int, key uint64, access driver.Access) (link.Memory, error) {
	// The kernel grants a memfd of any size, and kills whoever then uses too much of it.
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil && uint64(size)/uint64(system.Unit) > uint64(system.Totalram+system.Totalswap) { //nolint:unconvert // they are words
		return nil, fmt.Errorf("%w: %d bytes are more than this host has", unix.ENOMEM, size)
	}
	lendable := size > wire.SmallPayload && !t.config.disableCMA
	if !lendable && (size == 0 || access&driver.Direct == 0) {
		mem, err := shared.Private(max(size, 1))
		if err != nil {
			return nil, err
		}
		return &private{bytes: mem[:size:size], mapping: mem}, nil
	}
	fd, mem, err := shared.Create("gofabric-region", size)
	if err != nil {
		return nil, fmt.Errorf("%w; each region from Alloc holds a descriptor (see ulimit -n)", err)
	}
	t.loop.Lock()
	defer t.loop.Unlock()
	if len(t.freeSlots) == 0 {
		if len(t.slots) == maxRegions {
			closeFD(fd)
			return &private{bytes: mem, mapping: mem}, nil
		}
		t.freeSlots, t.slots = append(t.freeSlots, len(t.slots)), append(t.slots, nil)
	}
	slot := t.freeSlots[len(t.freeSlots)-1]
	handle := ((rand.Uint64()|1)*maxRegions + uint64(slot)) * 2
	r := &region{t: t, id: regionID{handle, key}, access: access, fd: fd, mem: mem}
	t.freeSlots, t.slots[slot] = t.freeSlots[:len(t.freeSlots)-1], r
	if r.publish(handle); lendable {
		at, _ := t.placeOf(mem)
		t.lendable = slices.Insert(t.lendable, at, r)
	}
	return r, nil
}

func (rs *regions) placeOf(b []byte) (int, bool) {
	return slices.BinarySearchFunc(rs.lendable, cma.Address(b), func(r *region, addr uint64) int {
		return cmp.Compare(addr, cma.Address(r.mem)) // falling, as the kernel hands them out
	})
}

// regionAround returns the region in which b lies, and where, or nil.
func (rs *regions) regionAround(b []byte) (r *region, offset uint64) {
	if at, _ := rs.placeOf(b); at < len(rs.lendable) {
		r = rs.lendable[at]
		if offset = cma.Address(b) - cma.Address(r.mem); within(r.mem, offset, uint64(len(b))) != nil {
			return r, offset
		}
	}
	return nil, 0
}

// byHandle returns a region that has not been freed, or nil.
func (rs *regions) byHandle(handle uint64) *region {
	if slot := slotOf(handle); slot < len(rs.slots) && rs.slots[slot] != nil && rs.slots[slot].id.handle == handle {
		return rs.slots[slot]
	}
	return nil
}

// exported returns a region that peers may access directly, or nil.
func (rs *regions) exported(id regionID) *region {
	if r := rs.byHandle(id.handle); r != nil && r.id == id && !r.revoked && r.access&driver.Direct != 0 {
		return r
	}
	return nil
}

// closeRegions takes the pages that stray writers may yet reach away from them, since the memory stays in use.
func (rs *regions) closeRegions() (err error) {
	for _, r := range rs.slots {
		if r != nil && r.strays != nil {
			err = errors.Join(err, shared.Detach(r.fd, r.mem, r.strays, maxChunk))
		}
	}
	closeFD(rs.tableFD)
	shared.Unmap(rs.table)
	rs.table = nil
	return err
}

func (r *region) Bytes() []byte { return r.mem }

func (r *region) Export() (handle, addr uint64, direct bool) {
	return r.id.handle, 0, r.access&driver.Direct != 0
}

// writable returns n bytes that peers may write, or nil. The region may be nil.
func (r *region) writable(offset, n uint64) []byte {
	if r == nil || r.access&driver.RemoteWrite == 0 {
		return nil
	}
	return within(r.mem, offset, n)
}

func (r *region) publish(state uint64) {
	if r.t.table != nil {
		shared.Word(r.t.table, 8*slotOf(r.id.handle)).Store(state)
		shared.Fence() // pairs with those in Put and Get
	}
}

func (r *region) Watch(sleeping bool) {
	if sleeping {
		r.publish(r.id.handle | watched)
	} else {
		r.publish(r.id.handle)
	}
}

func (r *region) Revoke() {
	r.publish(0)
	if at, found := r.t.placeOf(r.mem); found {
		r.t.lendable = slices.Delete(r.t.lendable, at, at+1)
	}
	for c := range r.mappers {
		delete(c.lent, r)
		c.notify(notice{kind: noticeNoRegion, region: r.id})
	}
	r.revoked, r.mappers = true, nil
}

func (r *region) Free() error {
	t, slot := r.t, slotOf(r.id.handle)
	t.loop.Lock()
	t.slots[slot], t.freeSlots = nil, append(t.freeSlots, slot)
	t.loop.Unlock()
	// A peer that still maps it keeps no memory alive.
	_ = unix.Fallocate(r.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, int64(len(r.mem)))
	shared.Unmap(r.mem)
	closeFD(r.fd)
	return nil
}

func (c *conn) answerAsk(id regionID) {
	if r := c.t.exported(id); r == nil || !c.trusted || !c.give(r, id, r.access) {
		c.notify(notice{kind: noticeNoRegion, region: id})
	}
}

// give sends the peer a region to map.
func (c *conn) give(r *region, id regionID, access driver.Access) bool {
	if !c.notify(notice{noticeRegion, access, id, uint64(len(r.mem))}, r.fd, c.t.tableFD) {
		return false
	}
	if r.mappers == nil {
		r.mappers = make(map[*conn]struct{})
	}
	r.mappers[c], c.lent[r] = struct{}{}, true
	return true
}

// leaveRegions follows the store of the link's closed word.
func (c *conn) leaveRegions() {
	if r := c.t.byHandle(c.peer.writing.Load()); r != nil && c.trusted {
		r.strays = append(r.strays, c.peer.writingAt.Load())
	}
	for r := range c.lent {
		delete(r.mappers, c)
	}
	for _, v := range c.views {
		c.forget(v)
	}
	shared.Unmap(c.table)
}
