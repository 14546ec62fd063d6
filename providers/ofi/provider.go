//go:build ofi && linux && cgo

package ofi

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

func init() { driver.Register(driver.Registration{Name: scheme, Provider: provider{}}) }

type provider struct{}

var errNoHardware = errors.New(`this host has no fabric hardware for C libfabric; to use its software, name a provider, as in "ofi:tcp"`)

// hasHardware spares most programs the loading of C libfabric, which can take a quarter of a second.
func hasHardware() bool {
	return slices.ContainsFunc([]string{"/sys/class/infiniband/*", "/sys/class/cxi/*"}, func(pattern string) bool {
		devices, _ := filepath.Glob(pattern)
		return len(devices) > 0
	})
}

func load() error {
	if err := libfabric.Load(); err != nil {
		return fmt.Errorf("cannot load C libfabric: %w; install it (libfabric1 on Debian), or add its folder to LD_LIBRARY_PATH", err)
	}
	return nil
}

func (provider) Discover(ctx context.Context, h driver.Hints) ([]driver.Info, error) {
	if h.Caps&driver.CapDeviceMemory != 0 {
		return nil, fault.New(fault.ErrUnsupported, "it lacks the capability DeviceMemory: buffers are Go slices, in host memory")
	}
	variants, err := variantsFor(h)
	if err != nil {
		return nil, err
	}
	var found []driver.Info
	var reasons []error
	for _, variant := range variants {
		o, err := findOffer(variant, h.Type, h.Caps)
		if err == nil {
			var infos []driver.Info
			infos, err = o.place(ctx, variant, h)
			found = append(found, infos...)
		}
		reasons = append(reasons, err)
	}
	if len(found) == 0 {
		return nil, errors.Join(reasons...)
	}
	return found, nil
}

// variantsFor lists the providers of C to try. Its software is among them only if it was asked for, by name or
// by a name that no other provider takes.
func variantsFor(h driver.Hints) ([]string, error) {
	if h.Variant != "" {
		return []string{h.Variant}, load()
	}
	sourceScheme, _ := netaddr.Split(h.Source)
	destScheme, _ := netaddr.Split(h.Dest)
	named := sourceScheme == scheme || destScheme == scheme
	if !named && !hasHardware() {
		return nil, errNoHardware
	}
	if err := load(); err != nil {
		return nil, err
	}
	var variants []string
	add := func(variant string) {
		if !slices.Contains(variants, variant) {
			variants = append(variants, variant)
		}
	}
	for _, name := range survey("", h.Type) {
		if !traitsOf(name).software {
			add(core(name))
		}
	}
	if named {
		add([...]string{driver.RDM: "tcp", driver.MSG: "tcp", driver.DGRAM: "udp"}[h.Type])
		add("shm")
	}
	if len(variants) == 0 {
		return nil, errNoHardware
	}
	return variants, nil
}

func (provider) OpenDomain(info driver.Info, a driver.DomainAttr) (driver.Domain, error) {
	d, err := openDomain(info, a)
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (provider) Listen(info driver.Info, a driver.ListenAttr, offer func(connreq.Pending)) (driver.Listener, error) {
	l, err := listen(info, a, offer)
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (provider) RawName(info driver.Info, name string) ([]byte, error) {
	return formOf(info).toRaw(name)
}

func (provider) ParseName(info driver.Info, raw []byte) (string, error) {
	return formOf(info).fromRaw(raw)
}
