package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/peers"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/pages"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/staging"
	"github.com/go-ofi/gofabric/internal/wire"
)

// region implements driver.Region.
type region struct {
	driver.RegionAttr
	domain *domain
	memory []byte
	parts  [][]byte // in place of memory
	ends   []int    // of each of them
	size   int
	shared link.Memory     // or nil
	device *staging.Device // in place of memory, or once a host region has shared an operation with a device
	remote driver.Remote

	revoked    bool
	lastAccess uint64 // of the domain's that has named it
	sleepers   int
	written    progress.Signal
	users      map[*conn]int // accesses under way
	unused     progress.Signal
}

func (d *domain) Register(buf []byte, a driver.RegionAttr) (driver.Region, error) {
	r := d.newRegion(a)
	r.memory = buf
	if registrar, ok := d.transport.(link.Registrar); ok {
		return r.openShared(registrar.Register(buf, r.Key, r.access()))
	}
	return r.open()
}

// RegisterVec implements driver.VecRegistrar. Such a region is reached only by frames.
func (d *domain) RegisterVec(parts [][]byte, a driver.RegionAttr) (driver.Region, error) {
	r := d.newRegion(a)
	r.parts, r.ends = slices.Clone(parts), make([]int, len(parts))
	for i, part := range parts {
		r.size += len(part)
		r.ends[i] = r.size
	}
	return r.open()
}

// at returns as many of n bytes from an offset as lie together.
func (r *region) at(offset, n int) []byte {
	if r.parts == nil || n == 0 {
		return r.memory[min(offset, len(r.memory)):][:n]
	}
	i, _ := slices.BinarySearch(r.ends, offset+1)
	part := r.parts[i]
	part = part[len(part)-(r.ends[i]-offset):]
	return part[:min(len(part), n)]
}

func (d *domain) Alloc(size int, a driver.RegionAttr) (driver.Region, error) {
	r := d.newRegion(a)
	if registrar, ok := d.transport.(link.Registrar); ok {
		return r.openShared(registrar.Alloc(size, r.Key, r.access()))
	}
	var err error
	if r.memory, err = pages.Alloc(size); err != nil {
		return nil, err
	}
	return r.open()
}

func (d *domain) newRegion(a driver.RegionAttr) *region {
	if a.Key == 0 {
		a.Key = peers.Random()
	}
	return &region{RegionAttr: a, domain: d}
}

// access lets peers bypass the engine unless it has to count them.
func (r *region) access() driver.Access {
	if r.WriteCounter != nil || r.ReadCounter != nil || r.Access&(driver.RemoteRead|driver.RemoteWrite) == 0 {
		return r.Access
	}
	return r.Access | driver.Direct
}

func (r *region) openShared(m link.Memory, err error) (driver.Region, error) {
	if err != nil {
		return nil, err
	}
	r.shared, r.memory = m, m.Bytes()
	if handle, addr, direct := m.Export(); direct && r.access()&driver.Direct != 0 {
		r.remote = driver.Remote{Handle: handle, Addr: addr, Access: driver.Direct}
	}
	return r.open()
}

func (r *region) open() (driver.Region, error) {
	d := r.domain
	r.size += len(r.memory)
	r.remote.Key, r.remote.Len = r.Key, uint64(r.size)
	r.remote.Access |= r.Access
	var err error
	d.loop.Lock()
	switch {
	case d.loop.Closed():
		err = fault.Closed("domain")
	case d.regions[r.Key] != nil:
		err = fault.Invalid("key %#x is in use in this domain; Key 0 picks a free one", r.Key)
	default:
		d.regions[r.Key] = r
	}
	d.loop.Unlock()
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *region) Bytes() []byte         { return r.memory }
func (r *region) Remote() driver.Remote { return r.remote }

// judge says why a piece may not be accessed, or 0. A nil region is an unknown key. An access that can be staged has
// driver.Device among its needs.
func (r *region) judge(p *wire.Piece, needs driver.Access) wire.Reason {
	switch {
	case r == nil:
		return wire.DeniedKey
	case needs&^r.Access&driver.RemoteWrite != 0:
		return wire.DeniedWrite
	case needs&^r.Access&driver.RemoteRead != 0:
		return wire.DeniedRead
	case r.Access&^needs&driver.Device != 0 && p.Len > 0:
		return wire.DeniedDevice
	case p.Addr > uint64(r.size) || p.Len > uint64(r.size)-p.Addr:
		return wire.DeniedRange
	case r.Fragile && !r.present(int(p.Addr), int(p.Len), needs&driver.RemoteWrite != 0):
		return wire.DeniedFault
	}
	return 0
}

func (r *region) present(offset, n int, write bool) bool {
	for n > 0 {
		b := r.at(offset, n)
		if !pages.Present(b, write) {
			return false
		}
		offset, n = offset+len(b), n-len(b)
	}
	return true
}

func (r *region) Wait(ctx context.Context, ready func(mem []byte) bool) (err error) {
	loop, spinning, returned := r.domain.loop, false, false
	loop.Lock()
	defer func() { // for a panic in ready
		if spinning {
			loop.StopSpinning()
		}
		if !returned {
			loop.Unlock()
		}
	}()
	done := func() bool { return r.revoked || ready(r.memory) }
	if !loop.Spin(ctx, done, &spinning) {
		err = r.sleepUntil(ctx, done)
	}
	if err == nil && r.revoked {
		err = fault.Closed("region")
	}
	returned = true
	loop.Unlock()
	return err
}

func (r *region) sleepUntil(ctx context.Context, done func() bool) error {
	r.sleep(+1)
	defer r.sleep(-1)
	return r.domain.loop.Sleep(ctx, &r.written, done)
}

func (r *region) sleep(change int) {
	before := r.sleepers > 0
	r.sleepers += change
	if now := r.sleepers > 0; now != before && r.shared != nil && !r.revoked {
		r.shared.Watch(now)
	}
}

func (r *region) revoke() {
	if r.revoked {
		return
	}
	r.revoked, r.domain.borrowed = true, r.domain.borrowed.emptied()
	if r.domain.regions[r.Key] == r {
		delete(r.domain.regions, r.Key)
	}
	if r.shared != nil {
		r.shared.Revoke()
	}
	r.written.Notify()
}

func (r *region) Close() (err error) {
	loop := r.domain.loop
	loop.Lock()
	r.revoke()
	for c := range r.users {
		c.denyAccessesTo(r)
	}
	if len(r.users) > 0 { // a link has yet to give the memory back; if the domain closes first, so does the link
		_ = loop.Wait(context.Background(), &r.unused, func() bool { return len(r.users) == 0 })
	}
	device := r.device
	loop.Unlock()
	if device != nil {
		err = device.Close()
	}
	if r.shared == nil {
		return err
	}
	return errors.Join(err, r.shared.Free())
}
