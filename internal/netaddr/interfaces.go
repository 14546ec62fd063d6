package netaddr

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Address is one address of an interface that is up.
type Address struct {
	Interface string
	Prefix    netip.Prefix // the address, with the length of its subnet
	Flags     net.Flags
	Default   bool // the interface has the default route, for the address's family
	Preferred bool // that route names it as its source, as on a routed host whose address is on lo
	Passing   bool // it is a temporary, deprecated or unconfirmed IPv6 address
}

// IP returns the address, with its zone if it needs one.
func (a Address) IP() netip.Addr {
	ip := a.Prefix.Addr()
	if ip.Is6() && ip.IsLinkLocalUnicast() {
		return ip.WithZone(a.Interface)
	}
	return ip
}

// Table is a host's addresses, those that other hosts are likeliest to reach first.
type Table []Address

// Local returns this host's table.
func Local() (Table, error) {
	all, err := listed()
	if err != nil {
		if all = listedWithoutNetlink(); len(all) == 0 {
			return nil, err
		}
	}
	annotate(all)
	return Rank(all), nil
}

func listed() (all []Address, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("listing the network interfaces: %w", fault.Remedy(err))
	}
	for _, iface := range interfaces {
		if iface.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := iface.Addrs()
		if err != nil {
			return nil, fmt.Errorf("listing the addresses of %s: %w", iface.Name, fault.Remedy(err))
		}
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				all = append(all, Address{Interface: iface.Name, Prefix: prefix, Flags: iface.Flags})
			}
		}
	}
	return all, nil
}

// These usually lead to guests or into a tunnel, not to the cluster.
var (
	bridges = []string{"docker", "br-", "virbr", "lxc", "lxd", "podman", "cni", "flannel", "cali", "cilium", "kube", "vmnet", "vbox"}
	tunnels = []string{"tun", "tap", "utun", "wg", "tailscale", "zt", "ppp", "vpn", "ipsec"}
)

// Rank sorts addresses into a table.
func Rank(all []Address) Table {
	slices.SortStableFunc(all, func(a, b Address) int { return a.demerits() - b.demerits() })
	return all
}

func (a Address) demerits() (sum int) {
	named := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(a.Interface, p) })
	}
	ip, tunnel := a.Prefix.Addr(), named(tunnels...) || a.Flags&net.FlagPointToPoint != 0
	for _, bad := range []bool{ // each outweighs all that follow it
		ip.Is6() && ip.IsLinkLocalUnicast(), // its zone means nothing to another host
		ip.IsLoopback(),
		!a.Preferred || tunnel,
		ip.IsLinkLocalUnicast(),
		a.Flags&net.FlagRunning == 0,
		named(bridges...) && !a.Default,
		a.Flags&net.FlagLoopback != 0, // a routed host's own address, or one that a load balancer shares out
		tunnel,
		!a.Default,
		named("veth", "dummy"),
		ip.Is6(),
		a.Passing,
	} {
		if sum *= 2; bad {
			sum++
		}
	}
	return sum
}

// Has reports whether ip is an address of this host.
func (t Table) Has(ip netip.Addr) bool { return len(t.holding(ip)) > 0 }

func (t Table) holding(ip netip.Addr) Table {
	ip = ip.WithZone("")
	return t.where(func(a Address) bool { return a.Prefix.Addr() == ip || ip.IsLoopback() && a.Prefix.Contains(ip) })
}

// named returns the addresses that a list of interfaces, addresses or subnets stands for, in the list's order.
func (t Table) named(list string) (found Table) {
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if ip, err := netip.ParseAddr(item); err == nil {
			found = append(found, t.holding(ip)...)
			continue
		}
		subnet, _ := netip.ParsePrefix(item)
		found = append(found, t.where(func(a Address) bool {
			return strings.EqualFold(a.Interface, item) || subnet.Contains(a.Prefix.Addr())
		})...)
	}
	return found
}

func (t Table) where(keep func(Address) bool) Table {
	return slices.DeleteFunc(slices.Clone(t), func(a Address) bool { return !keep(a) })
}

func (t Table) String() string {
	var parts []string
	for _, a := range t {
		parts = append(parts, a.Interface+" "+a.Prefix.String())
	}
	return strings.Join(parts, ", ")
}
