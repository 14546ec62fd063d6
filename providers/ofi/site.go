//go:build ofi && linux && cgo

package ofi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/settings"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// place lists the offer's domains that suit h, best first.
func (o *offer) place(ctx context.Context, variant string, h driver.Hints) (found []driver.Info, err error) {
	domains := o.domains
	if named := slices.DeleteFunc(slices.Clone(domains), func(a libfabric.Attrs) bool {
		return !strings.EqualFold(a.Domain, h.Domain)
	}); len(named) > 0 {
		domains, h.Domain = named, ""
	}
	if domains[0].SocketAddresses {
		return o.placeOnInterfaces(ctx, variant, domains, h)
	}
	if h.Domain != "" {
		err = fmt.Errorf("it has no domain %q, but it has %q", h.Domain, domains[0].Domain)
	} else if o.local {
		if _, err = localWord(ctx, h.Dest); err == nil {
			_, err = localWord(ctx, h.Source)
		}
	}
	if err != nil {
		return nil, err
	}
	if card := interfaceOf(ctx, h.Source); !o.local && slices.ContainsFunc(domains, func(a libfabric.Attrs) bool { return a.Domain == card }) {
		domains = slices.DeleteFunc(slices.Clone(domains), func(a libfabric.Attrs) bool { return a.Domain != card })
	}
	for i := range domains {
		info := o.describe(variant, &domains[i])
		if info.Source = h.Source; !slices.Contains(found, info) {
			found = append(found, info)
		}
	}
	return found, nil
}

// interfaceOf returns the network interface that has a Source's address, or "". PSM3 names its domains after those.
func interfaceOf(ctx context.Context, source string) string {
	if isHex(source) {
		return ""
	}
	a, _ := netaddr.Source(ctx, scheme, source) // opening an endpoint reports a bad one
	table, _ := netaddr.Local()
	if i := slices.IndexFunc(table, func(own netaddr.Address) bool { return own.IP() == a.Addr() }); i >= 0 {
		return table[i].Interface
	}
	return ""
}

// placeOnInterfaces takes the order of gofabric's own providers, since C's is that of the system's list.
func (o *offer) placeOnInterfaces(ctx context.Context, variant string, domains []libfabric.Attrs, h driver.Hints) (found []driver.Info, err error) {
	table, err := netaddr.Local()
	if err != nil {
		return nil, err
	}
	domainAt := func(ip netip.Addr) int {
		return slices.IndexFunc(domains, func(a libfabric.Attrs) bool { return ipOf(&a) == ip })
	}
	table = slices.DeleteFunc(table, func(a netaddr.Address) bool { return domainAt(a.Prefix.Addr()) < 0 })
	if len(table) == 0 {
		return nil, fmt.Errorf("its domain %s has no IP address on an interface that is up", domains[0].Domain)
	}
	// C has applied its own setting, such as FI_TCP_IFACE, to the domains.
	choices, err := table.Discover(ctx, driver.Info{Provider: scheme}, h, settings.Setting{})
	for _, choice := range choices {
		at := table[slices.IndexFunc(table, func(a netaddr.Address) bool {
			return a.Interface == choice.Domain && a.Prefix.Masked().String() == choice.Fabric
		})]
		info := o.describe(variant, &domains[domainAt(at.Prefix.Addr())])
		info.Source = choice.Source
		if source, _ := netaddr.Parse(scheme, choice.Source); source.Addr().IsUnspecified() && (!o.software || o.kind != driver.MSG) {
			info.Source = netaddr.Format(scheme, netip.AddrPortFrom(at.IP(), source.Port()))
		}
		found = append(found, info)
	}
	return found, err
}

// ipOf returns the address of a domain that has socket addresses, without a zone.
func ipOf(a *libfabric.Attrs) netip.Addr {
	name, _ := netaddr.FromRaw(scheme, a.Source)
	source, _ := netaddr.Parse(scheme, name)
	return source.Addr().WithZone("")
}

// site is an Info found again in C, with its fabric open.
type site struct {
	traits
	info   driver.Info
	form   nameForm
	query  libfabric.Query
	attrs  *libfabric.Info
	fabric *libfabric.Fabric
	// These say what C keeps behind a write of any size.
	writeAfterWrite, allAfterWrite bool
}

