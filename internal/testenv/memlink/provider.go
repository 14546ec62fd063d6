package memlink

import (
	"context"
	"errors"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
)

// Provider is the provider's name. An endpoint's own is "mem://" and its Source. That followed by
// a slash and any word is an alias, which reaches the same endpoint.
const Provider = "mem"

func init() { driver.Register(driver.Registration{Name: Provider, Provider: provider{}}) }

type provider struct{}

func hostOf(domain string) *Host {
	found, _ := hosts.Load(domain)
	h, _ := found.(*Host)
	return h
}

func (provider) Discover(_ context.Context, h driver.Hints) ([]driver.Info, error) {
	if hostOf(h.Domain) == nil {
		return nil, errors.New("it needs the Domain of a memlink.Host")
	}
	return []driver.Info{{Provider: Provider, Domain: h.Domain, Source: h.Source, Type: h.Type, Caps: engine.Caps, Limits: engine.Limits}}, nil
}

func (p provider) OpenDomain(info driver.Info, a driver.DomainAttr) (driver.Domain, error) {
	return engine.NewDomain(info, a, p)
}

func (provider) OpenTransport(info driver.Info, _ driver.DomainAttr, owner link.Host) (link.Transport, error) {
	h := hostOf(info.Domain)
	return &transport{host: h, network: h.network, wake: owner.Wake, regions: make(map[uint64]*memory)}, nil
}

func (provider) Listen(info driver.Info, a driver.ListenAttr, offer func(connreq.Pending)) (driver.Listener, error) {
	return hostOf(info.Domain).listen(driver.MSG, a.Source, func(r link.Request) { offer(r) })
}

func (provider) RawName(driver.Info, string) ([]byte, error)   { return nil, fault.ErrUnsupported }
func (provider) ParseName(driver.Info, []byte) (string, error) { return "", fault.ErrUnsupported }
