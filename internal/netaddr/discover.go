package netaddr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/settings"
)

// Discover returns a copy of like, with Fabric, Domain and Source filled in, for each address that suits h.
//
// An address in h.Source decides. Failing that h.Domain does, then the iface setting, then the route to h.Dest.
// If none of them does, endpoints listen on all addresses and are known by one.
func (t Table) Discover(ctx context.Context, like driver.Info, h driver.Hints, iface settings.Setting) ([]driver.Info, error) {
	source, err := Source(ctx, like.Provider, h.Source)
	if err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	var dest netip.Addr
	if h.Dest != "" {
		_, _, ips, err := resolve(ctx, like.Provider, h.Dest)
		if err != nil {
			return nil, fmt.Errorf("the destination: %w", err)
		}
		if dest = ips[0]; len(ips) > 1 {
			dest = ips[max(0, slices.IndexFunc(ips, func(ip netip.Addr) bool { _, err := route(ip); return err == nil }))]
		}
		if !dest.IsValid() || dest.IsUnspecified() {
			dest = dialled(netip.Addr{})
		}
	}
	chosen, narrowed, err := t.choose(source.Addr(), dest, h.Domain, iface)
	if err != nil {
		return nil, err
	}
	var found []driver.Info
	for _, a := range chosen {
		bind := source.Addr()
		switch {
		case bind.IsValid():
		case narrowed || a.IP().IsLoopback() || a.IP().Zone() != "":
			bind = a.IP()
		case a.IP().Is4():
			bind = netip.IPv4Unspecified()
		default:
			bind = netip.IPv6Unspecified()
		}
		like.Fabric, like.Domain = a.Prefix.Masked().String(), a.Interface
		like.Source = Format(like.Provider, netip.AddrPortFrom(bind, source.Port()))
		found = append(found, like)
	}
	return found, nil
}

func (t Table) choose(source, dest netip.Addr, domain string, iface settings.Setting) (chosen Table, narrowed bool, err error) {
	chosen = t
	if domain != "" {
		if chosen = t.named(domain); len(chosen) == 0 {
			return nil, false, fmt.Errorf("no interface that is up matches the domain %q; there are %v", domain, t)
		}
	}
	if source.IsValid() && !source.IsUnspecified() {
		if held := chosen.holding(source); len(held) > 0 {
			return held, true, nil
		}
		return nil, false, fmt.Errorf("the source address %v is none of these: %v", source, chosen)
	}
	if domain == "" && iface.Text() != "" {
		if chosen = t.named(iface.Text()); len(chosen) == 0 {
			return nil, false, iface.Bad("an interface that is up, an address or a subnet; there are " + t.String())
		}
	}
	narrowed = domain != "" || iface.Text() != ""
	if dest.IsValid() {
		local, err := route(dest)
		if held := chosen.holding(local); len(held) > 0 {
			return held, true, nil
		}
		if !narrowed && err != nil {
			return nil, false, err
		}
		chosen = chosen.where(func(a Address) bool { return a.IP().Is4() == dest.Is4() })
	}
	if source == netip.IPv4Unspecified() {
		if v4 := chosen.where(func(a Address) bool { return a.IP().Is4() }); len(v4) > 0 {
			chosen = v4
		}
	}
	if len(chosen) == 0 {
		return nil, false, errors.New("no interface that is up has a suitable address")
	}
	return chosen, narrowed, nil
}

// route returns the address that packets to dest would come from. Connecting a UDP socket sends none.
func route(dest netip.Addr) (netip.Addr, error) {
	const anyPort = 9
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(dest, anyPort)))
	if err != nil {
		return netip.Addr{}, fault.New(fault.ErrUnreachable, "finding the route to %v: %w", dest, fault.Remedy(errors.Unwrap(err)))
	}
	defer conn.Close() //nolint:errcheck // nothing was written
	return AddrPort(conn.LocalAddr()).Addr(), nil
}

// AddrPort returns a TCP or UDP address, never IPv4-mapped.
func AddrPort(a net.Addr) netip.AddrPort {
	socket, ok := a.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(socket.AddrPort().Addr().Unmap(), socket.AddrPort().Port())
}

// Bind returns where an endpoint of the domain info binds, given its own source, and the address that it is
// known by, which is never a wildcard.
func Bind(ctx context.Context, info driver.Info, source string) (bind netip.AddrPort, public netip.Addr, err error) {
	if bind, err = Source(ctx, info.Provider, source); err != nil {
		return bind, public, err
	}
	if !bind.Addr().IsValid() {
		own, err := Source(ctx, info.Provider, info.Source)
		if err != nil {
			return bind, public, err
		}
		bind = netip.AddrPortFrom(cmp.Or(own.Addr(), netip.IPv4Unspecified()), bind.Port())
	}
	if !bind.Addr().IsUnspecified() {
		return bind, bind.Addr(), nil
	}
	t, err := Local()
	if err != nil {
		return bind, public, err
	}
	for _, a := range t.named(info.Fabric) {
		if a.Interface == info.Domain {
			return bind, a.IP(), nil
		}
	}
	return bind, public, fault.Invalid("interface %q no longer has an address in %q; there are %v", info.Domain, info.Fabric, t)
}
