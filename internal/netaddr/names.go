// Package netaddr reads the names of endpoints, resolves them, and chooses the interface and the address that an
// endpoint is known by. A name is an optional "scheme://", then "host:port" or a word that the provider defines.
package netaddr

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/go-ofi/gofabric/internal/fault"
)

// MaxLen is the length of the longest name.
const MaxLen = 200

// Split separates a name's scheme, in lower case, from the rest. Spaces around it are dropped.
func Split(name string) (scheme, rest string) {
	name = strings.TrimSpace(name)
	if scheme, rest, ok := strings.Cut(name, "://"); ok {
		return strings.ToLower(scheme), rest
	}
	return "", name
}

// Strip returns name without its scheme, which must be the given one or none.
func Strip(scheme, name string) (string, error) {
	got, rest := Split(name)
	// C libfabric prints socket addresses with these.
	if got != "" && got != scheme && got != "fi_sockaddr_in" && got != "fi_sockaddr_in6" {
		return "", fault.Invalid("%q is a name of provider %q, but this is %s; both ends need the same provider", name, got, scheme)
	}
	return rest, nil
}

// Format returns the canonical name of a socket address.
func Format(scheme string, a netip.AddrPort) string {
	return scheme + "://" + netip.AddrPortFrom(a.Addr().Unmap(), a.Port()).String()
}

// Parse reads a name that holds a numeric address. It never looks anything up.
func Parse(scheme, name string) (netip.AddrPort, error) {
	rest, err := Strip(scheme, name)
	if err != nil {
		return netip.AddrPort{}, err
	}
	a, err := netip.ParseAddrPort(rest)
	if err != nil || len(name) > MaxLen {
		return a, fault.Invalid("%q is not an IP address and a port", name)
	}
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()), nil
}

// Source resolves a local name, in which the host and the port are both optional. Without a host
// the address is not valid; without a port it is 0.
func Source(ctx context.Context, scheme, name string) (netip.AddrPort, error) {
	host, port, ips, err := resolve(ctx, scheme, name)
	if err != nil {
		return netip.AddrPort{}, err
	}
	ip := ips[0]
	if isOwnName(host) { // which Debian lists as 127.0.1.1, though whoever gives it has not asked for loopback
		ips = slices.DeleteFunc(ips, netip.Addr.IsLoopback)
		if ip = netip.IPv4Unspecified(); len(ips) > 0 {
			ip = ips[0]
		}
	}
	if len(ips) > 1 {
		t, _ := Local() // without it the first will do
		ip = ips[max(0, slices.IndexFunc(ips, t.Has))]
	}
	return netip.AddrPortFrom(ip, port), nil
}

func isOwnName(host string) bool {
	first := func(name string) string { label, _, _ := strings.Cut(strings.ToLower(name), "."); return label }
	if !isHostName(host) {
		return false
	}
	own, _ := os.Hostname()
	return first(host) == first(own) && first(own) != "localhost"
}

// Peer resolves a name to dial, to the first of Peers.
func Peer(ctx context.Context, scheme, name string) (netip.AddrPort, error) {
	all, err := Peers(ctx, scheme, name)
	if err != nil {
		return netip.AddrPort{}, err
	}
	return all[0], nil
}

// Peers returns all the addresses of a name to dial. As in package net, a missing or wildcard host means this one.
func Peers(ctx context.Context, scheme, name string) (all []netip.AddrPort, err error) {
	_, port, ips, err := resolve(ctx, scheme, name)
	if err == nil && port == 0 {
		return nil, fault.Invalid("%q has no port; write host:port, or use the peer's Name", name)
	}
	for _, ip := range ips {
		all = append(all, netip.AddrPortFrom(dialled(ip), port))
	}
	return all, err
}

func dialled(ip netip.Addr) netip.Addr {
	switch {
	case ip == netip.IPv6Unspecified():
		return netip.IPv6Loopback()
	case !ip.IsValid() || ip.IsUnspecified():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return ip
}

// resolve returns at least one address, which is not valid if there is no host.
func resolve(ctx context.Context, scheme, name string) (host string, port uint16, ips []netip.Addr, err error) {
	rest, err := Strip(scheme, name)
	if err == nil {
		host, port, err = splitHostPort(rest)
	}
	if err == nil {
		ips, err = lookup(ctx, host)
	}
	return host, port, ips, err
}

func splitHostPort(s string) (host string, port uint16, err error) {
	if len(s) > MaxLen+60 { // a host name can be longer than the address that it stands for
		return "", 0, fault.Invalid("a name of %d bytes is too long", len(s))
	}
	s = strings.TrimSuffix(s, "/")
	bare := strings.TrimSuffix(strings.TrimPrefix(s, "["), "]")
	if _, err := netip.ParseAddr(bare); err == nil || !strings.Contains(s, ":") {
		return bare, 0, nil
	}
	host, portText, err := net.SplitHostPort(s)
	if err != nil {
		return "", 0, fault.Invalid("%q is not host:port; an IPv6 address is written [::1]:4000", s)
	}
	n, err := strconv.ParseUint(strings.TrimSpace(portText), 10, 16)
	if err != nil && portText != "" {
		return "", 0, fault.Invalid("the port in %q is not a number from 0 to 65535", s)
	}
	return strings.TrimSpace(host), uint16(n), nil
}

// isHostName reports whether host needs a look-up.
func isHostName(host string) bool {
	_, err := netip.ParseAddr(host)
	return err != nil && host != "" && !strings.EqualFold(host, "localhost")
}

// lookup puts IPv4 first, so that two ends which resolve one name agree.
func lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	if !isHostName(host) {
		ip, _ := netip.ParseAddr(host)
		return []netip.Addr{ip.Unmap()}, nil
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' || r == '/' }) {
		return nil, fault.Invalid("%q is not a host name or an IP address", host)
	}
	if strings.Trim(host, "0123456789") == "" { // C's resolver would take it for an IPv4 address
		return nil, fault.Invalid(`%q is not a host; a port alone is written ":%s"`, host, host)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, fault.Invalid("cannot resolve host %q: %w", host, err)
	}
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return ips, nil
}
