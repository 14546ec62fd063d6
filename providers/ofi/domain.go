//go:build ofi && linux && cgo

package ofi

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// domain is a fabric and a domain of C. The loop's lock covers every call on them.
type domain struct {
	*site
	loop   *progress.Loop
	logger *slog.Logger
	c      *libfabric.Domain
	events *libfabric.EventQueue // for MSG
	holds  int                   // one until Close, and one for each closeLater

	opened    int         // how many endpoints there have been
	endpoints []*endpoint // those that are open in C
	regions   []*region   // by address
	retired   map[*region]*time.Timer

	waiter      *waiter
	fds         []int
	untilEvents int
	extraPolls  int  // for the next Poll
	armings     int  // see napIsDue
	active      bool // since lastActive
	lastActive  time.Time
	watchers    int // callers in Region.Wait
	written     progress.Signal
}

func openDomain(info driver.Info, a driver.DomainAttr) (*domain, error) {
	s, err := openSite(info)
	if err != nil {
		return nil, err
	}
	d := &domain{site: s, loop: progress.New(), logger: a.Logger, holds: 1, retired: make(map[*region]*time.Timer)}
	if d.c, err = s.fabric.OpenDomain(s.attrs); err != nil {
		return nil, errors.Join(explainOpen(err), s.close())
	}
	if info.Type == driver.MSG {
		d.events, err = s.fabric.OpenEventQueue()
	}
	if err == nil {
		d.waiter, err = newWaiter(d.loop.Wake)
	}
	if err != nil {
		return nil, errors.Join(explainOpen(err), d.release())
	}
	d.logger.Debug("opened a domain", "libfabric", libfabric.Version(), "through", s.attrs.Provider, "domain", s.attrs.Domain)
	d.loop.Drive(d, progress.Spinning)
	return d, nil
}

func (d *domain) Loop() *progress.Loop { return d.loop }

func (d *domain) Resolve(ctx context.Context, name string) (string, error) {
	switch d.form {
	case socketForm:
		a, err := netaddr.Peer(ctx, scheme, name)
		if err == nil {
			err = d.checkFamily(a.Addr())
		}
		return netaddr.Format(scheme, a), err
	case wordForm:
		word, err := localWord(ctx, name)
		if err == nil && word == "" {
			err = fault.Invalid("%q has no port; write host:port, or use the peer's Name", name)
		}
		return prefix + word, err
	case opaqueForm:
	}
	raw, err := d.opaqueAddress(name, false)
	if err != nil {
		return "", err
	}
	return d.form.fromRaw(raw)
}

// opaqueAddress reads a name in hexadecimal, or lets the provider resolve "host:port" if it can.
func (s *site) opaqueAddress(name string, local bool) ([]byte, error) {
	_, rest := netaddr.Split(name)
	node, service, err := net.SplitHostPort(rest)
	if err != nil || strings.ContainsRune(rest, 0) {
		return s.form.toRaw(name)
	}
	q := s.query
	q.Node, q.Service, q.Local = node, service, local
	var raw []byte
	_, _ = libfabric.GetInfo(q, func(a *libfabric.Attrs) bool { // a refusal leaves raw empty
		if raw == nil && a.Domain == s.attrs.Domain {
			if raw = a.Dest; local {
				raw = a.Source
			}
		}
		return false
	})
	if len(raw) == 0 {
		return nil, fault.Invalid("this provider cannot resolve %q; let it choose an endpoint's name, and give that to the peer", name)
	}
	return raw, nil
}

// attach starts to poll an endpoint that has opened in C, and detach stops that.
func (d *domain) attach(e *endpoint) {
	d.endpoints = append(d.endpoints, e)
	d.rearm()
}

func (d *domain) detach(e *endpoint) {
	d.endpoints = slices.DeleteFunc(d.endpoints, func(other *endpoint) bool { return other == e })
	d.waiter.interrupt() // its descriptor's number may be used again
	if len(d.endpoints) == 0 {
		d.freeRetired()
	}
}

func (d *domain) Close() error {
	d.loop.Lock()
	d.loop.Close()
	for len(d.endpoints) > 0 { // a Dial or an Accept is still waiting
		d.endpoints[0].end(fault.Closed("domain"), fault.Closed("domain"))
	}
	err := errors.Join(d.revokeRegions(), d.release())
	d.freeRetired()
	d.loop.Unlock()
	d.waiter.close()
	return err
}

// closeLater returns a function, to be called without the lock, that closes c. The domain lasts until then.
func (d *domain) closeLater(c *libfabric.Endpoint) func() {
	d.holds++
	return func() {
		d.loop.Lock()
		defer d.loop.Unlock()
		d.warn("closing an endpoint", errors.Join(c.Close(), d.release()))
	}
}

func (d *domain) release() error {
	if d.holds--; d.holds > 0 {
		return nil
	}
	err := d.c.Close()
	if d.events != nil {
		err = errors.Join(err, d.events.Close())
	}
	return errors.Join(err, d.close())
}
