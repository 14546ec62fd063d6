package auto

import (
	"context"
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

const (
	providerName = "auto"
	// The providers that it is made of.
	tcp, shm, verbs = "tcp", "shm", "verbs"
)

func init() {
	driver.Register(driver.Registration{Name: providerName, Provider: provider{}, Extends: tcp})
}

type provider struct{}

func tcpProvider() driver.Provider {
	r, _ := driver.Lookup(tcp)
	return r.Provider
}

// Discover gives tcp's results. Each one's Domain lists all the interfaces that it may use, its own first.
func (provider) Discover(ctx context.Context, h driver.Hints) ([]driver.Info, error) {
	nearest, err := tcpProvider().Discover(ctx, h)
	if err != nil {
		return nil, err
	}
	h.Dest = "" // which picks the first interface, and rules out no other
	allowed, err := tcpProvider().Discover(ctx, h)
	if err != nil {
		return nil, err
	}
	found := slices.Clone(nearest)
	for i, info := range nearest {
		interfaces := []string{info.Domain}
		for _, other := range allowed {
			if other.Domain == info.Domain && other.Fabric == info.Fabric {
				found[i].Source = other.Source
			}
			if !slices.Contains(interfaces, other.Domain) && !onLoopback(info) && !onLoopback(other) {
				interfaces = append(interfaces, other.Domain)
			}
		}
		found[i].Provider, found[i].Domain = providerName, strings.Join(interfaces, ",")
	}
	return found, nil
}

func onLoopback(info driver.Info) bool {
	source, _ := netaddr.Parse(tcp, info.Source)
	return source.Addr().IsLoopback()
}

// asTCP returns what tcp has discovered.
func asTCP(info driver.Info) driver.Info {
	info.Provider = tcp
	info.Domain, _, _ = strings.Cut(info.Domain, ",")
	return info
}

func (p provider) OpenDomain(info driver.Info, a driver.DomainAttr) (driver.Domain, error) {
	return engine.NewDomain(info, a, p)
}

func (provider) Listen(info driver.Info, a driver.ListenAttr, offer func(connreq.Pending)) (driver.Listener, error) {
	return tcpProvider().Listen(asTCP(info), a, offer)
}

func (provider) RawName(info driver.Info, name string) ([]byte, error) {
	return tcpProvider().RawName(asTCP(info), name)
}

func (provider) ParseName(info driver.Info, raw []byte) (string, error) {
	return tcpProvider().ParseName(asTCP(info), raw)
}
