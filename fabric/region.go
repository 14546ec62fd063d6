package fabric

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/pages"
)

// RegionAttr configures a [Region] (fi_mr_attr). The zero value allows peers nothing.
type RegionAttr struct {
	// RemoteRead and RemoteWrite say what peers may do. An atomic needs RemoteWrite to change the memory,
	// and RemoteRead to fetch from it.
	RemoteRead, RemoteWrite bool
	// Key is what peers must know. Zero means a random one, which is never reused. Where the device picks
	// keys, any other value is [ErrUnsupported].
	Key uint64
	// Watch allows [Region.Wait], also where writes bypass this process's CPU.
	Watch bool
	// WriteCounter counts peers' writes and plain atomics, and ReadCounter their reads and fetching
	// atomics (FI_RMA_EVENT). Both are optional. With either, all accesses pass through this process's CPU.
	WriteCounter, ReadCounter *cq.Counter
}

// Region is memory that peers can read or write (fid_mr), through any endpoint of its domain. Local
// buffers need none, unless they are device memory.
type Region struct {
	fabric  *Fabric
	domain  *Domain
	inner   driver.Region
	size    int64
	watched bool
	closed  atomic.Bool
	closing sync.Once
}

// Register makes buf a region (fi_mr_reg). Peers may use it at any time until [Region.Close] returns.
// A mapping that does not allow what a does is [ErrInvalid]. If its file shrinks, accesses beyond the end get [ErrAccess].
func (d *Domain) Register(buf []byte, a RegionAttr) (*Region, error) {
	return d.openRegion("register", a, func(attr driver.RegionAttr) (driver.Region, error) {
		var err error
		if attr.Fragile, err = pages.Inspect(a.RemoteWrite, buf); err != nil {
			return nil, err
		}
		return d.inner.Register(buf, attr)
	})
}

// RegisterVec makes one region of several parts, which peers address as if they were joined (fi_mr_regv). Its
// Bytes is nil, and accesses to it pass through this process's CPU. On ofi it is [ErrUnsupported].
func (d *Domain) RegisterVec(parts [][]byte, a RegionAttr) (*Region, error) {
	return d.openRegion("register", a, func(attr driver.RegionAttr) (driver.Region, error) {
		inner, ok := d.inner.(driver.VecRegistrar)
		if !ok {
			return nil, fault.New(ErrUnsupported, "this provider's regions are of one part")
		}
		var err error
		if attr.Fragile, err = pages.Inspect(a.RemoteWrite, parts...); err != nil {
			return nil, err
		}
		return inner.RegisterVec(parts, attr)
	})
}

// Alloc makes a region of the provider's fastest memory, zeroed and aligned to a page. On shm, peers map
// it. The memory may lie outside Go's heap, and must not be used after [Region.Close].
func (d *Domain) Alloc(size int, a RegionAttr) (*Region, error) {
	r, err := d.openRegion("allocate", a, func(attr driver.RegionAttr) (driver.Region, error) {
		if size < 0 {
			return nil, fault.Invalid("the size is %d", size)
		}
		return d.inner.Alloc(size, attr)
	})
	if err == nil {
		const remembered = 4
		d.loop.Lock()
		d.allocated = append([]allocation{{r, r.Bytes()}}, d.allocated[:min(len(d.allocated), remembered-1)]...)
		d.loop.Unlock()
	}
	return r, err
}

type allocation struct {
	region *Region
	mem    []byte
}

// hasAllocated spares a small message the check for faults, which would be a third of its cost. It may miss.
func (d *Domain) hasAllocated(b []byte) bool {
	for _, r := range d.allocated {
		if pages.Within(b, r.mem) {
			return true
		}
	}
	return false
}

func (d *Domain) openRegion(op string, a RegionAttr, open func(driver.RegionAttr) (driver.Region, error)) (*Region, error) {
	if err := d.usable(); err != nil {
		return nil, err
	}
	attr, err := d.regionAttr(a)
	if err != nil {
		return nil, d.fabric.wrap(op, err)
	}
	inner, err := open(attr)
	if err != nil {
		return nil, d.fabric.wrap(op, err)
	}
	return &Region{fabric: d.fabric, domain: d, inner: inner, size: max(int64(inner.Remote().Len), int64(len(inner.Bytes()))), watched: a.Watch}, nil
}

func (d *Domain) regionAttr(a RegionAttr) (driver.RegionAttr, error) {
	writes, writesErr := d.counter("WriteCounter", a.WriteCounter)
	reads, readsErr := d.counter("ReadCounter", a.ReadCounter)
	attr := driver.RegionAttr{Key: a.Key, WriteCounter: writes, ReadCounter: reads}
	if (writes != nil || reads != nil) && d.fabric.info.Caps&CapRMAEvent == 0 {
		return attr, fault.New(ErrUnsupported, "this provider lacks the capability %v", CapRMAEvent)
	}
	if a.RemoteRead {
		attr.Access |= driver.RemoteRead
	}
	if a.RemoteWrite {
		attr.Access |= driver.RemoteWrite
	}
	if a.Watch {
		attr.Access |= driver.Watched
	}
	return attr, cmp.Or(writesErr, readsErr)
}

// Bytes returns the region's memory, or nil if it is a device's, has parts or is closed. A peer's write is safe to read once a message or
// remote data that followed it has been received, or [Region.Wait] has seen it.
func (r *Region) Bytes() []byte {
	if r == nil || r.inner == nil || r.closed.Load() {
		return nil
	}
	return r.inner.Bytes()
}

// Remote returns what a peer needs to access the region (fi_mr_key).
func (r *Region) Remote() Remote {
	if r == nil || r.inner == nil {
		return Remote{}
	}
	return publicRemote(r.inner.Remote())
}

// Wait returns once ready does, which it calls now and after each write that may have changed mem. If
// ready has seen a write's last byte, all of that write is visible once Wait returns. It needs RegionAttr.Watch.
//
// ready runs under the domain's lock: it must be quick, and must not call the library.
func (r *Region) Wait(ctx context.Context, ready func(mem []byte) bool) error {
	switch {
	case r == nil || r.inner == nil:
		return errNotOpened("region")
	case ctx == nil || ready == nil:
		return fault.Invalid("Region.Wait needs a context and a function")
	case !r.watched:
		return r.fabric.wrap("wait", fault.Invalid("the region was not opened with RegionAttr.Watch"))
	}
	err := r.inner.Wait(ctx, ready)
	if runtime.GOARCH != "amd64" { // the loads in ready are plain, and others may let the caller's pass them
		var fence [2]atomic.Uint32
		fence[0].Store(0)
		fence[1].Load()
	}
	return err
}

// Close ends remote access, and frees memory that came from Alloc (fi_close). It does not wait for peers:
// their accesses that are under way fail with [ErrAccess], and nothing lands after it has returned. The program's
// own operations on the memory must have completed. On ofi, an access that C has begun may go on until its endpoint closes.
func (r *Region) Close() (err error) {
	if r == nil || r.inner == nil {
		return errNotOpened("region")
	}
	r.closing.Do(func() {
		r.closed.Store(true)
		d := r.domain
		d.loop.Lock()
		d.allocated = slices.DeleteFunc(d.allocated, func(a allocation) bool { return a.region == r })
		d.loop.Unlock()
		err = r.fabric.wrap("close region", r.inner.Close())
	})
	return err
}
