package harness

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

// fabricHints are the addresses that choose an interface. source and dest bind; near is only a preference.
type fabricHints struct{ source, dest, near string }

// sourceName is this end's address, with port unless -B gives another.
func (o *options) sourceName(port int) string {
	host := o.source
	port = orElse(o.ownPort, port)
	if host == "" && o.ipv6 && !o.client() && !o.namesOnSide() && !o.localServer && !o.local {
		host = "::"
	}
	if host == "" && port == 0 {
		return ""
	}
	return cli.WithPort(host, port)
}

// chooseEndpoint falls back on datagrams for a provider that has nothing else, such as udp.
func (r *run) chooseEndpoint() {
	if !r.anyEndpoint {
		return
	}
	lacks := func(t fabric.EndpointType) error {
		_, err := fabric.GetInfo(r.ctx, fabric.Hints{Provider: r.provider, Type: t})
		return err
	}
	// A bad setting of tcp's is to be reported, not avoided by way of udp.
	if err := lacks(r.endpoint); err != nil && !errors.Is(err, fabric.ErrInvalid) && lacks(fabric.DGRAM) == nil {
		r.endpoint = fabric.DGRAM
	}
}

// discover returns the best way to run the program. Unless the user chose an interface, it prefers the one
// that leads to the peer, so that a test over loopback stays there.
func (r *run) discover(at fabricHints) (fabric.Info, error) {
	h := fabric.Hints{Provider: r.provider, Type: r.endpoint, Caps: r.caps(), Domain: r.domain, Source: at.source, Dest: at.dest}
	if r.source == "" && r.domain == "" && r.fabricName == "" && at.dest == "" {
		preferred := h
		if preferred.Dest = at.near; r.localServer {
			preferred.Source, preferred.Dest = cli.WithPort(r.loopback(), 0), ""
		}
		if info, err := r.firstMatch(preferred); err == nil || preferred == h {
			return info, err
		}
	}
	return r.firstMatch(h)
}

func (r *run) firstMatch(h fabric.Hints) (fabric.Info, error) {
	infos, err := fabric.GetInfo(r.ctx, h)
	if err != nil {
		return fabric.Info{}, err
	}
	var fabrics []string
	for _, info := range infos {
		if r.fabricName == "" || strings.EqualFold(info.Fabric, r.fabricName) {
			return info, r.fit(info)
		}
		fabrics = append(fabrics, info.Fabric)
	}
	slices.Sort(fabrics)
	return fabric.Info{}, cli.Fail(cli.StatusNoData, "no fabric is named %q; there are %s", r.fabricName, strings.Join(slices.Compact(fabrics), ", "))
}

// fit refuses options that are beyond the provider's limits.
func (o *options) fit(info fabric.Info) error {
	needed := o.sizes.largest()
	if o.sizes.builtIn {
		needed = slices.Min(o.sizes.list)
	}
	switch needed = max(needed, o.minMsgSize); {
	case needed > info.MaxMsgSize:
		return cli.Fail(cli.StatusNoData, "%s sends at most %d bytes, not %d", info.Provider, info.MaxMsgSize, needed)
	case o.injectSize > info.InjectSize:
		return cli.Fail(cli.StatusNoData, "-j: %s injects at most %d bytes, not %d", info.Provider, info.InjectSize, o.injectSize)
	}
	return nil
}

// serverName is what the client dials on the fabric. The library prefers IPv4, so IPv6 is looked up here.
func (r *run) serverName() (string, error) {
	if _, err := netip.ParseAddr(hostOf(r.host)); !r.ipv6 || err == nil || hostOf(r.host) != r.host {
		return cli.WithPort(r.host, r.peerPort), nil
	}
	found, err := net.DefaultResolver.LookupNetIP(r.ctx, "ip6", r.host)
	if err != nil {
		return "", err
	}
	return cli.WithPort(found[0].String(), r.peerPort), nil
}
