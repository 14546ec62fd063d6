//go:build linux

package shm

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/settings"
)

func init() {
	driver.Register(driver.Registration{
		Name: providerName, Provider: provider{},
		Settings: []settings.Setting{dirSetting, allowSetting, disableCMASetting},
	})
}

type provider struct{}

func (provider) Discover(ctx context.Context, h driver.Hints) ([]driver.Info, error) {
	if h.Type == driver.DGRAM {
		return nil, fault.New(fault.ErrUnsupported, "it has RDM and MSG endpoints, but no DGRAM")
	}
	// A program that confines itself to the loopback interface means this host.
	if domain := strings.ToLower(h.Domain); domain != "" && domain != providerName && domain != "lo" {
		return nil, fmt.Errorf("its one domain is %q, not %q", providerName, h.Domain)
	}
	if _, err := readConfig(); err != nil {
		return nil, err
	}
	info := driver.Info{
		Provider: providerName, Fabric: providerName, Domain: providerName,
		Type: h.Type, Caps: engine.Caps &^ (driver.CapRemoteComm | driver.CapTLS), Limits: engine.Limits,
	}
	if h.Source != "" {
		source, err := parseLocal(ctx, h.Source)
		if err != nil {
			return nil, err
		}
		info.Source = source.String()
	}
	if h.Dest != "" {
		if _, err := parseLocal(ctx, h.Dest); err != nil {
			return nil, err
		}
	}
	return []driver.Info{info}, nil
}

func (p provider) OpenDomain(info driver.Info, a driver.DomainAttr) (driver.Domain, error) {
	return engine.NewDomain(info, a, p)
}

func (provider) OpenTransport(_ driver.Info, _ driver.DomainAttr, host link.Host) (link.Transport, error) {
	return openTransport(host)
}

func (provider) Listen(_ driver.Info, a driver.ListenAttr, offer func(connreq.Pending)) (driver.Listener, error) {
	c, err := readConfig()
	if err != nil {
		return nil, err
	}
	return listen(c, driver.MSG, a, func(r link.Request) { offer(r) })
}

// RawName gives a C string, as C libfabric's shm does, though the two do not talk to each other.
func (provider) RawName(_ driver.Info, name string) ([]byte, error) {
	a, err := parseCanonical(name)
	if err != nil {
		return nil, err
	}
	return append([]byte(a.String()), 0), nil
}

func (provider) ParseName(_ driver.Info, raw []byte) (string, error) {
	text, _, _ := bytes.Cut(raw, []byte{0})
	a, err := parseCanonical(string(text))
	if err != nil {
		return "", err
	}
	return a.String(), nil
}
