package netaddr

import (
	"encoding/binary"
	"net"
	"net/netip"
	"runtime"
	"strconv"
	"syscall"

	"github.com/go-ofi/gofabric/internal/fault"
)

// The sizes of sockaddr_in and sockaddr_in6.
const (
	rawLen4 = 16
	rawLen6 = 28
)

// Raw returns name as this system's socket address, which is what fi_getname gives in C.
func Raw(scheme, name string) ([]byte, error) {
	a, err := Parse(scheme, name)
	if err != nil {
		return nil, err
	}
	ip := a.Addr()
	var raw []byte
	if ip.Is4() {
		raw = rawHeader(rawLen4, syscall.AF_INET)
		copy(raw[4:], ip.AsSlice())
	} else {
		raw = rawHeader(rawLen6, syscall.AF_INET6)
		copy(raw[8:], ip.AsSlice())
		binary.NativeEndian.PutUint32(raw[24:], scopeID(ip.Zone()))
	}
	binary.BigEndian.PutUint16(raw[2:], a.Port())
	return raw, nil
}

func rawHeader(size int, family uint16) []byte {
	raw := make([]byte, size)
	switch runtime.GOOS {
	case "darwin", "ios", "freebsd", "netbsd", "openbsd", "dragonfly":
		raw[0], raw[1] = byte(size), byte(family)
	default:
		binary.NativeEndian.PutUint16(raw, family)
	}
	return raw
}

func scopeID(zone string) uint32 {
	if id, err := strconv.ParseUint(zone, 10, 32); err == nil || zone == "" {
		return uint32(id)
	}
	if iface, err := net.InterfaceByName(zone); err == nil {
		return uint32(iface.Index)
	}
	return 0
}

// FromRaw is the inverse of Raw. It reads any system's layout, and ignores padding after it.
func FromRaw(scheme string, raw []byte) (string, error) {
	if len(raw) < rawLen4 {
		return "", fault.Invalid("a raw name of %d bytes is too short for a socket address", len(raw))
	}
	// The family is a word in either byte order, or a byte after a length.
	family := raw[1]
	if family == 0 {
		family = raw[0]
	}
	var ip netip.Addr
	switch family {
	case 2:
		ip = netip.AddrFrom4([4]byte(raw[4:]))
	case 10, 23, 24, 28, 30: // AF_INET6 on Linux, Windows, the BSDs and macOS
		if len(raw) < rawLen6 {
			return "", fault.Invalid("a raw name of %d bytes is too short for an IPv6 address", len(raw))
		}
		ip = netip.AddrFrom16([16]byte(raw[8:]))
		if scope := binary.NativeEndian.Uint32(raw[24:]); scope != 0 {
			ip = ip.WithZone(strconv.FormatUint(uint64(scope), 10))
		}
	default:
		return "", fault.Invalid("the raw name has address family %d, which is neither IPv4 nor IPv6", family)
	}
	return Format(scheme, netip.AddrPortFrom(ip, binary.BigEndian.Uint16(raw[2:]))), nil
}
