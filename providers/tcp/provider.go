package tcp

import (
	"context"
	"errors"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/mtls"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/settings"
)

const scheme = "tcp"

func init() {
	driver.Register(driver.Registration{
		Name: scheme, Provider: provider{},
		Settings: []settings.Setting{ifaceSetting, advertiseSetting, lowPortSetting, highPortSetting, portableSetting},
	})
}

type provider struct{}

func (provider) Discover(ctx context.Context, h driver.Hints) ([]driver.Info, error) {
	if h.Type == driver.DGRAM {
		return nil, errors.New("it has no DGRAM endpoints; udp has")
	}
	if _, err := readOptions(); err != nil {
		return nil, err
	}
	table, err := netaddr.Local()
	if err != nil {
		return nil, err
	}
	like := driver.Info{Provider: scheme, Type: h.Type, Caps: engine.Caps | driver.CapRemoteComm | driver.CapTLS, Limits: engine.Limits}
	return table.Discover(ctx, like, h, ifaceSetting)
}

func (p provider) OpenDomain(info driver.Info, a driver.DomainAttr) (driver.Domain, error) {
	return engine.NewDomain(info, a, p)
}

func (provider) OpenTransport(info driver.Info, a driver.DomainAttr, host link.Host) (link.Transport, error) {
	return newTransport(info, host, a.TLS)
}

func (provider) Listen(info driver.Info, a driver.ListenAttr, offer func(connreq.Pending)) (driver.Listener, error) {
	var err error
	if a.TLS, err = mtls.Complete(a.TLS); err != nil {
		return nil, err
	}
	return listen(info, driver.MSG, a, func(r link.Request) { offer(r) })
}

func (provider) RawName(_ driver.Info, name string) ([]byte, error) { return netaddr.Raw(scheme, name) }
func (provider) ParseName(_ driver.Info, raw []byte) (string, error) {
	return netaddr.FromRaw(scheme, raw)
}
