package auto

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/progress"
)

const (
	// A transport dozes after so many idle polls while another works. It is then armed, and seldom polled.
	pollsToDoze  = 256
	pollsPerLook = 4096
	// maxCards bounds the paths of one session, and maxJoins the dials for all sessions' paths at once.
	maxCards = 8
	maxJoins = 8
)

// transport implements link.Transport and link.Router with those of the other providers.
type transport struct {
	members []*member
	worker  *member // the last that had work

	info    driver.Info
	logger  *slog.Logger
	missing map[string]error // why a provider has no member
	cards   netaddr.Table    // one address for each interface that may be used
	local   netaddr.Table
	joins   chan struct{}
	bonds   int
}

// member is one provider's transport.
type member struct {
	link.Transport
	provider string
	info     driver.Info
	idle     int
	dozing   atomic.Bool
}

// withRegions is a transport whose regions are shm's, so that neighbours can map them. Other peers use frames.
type withRegions struct {
	*transport
	link.Registrar
}

func (provider) OpenTransport(info driver.Info, a driver.DomainAttr, host link.Host) (_ link.Transport, err error) {
	t := &transport{info: asTCP(info), logger: host.Logger, missing: make(map[string]error), joins: make(chan struct{}, maxJoins)}
	if t.local, err = netaddr.Local(); err != nil {
		return nil, err
	}
	t.chooseCards(strings.Split(info.Domain, ","))
	if err := t.open(t.info, a, host); err != nil {
		return nil, err
	}
	if info.Type != driver.RDM {
		return t, nil
	}
	t.missing[shm] = t.discover(shm, "", a, host)
	t.missing[verbs] = errors.New("no card that this endpoint may use has RDMA")
	for _, card := range t.cards {
		if a.TLS != nil {
			t.missing[verbs] = errors.New("it has no TLS")
		} else if t.missing[verbs] != nil {
			t.missing[verbs] = t.discover(verbs, card.IP().String(), a, host)
		}
	}
	if m := t.member(shm); m != nil {
		return withRegions{t, m.Transport.(link.Registrar)}, nil
	}
	return t, nil
}

func (t *transport) chooseCards(interfaces []string) {
	source, _ := netaddr.Parse(tcp, t.info.Source)
	for _, name := range interfaces[:min(len(interfaces), maxCards)] {
		fits := func(a netaddr.Address) bool {
			return a.Interface == name && a.IP().IsGlobalUnicast() && a.IP().Is4() == source.Addr().Is4()
		}
		if i := slices.IndexFunc(t.local, fits); i >= 0 && !source.Addr().IsLoopback() {
			t.cards = append(t.cards, t.local[i])
		}
	}
}

func (t *transport) discover(provider, source string, a driver.DomainAttr, host link.Host) error {
	r, _ := driver.Lookup(provider)
	if r.Provider == nil {
		return r.Missing
	}
	found, err := r.Provider.Discover(context.Background(), driver.Hints{Type: driver.RDM, Source: source})
	if err != nil {
		return err
	}
	return t.open(found[0], a, host)
}

func (t *transport) open(info driver.Info, a driver.DomainAttr, host link.Host) (err error) {
	m := &member{provider: info.Provider, info: info}
	rousing := func(then func()) func() {
		return func() {
			m.dozing.Store(false)
			then()
		}
	}
	host.Wake, host.Rearm = rousing(host.Wake), rousing(host.Rearm)
	r, _ := driver.Lookup(info.Provider)
	if m.Transport, err = r.Provider.(link.Opener).OpenTransport(info, a, host); err == nil {
		t.members = append(t.members, m)
	}
	return err
}

func (t *transport) member(provider string) *member {
	for _, m := range t.members {
		if m.provider == provider {
			return m
		}
	}
	return nil
}

// Members is for link.As.
func (t *transport) Members() (all []link.Transport) {
	for _, m := range t.members {
		all = append(all, m.Transport)
	}
	return all
}

func (t *transport) Mode() progress.Mode { return t.members[0].Mode() }

func (t *transport) Poll() (worked bool) {
	for _, m := range t.members {
		if m.idle++; m.dozing.Load() && m.idle%pollsPerLook != 0 {
			continue
		}
		switch {
		case m.Poll():
			if worked, m.idle = true, 0; t.worker != m {
				t.worker = m
				m.dozing.Store(false)
			}
		case m.idle%pollsToDoze == 0 && t.worker != m && t.worker != nil && m.provider != shm: // whose poll is as cheap
			if m.dozing.Store(true); !m.Arm() {
				m.dozing.Store(false)
			}
		}
	}
	return worked
}

// Rouse implements link.Lazy. A member that dozes is polled once, and dozes on.
func (t *transport) Rouse() {
	for _, m := range t.members {
		if lazy, ok := m.Transport.(link.Lazy); ok {
			m.idle = -1
			lazy.Rouse()
		}
	}
}

func (t *transport) Arm() (idle bool) {
	for _, m := range t.members {
		if !m.Arm() {
			m.dozing.Store(false)
			return false
		}
	}
	return true
}

func (t *transport) Resolve(ctx context.Context, name string) (string, error) {
	return t.members[0].Resolve(ctx, name)
}

func (t *transport) Close() (err error) {
	for _, m := range t.members {
		if closeErr := m.Close(); closeErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", m.provider, closeErr))
		}
	}
	return err
}