func openSite(info driver.Info) (*site, error) {
	if err := load(); err != nil {
		return nil, err
	}
	o, err := findOffer(variantOf(info), info.Type, info.Caps)
	if err != nil {
		return nil, err
	}
	s := &site{traits: o.traits, info: info, query: o.query, form: formOf(info)}
	s.attrs, err = libfabric.GetInfo(o.query, func(a *libfabric.Attrs) bool {
		return a.Provider == o.query.Provider && a.Fabric == info.Fabric && a.Domain == info.Domain && s.sameFamily(a)
	})
	if s.attrs == nil {
		return nil, errors.Join(fault.Invalid("C libfabric has no domain %q in fabric %q now; use a result of GetInfo", info.Domain, info.Fabric), err)
	}
	if s.form == socketForm && !s.attrs.SocketAddresses {
		s.form = opaqueForm
	}
	a, order := s.attrs, o.query.Order
	s.writeAfterWrite = order&libfabric.WriteAfterWrite != 0 && a.MaxWriteAfterWrite >= a.MaxMsgSize
	s.allAfterWrite = s.writeAfterWrite && order&libfabric.AllAfterWrite == libfabric.AllAfterWrite && a.MaxReadAfterWrite >= a.MaxMsgSize
	if s.fabric, err = libfabric.OpenFabric(s.attrs); err != nil {
		s.attrs.Free()
		return nil, explainOpen(err)
	}
	return s, nil
}

// sameFamily tells apart the entries that a device has for each IP version.
func (s *site) sameFamily(a *libfabric.Attrs) bool {
	source, err := netaddr.Parse(scheme, s.info.Source)
	return err != nil || !a.SocketAddresses || source.Addr().Is4() == ipOf(a).Is4()
}

func (s *site) close() error {
	s.attrs.Free()
	return s.fabric.Close()
}

func (s *site) checkFamily(ip netip.Addr) error {
	if own := ipOf(&s.attrs.Attrs); own.Is4() != ip.Is4() {
		return fault.Invalid("%v is in another IP version than the domain's %v; give the peer as Hints.Dest", ip, own)
	}
	return nil
}

// source returns the address to bind to, as C takes it. Only a listener on sockets binds to a wildcard,
// since C knows an unconnected endpoint by its one address.
func (s *site) source(ctx context.Context, name string, listening bool) ([]byte, error) {
	switch s.form {
	case wordForm:
		word, err := localWord(ctx, name)
		if err != nil {
			return nil, err
		}
		return s.form.toRaw(cmp.Or(word, randomWord()))
	case opaqueForm:
		if isHex(name) {
			return s.form.toRaw(name)
		}
		switch a, err := netaddr.Source(ctx, scheme, name); {
		case err != nil:
			return nil, err
		case !onThisHost(a.Addr()):
			return nil, fault.Invalid("%q is not on this host", name)
		case a.Port() == 0:
			return s.attrs.Source, nil
		}
		return s.opaqueAddress(name, true)
	case socketForm:
	}
	a, err := netaddr.Source(ctx, scheme, name)
	if err != nil {
		return nil, err
	}
	if ip := a.Addr(); !ip.IsValid() || ip.IsUnspecified() {
		own, _ := s.form.fromRaw(s.attrs.Source)
		base, _ := netaddr.Parse(scheme, own)
		if ip = base.Addr(); listening && s.software {
			if ip = netip.IPv6Unspecified(); base.Addr().Is4() {
				ip = netip.IPv4Unspecified()
			}
		}
		a = netip.AddrPortFrom(ip, a.Port())
	}
	if err := s.checkFamily(a.Addr()); err != nil {
		return nil, err
	}
	return s.form.toRaw(netaddr.Format(scheme, a))
}

// dialSource leaves the choice to the system's routes, unless the address is what picks the device.
func (s *site) dialSource(ctx context.Context, name string) ([]byte, error) {
	if name == "" && s.software {
		return nil, nil
	}
	return s.source(ctx, name, false)
}

// advertise returns the name of a listener, which is never a wildcard.
func (s *site) advertise(bound []byte) (string, error) {
	name, err := s.form.fromRaw(bound)
	if a, parseErr := netaddr.Parse(scheme, name); err == nil && parseErr == nil && a.Addr().IsUnspecified() {
		name = netaddr.Format(scheme, netip.AddrPortFrom(ipOf(&s.attrs.Attrs), a.Port()))
	}
	return name, err
}

// onThisHost reports whether ip is absent, a wildcard, or one of this host's.
func onThisHost(ip netip.Addr) bool {
	if !ip.IsValid() || ip.IsUnspecified() || ip.IsLoopback() {
		return true
	}
	table, _ := netaddr.Local() // without it, nothing else is known to be ours
	return table.Has(ip)
}
