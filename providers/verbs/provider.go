//go:build verbs && cgo && linux

package verbs

import (
	"context"
	"fmt"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

func init() {
	driver.Register(driver.Registration{Name: scheme, Provider: provider{}, Settings: allSettings})
}

type provider struct{}

func (provider) Discover(ctx context.Context, h driver.Hints) ([]driver.Info, error) {
	if h.Type == driver.DGRAM {
		return nil, fault.New(fault.ErrUnsupported, "it has RDM and MSG endpoints; for DGRAM use udp")
	}
	source, err := netaddr.Source(ctx, scheme, h.Source)
	if err != nil {
		return nil, err
	}
	homes, err := findHomes()
	if err == nil {
		homes, err = choose(ctx, homes, h, source.Addr())
	}
	if err != nil {
		return nil, err
	}
	limits := engine.Limits
	limits.MaxPrivateData = packet.MaxPrivateData
	var infos []driver.Info
	for _, at := range homes {
		local := at.substitute(source)
		if source.Addr().IsLoopback() {
			local = source // so that its listener keeps to this host
		}
		infos = append(infos, driver.Info{
			Provider: scheme, Fabric: at.subnet(), Domain: at.device, Source: netaddr.Format(scheme, local),
			Type: h.Type, Caps: engine.Caps | driver.CapRemoteComm, Limits: limits,
		})
	}
	return infos, nil
}

// homeOf finds again the address that info describes.
func homeOf(info driver.Info) (home, error) {
	homes, err := findHomes()
	if err != nil {
		return home{}, err
	}
	source, _ := netaddr.Parse(scheme, info.Source)
	var found *home
	for _, at := range homes {
		if at.device == info.Domain && at.subnet() == info.Fabric && (found == nil || at.IP() == source.Addr()) {
			found = &at
		}
	}
	if found == nil {
		return home{}, fault.Invalid("RDMA device %q has no active address in %q; call GetInfo again", info.Domain, info.Fabric)
	}
	return *found, nil
}

func (p provider) OpenDomain(info driver.Info, a driver.DomainAttr) (driver.Domain, error) {
	return engine.NewDomain(info, a, p)
}

func (provider) OpenTransport(info driver.Info, _ driver.DomainAttr, host link.Host) (link.Transport, error) {
	at, err := homeOf(info)
	if err != nil {
		return nil, err
	}
	domain, err := rdma.Open(at.device)
	if err != nil {
		return nil, fmt.Errorf("opening RDMA device %s: %w", at.device, fault.Remedy(err))
	}
	return newTransport(domain, at, host)
}

func (provider) Listen(info driver.Info, a driver.ListenAttr, offer func(connreq.Pending)) (driver.Listener, error) {
	at, err := homeOf(info)
	if err != nil {
		return nil, err
	}
	return listen(at, driver.MSG, a, func(r link.Request) { offer(r) })
}

func (provider) RawName(_ driver.Info, name string) ([]byte, error) {
	return netaddr.Raw(scheme, name)
}

func (provider) ParseName(_ driver.Info, raw []byte) (string, error) {
	return netaddr.FromRaw(scheme, raw)
}
