package fabric

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/family"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/mtls"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/queue"
)

// DomainAttr configures a [Domain] (fi_domain_attr).
type DomainAttr struct {
	// Logger takes the domain's log. If it is nil, FI_LOG_LEVEL decides. Its handler may run under the
	// domain's lock, so it must not call the library.
	Logger *slog.Logger
	// TLS, if set, encrypts every connection and authenticates both of its ends, and peers without it
	// are refused. It needs [CapTLS], a certificate, and the RootCAs that vouch for peers. A MSG
	// listener needs it in [ListenAttr] too.
	TLS *tls.Config
	// Spin is how long a waiter polls, with nothing arriving, before it sleeps. Zero means FI_SPIN, or if that is not
	// set, that it spins only while its waits are short. A negative time never spins.
	Spin time.Duration
}

// Domain is the unit of locking and of progress (fid_domain), and the parent of endpoints, regions,
// completion queues, counters and address vectors. A program uses more cores by opening more domains.
type Domain struct {
	fabric *Fabric
	inner  driver.Domain
	loop   *progress.Loop
	attr   DomainAttr

	endpoints family.Children
	closing   sync.Once

	spareCalls []*driver.Call // under the loop's lock

	allocated []allocation // the newest from Alloc that are open; under the lock
}

// OpenDomain opens the domain that the fabric's [Info] names (fi_domain). It can be opened many times.
func (f *Fabric) OpenDomain(a DomainAttr) (*Domain, error) {
	if err := f.usable(); err != nil {
		return nil, err
	}
	attr, err := f.domainAttr(&a)
	if err == nil && a.Spin == 0 {
		a.Spin, err = spinSetting.Duration()
	}
	if err == nil {
		a.TLS, err = mtls.Complete(a.TLS)
	}
	if err != nil {
		return nil, f.wrap("open domain", err)
	}
	inner, err := f.provider.OpenDomain(f.info.inner(), attr)
	if err != nil {
		return nil, f.wrap("open domain", err)
	}
	d := &Domain{fabric: f, inner: inner, loop: inner.Loop(), attr: a}
	d.loop.Lock()
	d.loop.SetSpin(a.Spin)
	d.loop.Unlock()
	if !f.children.Add(d) {
		_ = d.Close()
		return nil, f.wrap("open domain", fault.Closed("fabric"))
	}
	return d, nil
}

// Fabric returns the domain's parent.
func (d *Domain) Fabric() *Fabric { return orZero(d).fabric }

// Attr returns what the domain was opened with. Its Logger is the one in use, and never nil. Its TLS is a copy
// with the rules that endpoints follow, so it authenticates both ends as a client's or as a server's.
func (d *Domain) Attr() DomainAttr { return orZero(d).attr }

// OpenAV opens an address vector (fi_av_open).
func (d *Domain) OpenAV(a av.Attr) (*av.Vector, error) {
	if err := d.usable(limit{"av.Attr.Count", a.Count}); err != nil {
		return nil, err
	}
	return (*av.Vector)(d.newTable(a.Count)), nil
}

func (d *Domain) newTable(size int) *addr.Table {
	t := addr.New(d.loop, d.fabric.info.Provider, d.inner.Resolve, size)
	t.Follow(netaddr.Hosts{})
	return t
}

// OpenCQ opens a completion queue (fi_cq_open).
func (d *Domain) OpenCQ(a cq.Attr) (*cq.Queue, error) {
	if err := d.usable(limit{"cq.Attr.Size", a.Size}); err != nil {
		return nil, err
	}
	return (*cq.Queue)(d.newCQ(a.Size)), nil
}

func (d *Domain) newCQ(size int) *queue.Waitable[cq.Entry] {
	return queue.New[cq.Entry](d.loop, orDefault(size, defaultCQSize), nil)
}

// OpenCounter opens a counter at zero (fi_cntr_open).
func (d *Domain) OpenCounter() (*cq.Counter, error) {
	if err := d.usable(); err != nil {
		return nil, err
	}
	return (*cq.Counter)(queue.NewCounter(d.loop)), nil
}

// Close closes the domain's endpoints as [Endpoint.Close] does, and then the rest of its children
// (fi_close). Peers lose their access to its regions, but memory from Alloc stays valid until
// [Region.Close].
func (d *Domain) Close() (err error) {
	if d == nil || d.inner == nil {
		return errNotOpened("domain")
	}
	d.closing.Do(func() {
		err = errors.Join(d.endpoints.Close(), d.fabric.wrap("close domain", d.inner.Close()))
		d.fabric.children.Remove(d)
	})
	return err
}

// usable checks the domain, and the attributes of what is to be opened in it.
func (d *Domain) usable(limits ...limit) error {
	if d == nil || d.inner == nil {
		return errNotOpened("domain")
	}
	if d.endpoints.Closed() {
		return d.fabric.wrap("open", fault.Closed("domain"))
	}
	return d.fabric.wrap("open", notNegative(limits...))
}

// owns refuses an object, named by its field, whose loop is not the domain's.
func (d *Domain) owns(field string, loop *progress.Loop) error {
	if loop != d.loop {
		return fault.Invalid("%s was not opened in this domain", field)
	}
	return nil
}

func (d *Domain) counter(field string, c *cq.Counter) (*queue.Counter, error) {
	if c == nil {
		return nil, nil //nolint:nilnil // a counter is optional
	}
	inner := (*queue.Counter)(c)
	return inner, d.owns(field, inner.Loop())
}
