//go:build ofi && linux && cgo

package ofi

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// retirement is how long the memory of a closed region is kept from reuse. C's software checks a key only as
// an access starts, and does not say whether one is under way.
const retirement = time.Minute

type region struct {
	domain *domain
	mem    []byte
	// backing is what C sees. It is never empty, which some providers refuse.
	backing  []byte
	mapped   bool
	pin      runtime.Pinner
	remote   driver.Remote
	readOnly bool

	c       libfabric.Region
	revoked bool
}

func mapMemory(size int) ([]byte, error) {
	mem, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fault.Invalid("cannot map %d bytes: %w", size, err)
	}
	return mem, nil
}

func unmapMemory(mem []byte) error { return unix.Munmap(mem) }

func (d *domain) Register(buf []byte, a driver.RegionAttr) (driver.Region, error) {
	r := &region{domain: d, mem: buf, backing: buf}
	if len(buf) == 0 {
		r.backing = make([]byte, 1)
	}
	r.pin.Pin(&r.backing[0])
	return r.open(a)
}

func (d *domain) Alloc(size int, a driver.RegionAttr) (driver.Region, error) {
	mem, err := mapMemory(max(size, 1))
	if err != nil {
		return nil, err
	}
	r := &region{domain: d, mem: mem[:size:size], backing: mem, mapped: true}
	return r.open(a)
}

func (r *region) open(a driver.RegionAttr) (driver.Region, error) {
	d := r.domain
	d.loop.Lock()
	defer d.loop.Unlock()
	if err := r.register(a); err != nil {
		return nil, errors.Join(err, r.free())
	}
	r.remote = driver.Remote{Key: r.c.Key(), Len: uint64(len(r.mem)), Access: a.Access}
	if d.attrs.VirtualAddresses {
		r.remote.Base = uint64(libfabric.Address(r.backing))
	}
	d.regions = slices.Insert(d.regions, d.regionsUpTo(libfabric.Address(r.backing)), r)
	return r, nil
}

func (r *region) register(a driver.RegionAttr) (err error) {
	d := r.domain
	var owner *endpoint
	switch {
	case d.loop.Closed():
		return fault.Closed("domain")
	case a.Key != 0 && d.attrs.ProviderKeys:
		return fault.New(fault.ErrUnsupported, "this provider picks its own keys; leave RegionAttr.Key zero")
	case a.Key&^d.keyMask() != 0:
		return fault.Invalid("the key %#x exceeds this provider's %d bytes", a.Key, d.attrs.KeySize)
	case d.attrs.RegionPerEndpoint && len(d.endpoints) != 1:
		return fault.New(fault.ErrUnsupported, "this provider ties a region to an endpoint, so the domain must have exactly one")
	case d.attrs.RegionPerEndpoint:
		owner = d.endpoints[0]
	}
	access := outgoing
	if a.Access&driver.RemoteRead != 0 {
		access |= libfabric.RemoteRead
	}
	if a.Access&driver.RemoteWrite != 0 {
		access |= libfabric.RemoteWrite
	}
	if r.c, err = d.register(r.backing, access|incoming, a.Key, owner); err != nil && a.Access&driver.RemoteWrite == 0 {
		r.readOnly = true
		r.c, err = d.register(r.backing, access, a.Key, owner)
	}
	return err
}

func (d *domain) keyMask() uint64 {
	if size := d.attrs.KeySize; size > 0 && size < 8 {
		return 1<<(8*size) - 1
	}
	return ^uint64(0)
}

// register is fi_mr_reg, under a random key unless one is given.
func (d *domain) register(mem []byte, access libfabric.Flags, key uint64, owner *endpoint) (libfabric.Region, error) {
	const tries = 16 // short keys can collide
	var bound *libfabric.Endpoint
	if d.attrs.RegionPerEndpoint {
		bound = owner.c
	}
	for try := 1; ; try++ {
		var random [8]byte
		_, _ = rand.Read(random[:]) // it never fails
		r, err := d.c.Register(mem, access, cmp.Or(key, binary.LittleEndian.Uint64(random[:])&d.keyMask()), bound)
		if key != 0 || try == tries || !errors.Is(err, libfabric.ErrNoKey) {
			return r, explainRegister(err, len(mem), key)
		}
	}
}

// regionsUpTo counts the regions that start at or below an address.
func (d *domain) regionsUpTo(at uintptr) int {
	n, _ := slices.BinarySearchFunc(d.regions, at+1, func(r *region, at uintptr) int { return cmp.Compare(libfabric.Address(r.backing), at) })
	return n
}

// regionAround returns a region that holds all of mem, or nil. It may miss one that overlaps another.
func (d *domain) regionAround(mem []byte) *region {
	n := d.regionsUpTo(libfabric.Address(mem))
	if n == 0 {
		return nil
	}
	r := d.regions[n-1]
	if r.readOnly || libfabric.Address(mem)+uintptr(len(mem)) > libfabric.Address(r.backing)+uintptr(len(r.backing)) {
		return nil
	}
	return r
}

func (r *region) Bytes() []byte         { return r.mem }
func (r *region) Remote() driver.Remote { return r.remote }

// Wait looks after every poll, since C reports no plain write.
func (r *region) Wait(ctx context.Context, ready func(mem []byte) bool) error {
	d := r.domain
	d.loop.Lock()
	defer d.loop.Unlock()
	d.watchers++
	defer func() { d.watchers-- }()
	d.rearm()
	err := d.loop.Wait(ctx, &d.written, func() bool { return r.revoked || ready(r.mem) })
	if err == nil && r.revoked {
		return fault.Closed("region")
	}
	return err
}

func (r *region) revoke() error {
	r.revoked = true
	r.domain.written.Notify()
	return r.c.Close()
}

func (d *domain) revokeRegions() (err error) {
	for _, r := range d.regions {
		err = errors.Join(err, r.revoke())
		r.pin.Unpin() // the program need not close a region of its own memory
	}
	d.regions = nil
	return err
}

func (r *region) Close() error {
	d := r.domain
	d.loop.Lock()
	defer d.loop.Unlock()
	if i := slices.Index(d.regions, r); i >= 0 {
		d.regions = slices.Delete(d.regions, i, i+1)
	}
	err := r.revoke()
	if len(d.endpoints) == 0 || !d.software || r.remote.Access&(driver.RemoteRead|driver.RemoteWrite) == 0 {
		return errors.Join(err, r.free())
	}
	if r.mapped { // only its addresses need to last
		err = errors.Join(err, unix.Madvise(r.backing, unix.MADV_DONTNEED))
	}
	d.retired[r] = time.AfterFunc(retirement, func() {
		d.loop.Lock()
		defer d.loop.Unlock()
		d.endRetirement(r)
	})
	return err
}

func (d *domain) endRetirement(r *region) {
	if timer := d.retired[r]; timer != nil {
		timer.Stop()
		delete(d.retired, r)
		d.warn("freeing a region", r.free())
	}
}

func (d *domain) freeRetired() {
	for r := range d.retired {
		d.endRetirement(r)
	}
}

func (r *region) free() error {
	r.pin.Unpin()
	if r.mapped {
		return unmapMemory(r.backing)
	}
	return nil
}
