package netaddr

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// Address is one address of an interface that is up.
type Address struct {
	Interface string
	Prefix    netip.Prefix // the address, with the length of its subnet
	Flags     net.Flags
	Default   bool // the interface has a default route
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
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("listing the network interfaces: %w", err)
	}
	routed := defaultRoutes()
	var all []Address
	for _, iface := range interfaces {
		if iface.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := iface.Addrs()
		if err != nil {
			return nil, fmt.Errorf("listing the addresses of %s: %w", iface.Name, err)
		}
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				all = append(all, Address{iface.Name, prefix, iface.Flags, slices.Contains(routed, iface.Name)})
			}
		}
	}
	return Rank(all), nil
}

// defaultRoutes names the interfaces that have one, where the system says so without a packet being sent.
func defaultRoutes() (interfaces []string) {
	routes, _ := os.ReadFile("/proc/self/net/route")
	for line := range strings.Lines(string(routes)) {
		if f := strings.Fields(line); len(f) > 7 && f[1] == "00000000" && f[7] == "00000000" {
			interfaces = append(interfaces, f[0])
		}
	}
	return interfaces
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
	ip := a.Prefix.Addr()
	for _, bad := range []bool{ // each outweighs all that follow it
		ip.Is6() && ip.IsLinkLocalUnicast(), // its zone means nothing to another host
		ip.IsLoopback(),
		ip.IsLinkLocalUnicast() || a.Flags&net.FlagLoopback != 0,
		a.Flags&net.FlagRunning == 0,
		named(bridges...) && !a.Default,
		named(tunnels...) || a.Flags&net.FlagPointToPoint != 0,
		!a.Default,
		named("veth", "dummy"),
		ip.Is6(),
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
