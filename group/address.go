package group

import (
	"context"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
)

// socketOf returns the address and port in a name, if it has them.
func socketOf(name string) netip.AddrPort {
	_, rest, _ := strings.Cut(name, "://")
	a, _ := netip.ParseAddrPort(rest)
	return a
}

func hostOf(name string) string {
	_, rest, _ := strings.Cut(name, "://")
	host, _, _ := net.SplitHostPort(rest)
	return host
}

func ipOf(a net.Addr) netip.Addr {
	tcp, _ := a.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap()
}

// site says how to open an endpoint that ranks can reach if they can reach the application's.
type site struct {
	source, advertise string
	anywhere          bool // both listen on all addresses, and nobody has chosen the one in their names
}

func siteBeside(ctx context.Context, ep *fabric.Endpoint) site {
	own, isTCP := socketOf(ep.Name()), strings.HasPrefix(ep.Name(), "tcp://")
	switch {
	case isTCP && !own.Addr().IsLoopback() && (environment(os.Getenv).text("FI_TCP_ADVERTISE") != "" || !isLocal(own.Addr())):
		return site{source: ":0", advertise: hostOf(ep.Name())}
	case isTCP && listensAnywhere(ctx, ep):
		secured := ep.Domain().Attr().TLS // a certificate may list only its name
		return site{source: ":0", anywhere: environment(os.Getenv).text("FI_TCP_IFACE") == "" && (secured == nil || secured.ServerName != "")}
	case isTCP && own.Addr() == socketOf(ep.Info().Source).Addr(): // to name it would keep auto from the other cards
		return site{source: ":0"}
	case own.IsValid():
		return site{source: netip.AddrPortFrom(own.Addr(), 0).String()}
	case ep.Info().Source != "":
		return site{source: "localhost:0"} // not the default, which is ep's own name
	}
	return site{}
}

func isLocal(ip netip.Addr) bool {
	c, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)))
	return err == nil && c.Close() == nil && ip.IsValid()
}

func listensAnywhere(ctx context.Context, ep *fabric.Endpoint) bool {
	own := socketOf(ep.Name())
	if own.Addr().IsLoopback() || !socketOf(ep.Info().Source).Addr().IsUnspecified() {
		return false
	}
	// The endpoint may have had a Source of its own. If not, its port is taken on loopback too.
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), own.Port()).String())
	if err == nil {
		_ = l.Close()
	}
	return err != nil
}

func isRoutable(ip netip.Addr) bool { return ip.IsGlobalUnicast() }

// onRootsNetwork returns a rank's names, with the address from which it reached the root if it has left the choice
// open. That is known to lead somewhere, which the one of its default route is not. first is rank 0, and rootIP an
// address at which another host reached it.
func (m *member) onRootsNetwork(first *member, rootIP netip.Addr) contact {
	c, ip := m.contact, m.Via
	if !isRoutable(ip) && hostOf(m.Public) == hostOf(first.Public) {
		ip = rootIP
	}
	if m.Anywhere && isRoutable(ip) {
		for _, name := range []*string{&c.Public, &c.Private} {
			*name = "tcp://" + netip.AddrPortFrom(ip, socketOf(*name).Port()).String()
		}
	}
	return c
}
