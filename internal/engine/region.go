package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/pages"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/queue"
)

// regionGrace is how long a peer's transfer may keep a region from closing.
const regionGrace = time.Second

type regions struct {
	byKey   map[uint64]*region
	written progress.Signal // some region may have changed
}

// region implements driver.Region.
type region struct {
	driver.RegionAttr
	domain *domain
	memory []byte
	shared link.Memory // or nil
	remote driver.Remote

	revoked  bool
	sleepers int
	users    int // accesses under way
	unused   progress.Signal
}

func (d *domain) Register(buf []byte, a driver.RegionAttr) (driver.Region, error) {
	r := d.newRegion(a)
	r.memory = buf
	if registrar, ok := d.transport.(link.Registrar); ok {
		return r.openShared(registrar.Register(buf, r.Key, r.access()))
	}
	return r.open()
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
		a.Key = random()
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
	r.remote.Key, r.remote.Len = r.Key, uint64(len(r.memory))
	r.remote.Access |= r.Access
	var err error
	d.loop.Lock()
	switch {
	case d.loop.Closed():
		err = fault.Closed("domain")
	case d.regions.byKey[r.Key] != nil:
		err = fault.Invalid("key %#x is in use in this domain; Key 0 picks a free one", r.Key)
	case d.regions.byKey == nil:
		d.regions.byKey = map[uint64]*region{r.Key: r}
	default:
		d.regions.byKey[r.Key] = r
	}
	d.loop.Unlock()
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *region) Bytes() []byte         { return r.memory }
func (r *region) Remote() driver.Remote { return r.remote }

// judge says whether a piece may be accessed. A nil region is an unknown key.
func (r *region) judge(p link.Piece, needs driver.Access) denial {
	switch {
	case r == nil:
		return deniedKey
	case needs&^r.Access&driver.RemoteWrite != 0:
		return deniedWrite
	case needs&^r.Access != 0:
		return deniedRead
	case p.Addr > uint64(len(r.memory)) || p.Len > uint64(len(r.memory))-p.Addr:
		return deniedRange
	}
	return allowed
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
	return r.domain.loop.Sleep(ctx, &r.domain.regions.written, done)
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
	regions := &r.domain.regions
	r.revoked = true
	if regions.byKey[r.Key] == r {
		delete(regions.byKey, r.Key)
	}
	if r.shared != nil {
		r.shared.Revoke()
	}
	regions.written.Notify()
}

func (d *domain) revokeRegions() {
	for _, r := range d.regions.byKey {
		r.revoke()
	}
}

func (r *region) Close() error {
	r.domain.loop.Lock()
	r.revoke()
	if r.users > 0 {
		r.evictUsers()
	}
	r.domain.loop.Unlock()
	if r.shared == nil {
		return nil
	}
	return r.shared.Free()
}

var errRegionClosed = errors.New("this end reset the connection, because a region was closed under its stalled transfer")

func (r *region) evictUsers() {
	d := r.domain
	ctx, cancel := context.WithTimeout(context.Background(), regionGrace)
	defer cancel()
	if d.loop.Wait(ctx, &r.unused, func() bool { return r.users == 0 }) == nil {
		return
	}
	for c := range d.conns {
		if c.uses(r) {
			c.end(errRegionClosed)
		}
	}
}

func (c *conn) uses(r *region) bool {
	out := &c.out
	uses := c.in.target.has(r) || out.current != nil && out.current.source.has(r)
	for t := range out.replies.All() {
		uses = uses || t.source.has(r)
	}
	for i := range out.lent.Len() {
		uses = uses || (*out.lent.At(i)).source.has(r)
	}
	return uses
}

// borrowed is the memory of one access, which keeps its regions from closing.
type borrowed struct {
	n       int
	regions [link.MaxPieces]*region
	pieces  [link.MaxPieces][]byte
}

func (b *borrowed) add(r *region, piece []byte) {
	r.users++
	b.regions[b.n], b.pieces[b.n] = r, piece
	b.n++
}

func (b *borrowed) has(r *region) bool { return slices.Contains(b.regions[:b.n], r) }
func (b *borrowed) memory() cursor     { return cursor{b.pieces[0], b.pieces[1:max(1, b.n)]} }

// count adds the access to its regions' counters, once for each counter.
func (b *borrowed) count(kind driver.Access) {
	counter := func(r *region) *queue.Counter {
		if kind == driver.RemoteWrite {
			return r.WriteCounter
		}
		return r.ReadCounter
	}
	for i, r := range b.regions[:b.n] {
		c := counter(r)
		if c != nil && !slices.ContainsFunc(b.regions[:i], func(earlier *region) bool { return counter(earlier) == c }) {
			c.Count(nil)
		}
	}
}

func (b *borrowed) giveBack() {
	if b.n == 0 {
		return
	}
	for _, r := range b.regions[:b.n] {
		if r.users--; r.users == 0 {
			r.unused.Notify()
		}
	}
	*b = borrowed{}
}
