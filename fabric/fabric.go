package fabric

import (
	"sync"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/family"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/queue"
	"github.com/go-ofi/gofabric/internal/settings"
)

// Fabric is one provider's view of a network (fid_fabric), and the parent of domains, listeners and
// event queues.
type Fabric struct {
	info     Info
	provider driver.Provider
	children family.Children // domains and listeners
	queues   family.Children // closed last, to take the children's last events
	closing  sync.Once
}

// OpenFabric opens one of [GetInfo]'s results (fi_fabric). Its capabilities and limits may have been lowered,
// but not raised.
func OpenFabric(info Info) (*Fabric, error) {
	p, err := info.provider()
	if err != nil {
		return nil, err
	}
	if err := info.checkOffered(p); err != nil {
		return nil, fault.Wrap(info.Provider, "open fabric", "", err)
	}
	return &Fabric{info: info, provider: p}, nil
}

// Info returns what the fabric was opened with.
func (f *Fabric) Info() Info { return orZero(f).info }

// OpenEQ opens an event queue (fi_eq_open).
func (f *Fabric) OpenEQ(a eq.Attr) (*eq.Queue, error) {
	if err := f.usable(); err != nil {
		return nil, err
	}
	if err := notNegative(limit{"eq.Attr.Size", a.Size}); err != nil {
		return nil, f.wrap("open event queue", err)
	}
	var q *queue.Waitable[eq.Event]
	q = queue.New[eq.Event](progress.New(), orDefault(a.Size, defaultEQSize), func() { f.queues.Remove(q) })
	if !f.queues.Add(q) {
		return nil, f.wrap("open event queue", fault.Closed("fabric"))
	}
	return (*eq.Queue)(q), nil
}

// Close closes all that was opened from the fabric (fi_close). Its error is theirs.
func (f *Fabric) Close() (err error) {
	if f == nil {
		return errNotOpened("fabric")
	}
	f.closing.Do(func() {
		err = f.children.Close()
		_ = f.queues.Close()
	})
	return err
}

func (f *Fabric) usable() error {
	if f == nil || f.provider == nil {
		return errNotOpened("fabric")
	}
	if f.children.Closed() {
		return f.wrap("open", fault.Closed("fabric"))
	}
	return nil
}

func (f *Fabric) wrap(op string, err error) error {
	if fault.IsShortage(err) {
		err = fault.Remedy(err)
	}
	return fault.Wrap(f.info.Provider, op, "", err)
}

// domainAttr checks what domains and listeners have in common, and gives a its defaults.
func (f *Fabric) domainAttr(a *DomainAttr) (attr driver.DomainAttr, err error) {
	if a.TLS != nil && f.info.Caps&CapTLS == 0 {
		return attr, fault.New(ErrUnsupported, "this provider cannot use TLS; ask for CapTLS, which tcp has")
	}
	if a.Logger == nil {
		if a.Logger, err = settings.Logger(); err != nil {
			return attr, err
		}
	}
	return driver.DomainAttr{Logger: a.Logger.With("provider", f.info.Provider), TLS: a.TLS}, nil
}
