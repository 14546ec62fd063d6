//go:build verbs && cgo && linux

package verbs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// memory is a region as the device knows it.
type memory struct {
	transport *transport
	bytes     []byte
	mapped    bool   // it came from Alloc
	handle    uint64 // for Remote, if direct
	direct    bool
	sink      bool // a read may go straight into it
	own       *rdma.Registration
	addr      uint64 // where the device sees it

	// These are under the loop's lock.
	users  int // transfers in progress, which may be meant for another region with the same bytes
	unused progress.Signal
}

func (t *transport) Register(buf []byte, key uint64, access driver.Access) (link.Memory, error) {
	return t.register(&memory{transport: t, bytes: buf}, key, access)
}

func (t *transport) Alloc(size int, key uint64, access driver.Access) (link.Memory, error) {
	if size == 0 {
		return t.Register([]byte{}, key, access)
	}
	mapping, err := mapMemory(size)
	if err != nil {
		return nil, err
	}
	m, err := t.register(&memory{transport: t, bytes: mapping, mapped: true}, key, access)
	if err != nil {
		_ = unix.Munmap(mapping)
	}
	return m, err
}

func (t *transport) register(m *memory, key uint64, access driver.Access) (link.Memory, error) {
	if err := t.enter(); err != nil {
		return nil, err
	}
	defer t.leave()
	switch size := uint64(len(m.bytes)); {
	case size == 0:
		return m, nil
	case size > t.domain.MaxRegion:
		return nil, fault.Invalid("%d bytes exceed the largest region of %s (%d)", size, t.home.device, t.domain.MaxRegion)
	}
	if err := m.pin(access); err != nil {
		if errors.Is(err, syscall.EFAULT) {
			return nil, fault.Invalid("the device cannot pin this memory (%w); it must be mapped, and writable for RemoteWrite", err)
		}
		return nil, pinFailure("registering the region", len(m.bytes), err)
	}
	if m.direct {
		m.handle = new(packet.Sealer).Handle(&driver.Remote{
			Key: key, Len: uint64(len(m.bytes)), Handle: m.handle, Addr: m.addr, Access: access,
		}, t.salt)
	}
	t.loop.Lock()
	defer t.loop.Unlock()
	t.regions.add(m)
	return m, nil
}

// pin gives the region's key no more remote rights than the region has.
func (m *memory) pin(access driver.Access) (err error) {
	t := m.transport
	var granted rdma.Access
	if access&driver.Direct != 0 && access&driver.RemoteRead != 0 {
		granted |= rdma.RemoteRead
	}
	if access&driver.Direct != 0 && access&driver.RemoteWrite != 0 {
		granted |= rdma.RemoteWrite
	}
	m.own, err = t.domain.RegisterApart(m.bytes, granted|rdma.LocalWrite)
	// On iWARP a read tells the peer a key that writes to its sink.
	if m.sink = err == nil && !t.iWARP; errors.Is(err, syscall.EFAULT) && access&driver.RemoteWrite == 0 {
		m.own, err = t.domain.RegisterApart(m.bytes, granted) // it is a read-only mapping
	}
	if err != nil {
		return err
	}
	if m.addr, m.direct = m.own.Locate(m.bytes), granted != 0; m.direct {
		m.handle = uint64(m.own.RemoteKey)
	}
	return nil
}

func (m *memory) unpin() error {
	own := m.own
	if m.own = nil; own == nil {
		return nil
	}
	if err := own.Close(); err != nil {
		return fmt.Errorf("deregistering memory: %w", err)
	}
	return nil
}

func (m *memory) Bytes() []byte { return m.bytes }

func (m *memory) Export() (handle, addr uint64, direct bool) {
	return m.handle, m.addr, m.direct
}

// Watch has nothing to do: peers cannot see who sleeps, so each Put to a watched region says wake.
func (m *memory) Watch(bool) {}

// Revoke starts no more transfers in the region. The device forgets it in Free, which is too slow for the lock.
func (m *memory) Revoke() { m.transport.regions.withdraw(m) }

// Free waits for this end's reads and writes in the region, which need nothing of a peer's process.
func (m *memory) Free() error {
	t := m.transport
	t.loop.Lock()
	if m.users > 0 { // if the domain closes first, so have its links
		_ = t.loop.Wait(context.Background(), &m.unused, func() bool { return m.users == 0 })
	}
	t.loop.Unlock()
	t.inUse.RLock() // also after Close, which must only not run meanwhile
	defer t.inUse.RUnlock()
	t.loop.Lock()
	delete(t.regions.pinned, m)
	t.loop.Unlock()
	err := m.unpin()
	if m.mapped {
		err = errors.Join(err, unix.Munmap(m.bytes))
	}
	return err
}

// hold keeps a region, or nil, registered until drop.
func (m *memory) hold() *memory {
	if m != nil {
		m.users++
	}
	return m
}

func (m *memory) drop() {
	if m == nil {
		return
	}
	if m.users--; m.users == 0 {
		m.unused.Notify()
	}
}

// regions finds the region that a buffer lies in. Regions may overlap.
type regions struct {
	spans  []span // in the order of their starts
	pinned map[*memory]struct{}
}

type span struct {
	start, end uint64
	reach      uint64 // the highest end of this span and those before it
	memory     *memory
}

func (r *regions) add(m *memory) {
	if r.pinned == nil {
		r.pinned = make(map[*memory]struct{})
	}
	r.pinned[m] = struct{}{}
	start := rdma.Address(m.bytes)
	i := r.after(start)
	r.spans = slices.Insert(r.spans, i, span{start: start, end: start + uint64(len(m.bytes)), memory: m})
	r.measure(i)
}

func (r *regions) withdraw(m *memory) {
	if i := slices.IndexFunc(r.spans, func(s span) bool { return s.memory == m }); i >= 0 {
		r.spans = slices.Delete(r.spans, i, i+1)
		r.measure(i)
	}
}

func (r *regions) measure(from int) {
	for i := from; i < len(r.spans); i++ {
		if r.spans[i].reach = r.spans[i].end; i > 0 {
			r.spans[i].reach = max(r.spans[i].end, r.spans[i-1].reach)
		}
	}
}

// after returns the index of the first span that starts after addr.
func (r *regions) after(addr uint64) int {
	return sort.Search(len(r.spans), func(i int) bool { return r.spans[i].start > addr })
}

// find returns a region that holds all of b, or nil.
func (r *regions) find(b []byte) *memory {
	start := rdma.Address(b)
	end := start + uint64(len(b))
	for i := r.after(start) - 1; i >= 0 && r.spans[i].reach >= end; i-- {
		if r.spans[i].end >= end {
			return r.spans[i].memory
		}
	}
	return nil
}

// findSink is find for the destination of a read.
func (r *regions) findSink(b []byte) *memory {
	if m := r.find(b); m != nil && m.sink {
		return m
	}
	return nil
}

// close ends the device's access to all regions. Their memory stays until Free.
func (r *regions) close() (err error) {
	for m := range r.pinned {
		err = errors.Join(err, m.unpin())
	}
	*r = regions{}
	return err
}
