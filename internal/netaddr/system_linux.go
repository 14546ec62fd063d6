package netaddr

import (
	"encoding/binary"
	"encoding/hex"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// listedWithoutNetlink serves where a sandbox, or systemd's RestrictAddressFamilies, allows only IP sockets.
func listedWithoutNetlink() (all []Address) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	for _, a := range append(ipv4Addresses(fd), ipv6Addresses()...) {
		r, err := unix.NewIfreq(a.Interface)
		if err != nil || unix.IoctlIfreq(fd, unix.SIOCGIFFLAGS, r) != nil || r.Uint16()&unix.IFF_UP == 0 {
			continue
		}
		for bit, flag := range map[uint16]net.Flags{
			unix.IFF_UP: net.FlagUp, unix.IFF_RUNNING: net.FlagRunning, unix.IFF_LOOPBACK: net.FlagLoopback, unix.IFF_POINTOPOINT: net.FlagPointToPoint,
		} {
			if r.Uint16()&bit != 0 {
				a.Flags |= flag
			}
		}
		all = append(all, a)
	}
	return all
}

func ipv4Addresses(fd int) (all []Address) {
	const most = 1024
	found, size := make([]unix.Ifreq, most), unsafe.Sizeof(unix.Ifreq{})
	conf := struct { // struct ifconf
		len int32
		buf *unix.Ifreq
	}{int32(most * size), &found[0]}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCGIFCONF, uintptr(unsafe.Pointer(&conf))); errno != 0 {
		return nil
	}
	for _, r := range found[:conf.len/int32(size)] {
		raw, _ := r.Inet4Addr()
		if ip, ok := netip.AddrFromSlice(raw); ok && unix.IoctlIfreq(fd, unix.SIOCGIFNETMASK, &r) == nil {
			mask, _ := r.Inet4Addr()
			bits, _ := net.IPMask(mask).Size()
			name, _, _ := strings.Cut(r.Name(), ":") // of an alias
			all = append(all, Address{Interface: name, Prefix: netip.PrefixFrom(ip, bits)})
		}
	}
	return all
}

// procTable returns the fields of each line of a file in /proc/net, or nothing.
func procTable(name string) (rows [][]string) {
	text, _ := os.ReadFile("/proc/self/net/" + name)
	for line := range strings.Lines(string(text)) {
		if f := strings.Fields(line); len(f) > 0 {
			rows = append(rows, f)
		}
	}
	return rows
}

func number(text string, base int) uint64 {
	n, _ := strconv.ParseUint(text, base, 32)
	return n
}

func ipv6Addresses() (all []Address) {
	const passing = unix.IFA_F_TEMPORARY | unix.IFA_F_DEPRECATED | unix.IFA_F_TENTATIVE | unix.IFA_F_DADFAILED
	for _, f := range procTable("if_inet6") {
		raw, _ := hex.DecodeString(f[0])
		if ip, ok := netip.AddrFromSlice(raw); ok && len(f) > 5 {
			all = append(all, Address{Interface: f[5], Prefix: netip.PrefixFrom(ip, int(number(f[2], 16))), Passing: number(f[4], 16)&passing != 0})
		}
	}
	return all
}

// annotate adds what the system says of each address without a packet being sent.
func annotate(all []Address) {
	via4, via6 := defaultInterfaces()
	sources, sixes := defaultSources(unix.AF_INET), ipv6Addresses()
	if len(via4) == 0 { // or IPv6 would come before IPv4
		sources = defaultSources(unix.AF_INET6)
	}
	for i := range all {
		a, via := &all[i], via4
		if a.Prefix.Addr().Is6() {
			via = via6
		}
		a.Default, a.Preferred = slices.Contains(via, a.Interface), slices.Contains(sources, a.Prefix.Addr())
		a.Passing = slices.ContainsFunc(sixes, func(b Address) bool { return b.Passing && b.Prefix == a.Prefix })
	}
}

// cheapest keeps the items with the lowest metric.
type cheapest[T any] struct {
	items  []T
	metric uint64
}

func (c *cheapest[T]) add(item T, metric uint64) {
	if len(c.items) == 0 || metric < c.metric {
		c.items, c.metric = nil, metric
	}
	if metric == c.metric {
		c.items = append(c.items, item)
	}
}

// defaultInterfaces names those that have the best default route of each family.
func defaultInterfaces() (via4, via6 []string) {
	var four, six cheapest[string]
	for _, f := range procTable("route") {
		if len(f) > 7 && f[1] == "00000000" && f[7] == "00000000" && number(f[3], 16)&unix.RTF_REJECT == 0 {
			four.add(f[0], number(f[6], 10))
		}
	}
	for _, f := range procTable("ipv6_route") {
		if len(f) > 9 && f[1] == "00" && number(f[8], 16)&unix.RTF_REJECT == 0 {
			six.add(f[9], number(f[5], 16))
		}
	}
	return four.items, six.items
}

// defaultSources returns the source addresses that the best default routes name, which may be the zero value.
func defaultSources(family int) []netip.Addr {
	const dstLenAt, tableAt = 1, 4 // in struct rtmsg
	rib, _ := syscall.NetlinkRIB(unix.RTM_GETROUTE, family)
	messages, _ := syscall.ParseNetlinkMessage(rib)
	var best cheapest[netip.Addr]
	for _, m := range messages {
		if m.Header.Type != unix.RTM_NEWROUTE || len(m.Data) < unix.SizeofRtMsg || m.Data[dstLenAt] != 0 || m.Data[tableAt] != unix.RT_TABLE_MAIN {
			continue
		}
		attributes, _ := syscall.ParseNetlinkRouteAttr(&m)
		var source netip.Addr
		var metric uint32
		for _, a := range attributes {
			if a.Attr.Type == unix.RTA_PREFSRC {
				source, _ = netip.AddrFromSlice(a.Value)
			} else if a.Attr.Type == unix.RTA_PRIORITY && len(a.Value) == 4 {
				metric = binary.NativeEndian.Uint32(a.Value)
			}
		}
		best.add(source, uint64(metric))
	}
	return best.items
}
