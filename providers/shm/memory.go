//go:build linux

package shm

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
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

func (t *transport) Register(buf []byte, _ uint64, _ driver.Access) (link.Memory, error) {
	return &private{bytes: buf}, nil
}

func (t *transport) Alloc(size int, key uint64, access driver.Access) (link.Memory, error) {
	// The kernel grants a memfd of any size, and kills whoever then uses too much of it.
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil && uint64(size)/uint64(system.Unit) > uint64(system.Totalram+system.Totalswap) { //nolint:unconvert // they are words
		return nil, fmt.Errorf("%w: %d bytes are more than this host has", unix.ENOMEM, size)
	}
	direct := size > 0 && access&driver.Direct != 0
	if !direct && (size <= chunkLen || t.config.disableCMA) { // it would never be mirrored either
		mem, err := shared.Private(max(size, 1))
		if err != nil {
			return nil, err
		}
		return &private{bytes: mem[:size:size], mapping: mem}, nil
	}
	fd, mem, err := shared.Create("gofabric-region", regionStart+size)
	if err != nil {
		return nil, fmt.Errorf("%w; each region from Alloc holds a descriptor (see ulimit -n)", err)
	}
	r := &region{t: t, id: regionID{handle: rand.Uint64() | 1, key: key}, access: access, fd: fd, mem: mem, words: regionWordsOf(mem)}
	t.loop.Lock()
	defer t.loop.Unlock()
	if direct {
		t.regions[r.id] = r
	}
	at, _ := t.placeOf(cma.Address(r.Bytes()))
	t.byAddress = slices.Insert(t.byAddress, at, r)
	return r, nil
}

// region is memory that peers map.
type region struct {
	t       *transport
	id      regionID
	access  driver.Access
	fd      int
	mem     []byte
	words   regionWords
	mappers map[*conn]struct{}
}

func (r *region) Bytes() []byte { return r.mem[regionStart:] }

func (r *region) Export() (handle, addr uint64, direct bool) {
	return r.id.handle, 0, r.access&driver.Direct != 0
}

// writable returns n bytes that peers may write, or nil. The region may be nil.
func (r *region) writable(offset uint64, n int) []byte {
	if r == nil || r.access&driver.RemoteWrite == 0 {
		return nil
	}
	return within(r.Bytes(), offset, n)
}

// within returns n bytes of mem, or nil if they do not lie in it.
func within(mem []byte, offset uint64, n int) []byte {
	if size := uint64(len(mem)); offset > size || uint64(n) > size-offset {
		return nil
	}
	return mem[offset:][:n]
}

func (r *region) Watch(sleeping bool) {
	if !sleeping {
		r.words.watched.Store(0)
		return
	}
	r.words.watched.Store(1)
	shared.Fence() // pairs with the one in Put
}

func (r *region) Revoke() {
	r.words.revoked.Store(1)
	delete(r.t.regions, r.id)
	at, _ := r.t.placeOf(cma.Address(r.Bytes()))
	r.t.byAddress = slices.Delete(r.t.byAddress, at, at+1)
	for c := range r.mappers {
		delete(c.lent, r)
		_ = c.notify(notice{kind: noticeNoRegion, region: r.id}) // or else it learns from the word
	}
	r.mappers = nil
}

func (r *region) Free() error {
	shared.Discard(r.Bytes()) // a peer that still maps it keeps no memory alive
	shared.Unmap(r.mem)
	closeFD(r.fd)
	return nil
}

// shareRegion answers a recordAsk.
func (c *conn) shareRegion(id regionID) {
	r := c.t.regions[id]
	if r == nil || !c.trusted ||
		c.notify(notice{kind: noticeRegion, access: r.access, region: id, size: uint64(len(r.Bytes()))}, r.fd) != nil {
		_ = c.notify(notice{kind: noticeNoRegion, region: id})
		return
	}
	c.noteLent(r, c.lent[r])
}

func (c *conn) noteLent(r *region, mirrored bool) {
	if r.mappers == nil {
		r.mappers = make(map[*conn]struct{})
	}
	if c.lent == nil {
		c.lent = make(map[*region]bool)
	}
	r.mappers[c], c.lent[r] = struct{}{}, mirrored
}
