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
	owner    *endpoint // if the provider ties regions to endpoints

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
	r.remote = driver.Remote{Key: a.Key, Len: uint64(len(r.mem)), Access: a.Access}
	if err := r.admit(); err != nil {
		return nil, errors.Join(err, r.free())
	}
	if d.attrs.VirtualAddresses {
		r.remote.Base = uint64(libfabric.Address(r.backing))
	}
	d.regions = slices.Insert(d.regions, d.regionsUpTo(libfabric.Address(r.backing)), r)
	d.rearm() // the timer is faster while there are regions
	return r, nil
}

func (r *region) admit() error {
	d, key := r.domain, &r.remote.Key
	switch {
	case d.loop.Closed():
		return fault.Closed("domain")
	case *key != 0 && d.attrs.ProviderKeys:
		return fault.New(fault.ErrUnsupported, "this provider picks its own keys; leave RegionAttr.Key zero")
	case *key&^d.keyMask() != 0:
		return fault.Invalid("the key %#x exceeds this provider's %d bytes", *key, d.attrs.KeySize)
	case !d.attrs.RegionPerEndpoint || len(d.endpoints) > 0:
		return r.register()
	case d.attrs.ProviderKeys:
		return fault.New(fault.ErrUnsupported, "this provider ties a region to the domain's oldest endpoint, so open that first")
	}
	taken := func() bool {
		return slices.ContainsFunc(d.regions, func(other *region) bool { return other.remote.Key == *key })
	}
	if taken() {
		return explainRegister(libfabric.ErrNoKey, len(r.mem), *key)
	}
	for *key == 0 || taken() {
		*key = d.randomKey()
	}
	return nil // C hears of it when there is an endpoint
}

func (r *region) register() (err error) {
	d, allowed := r.domain, r.remote.Access
	var owner *endpoint
	if d.attrs.RegionPerEndpoint { // the oldest is the program's own, since a group opens its endpoint later
		owner = slices.MinFunc(d.endpoints, func(a, b *endpoint) int { return cmp.Compare(a.number, b.number) })
	}
	access := outgoing
	if allowed&driver.RemoteRead != 0 {
		access |= libfabric.RemoteRead
	}
	if allowed&driver.RemoteWrite != 0 {
		access |= libfabric.RemoteWrite
	}
	if r.c, err = d.register(r.backing, access|incoming, r.remote.Key, owner); err != nil && allowed&driver.RemoteWrite == 0 {
		r.readOnly = true
		r.c, err = d.register(r.backing, access, r.remote.Key, owner)
	}
	if err != nil {
		return err
	}
	if r.owner = owner; r.remote.Key == 0 {
		r.remote.Key = r.c.Key()
	}
	return nil
}

// tieRegions gives an endpoint to each region that needs one.
func (d *domain) tieRegions() {
	if !d.attrs.RegionPerEndpoint || len(d.endpoints) == 0 {
		return
	}
	for _, r := range d.regions {
		if r.owner == nil {
			d.warn("tying a region to an endpoint", r.register())
		}
	}
}

// untieRegions precedes the closing of an endpoint. A region whose key was the provider's ends with it.
func (d *domain) untieRegions(e *endpoint) (err error) {
	d.regions = slices.DeleteFunc(d.regions, func(r *region) bool {
		if r.owner != e {
			return false
		}
		if r.owner, err = nil, errors.Join(err, r.c.Close()); d.attrs.ProviderKeys {
			err = errors.Join(err, r.revoke())
			r.pin.Unpin()
		}
		return r.revoked
	})
	return err
}

func (d *domain) randomKey() uint64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	return binary.LittleEndian.Uint64(random[:]) & d.keyMask()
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
		r, err := d.c.Register(mem, access, cmp.Or(key, d.randomKey()), bound)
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

// regionAround returns a region that holds all of mem and that e can use, or nil. It may miss one that overlaps another.
func (d *domain) regionAround(mem []byte, e *endpoint) *region {
	n := d.regionsUpTo(libfabric.Address(mem))
	if n == 0 {
		return nil
	}
	r := d.regions[n-1]
	if r.readOnly || d.attrs.RegionPerEndpoint && r.owner != e || libfabric.Address(mem)+uintptr(len(mem)) > libfabric.Address(r.backing)+uintptr(len(r.backing)) {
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

func (r *region) isOpenToPeers() bool {
	return r.remote.Access&(driver.RemoteRead|driver.RemoteWrite) != 0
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
	if len(d.endpoints) == 0 || !d.software || !r.isOpenToPeers() {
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
