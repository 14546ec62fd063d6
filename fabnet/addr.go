package fabnet

import (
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
