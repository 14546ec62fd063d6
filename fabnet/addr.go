package fabnet

import (
	"hash/crc32"
	"net"
	"net/netip"
	"strings"
)

// name is an address that is not host:port, such as "shm://cache".
type name string

func (n name) String() string { return string(n) }

func (n name) Network() string {
	if scheme, _, ok := strings.Cut(string(n), "://"); ok {
		return scheme
	}
	return network
}

// netAddr gives a *net.TCPAddr where it can, on every provider, since so many programs count on that.
func netAddr(text string) net.Addr {
	rest := text
	if _, after, ok := strings.Cut(text, "://"); ok {
		rest = after
	}
	if a, err := netip.ParseAddrPort(rest); err == nil {
		return net.TCPAddrFromAddrPort(a)
	}
	return name(text)
}

// localPort returns the port that stands for a dialler's name if that has none, as on shm, or else 0.
func localPort(dialler string) uint16 {
	const first = 1024
	if _, has := netAddr(dialler).(*net.TCPAddr); has || !strings.HasPrefix(dialler, "shm://") {
		return 0
	}
	return uint16(first + crc32.ChecksumIEEE([]byte(dialler))%(1<<16-first))
}

// endAddr is netAddr for one end of a connection. Routers, rate limiters and logs expect a client to have an IP address.
func endAddr(text string, dialler bool) net.Addr {
	if port := localPort(text); dialler && port != 0 {
		return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)}
	}
	return netAddr(text)
}
