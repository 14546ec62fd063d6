package udp

import (
	"context"
	"errors"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/settings"
)

const (
	scheme = "udp"
	// maxMsgSize fills an Ethernet frame. It is C's too, whose programs take their sizes from it.
	maxMsgSize = 1472

	caps = driver.CapMsg | driver.CapSource | driver.CapAllocRecv | driver.CapCancel | driver.CapRemoteComm | driver.CapTruncation
)

func init() {
	driver.Register(driver.Registration{Name: scheme, Provider: provider{}, Settings: []settings.Setting{ifaceSetting}})
}

type provider struct{}

func (provider) Discover(ctx context.Context, h driver.Hints) ([]driver.Info, error) {
	if h.Type != driver.DGRAM {
		return nil, errors.New("it has only DGRAM endpoints")
	}
	table, err := netaddr.Local()
	if err != nil {
		return nil, err
	}
	like := driver.Info{Provider: scheme, Type: h.Type, Caps: caps, Limits: driver.Limits{InjectSize: maxMsgSize, MaxMsgSize: maxMsgSize}}
	return table.Discover(ctx, like, h, ifaceSetting)
}

func (provider) OpenDomain(info driver.Info, _ driver.DomainAttr) (driver.Domain, error) {
	d, err := openDomain(info)
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (provider) Listen(driver.Info, driver.ListenAttr, func(connreq.Pending)) (driver.Listener, error) {
	return nil, errNoConnections
}

func (provider) RawName(_ driver.Info, name string) ([]byte, error) { return netaddr.Raw(scheme, name) }

func (provider) ParseName(_ driver.Info, raw []byte) (string, error) {
	return netaddr.FromRaw(scheme, raw)
}
