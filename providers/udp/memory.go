package udp

import (
	"context"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/pages"
)

var errNoRemoteAccess = fault.New(fault.ErrUnsupported, "udp has no remote access to memory; ask for CapRMA in Hints.Caps")

// region is plain memory, for programs that keep their buffers in regions whatever the provider.
type region []byte

func (d *domain) Register(buf []byte, a driver.RegionAttr) (driver.Region, error) {
	if a.Access != 0 {
		return nil, errNoRemoteAccess
	}
	return region(buf), nil
}

func (d *domain) Alloc(size int, a driver.RegionAttr) (driver.Region, error) {
	mem, err := pages.Alloc(size)
	if err != nil {
		return nil, err
	}
	return d.Register(mem, a)
}

func (r region) Bytes() []byte                               { return r }
func (r region) Remote() driver.Remote                       { return driver.Remote{Len: uint64(len(r))} }
func (region) Wait(context.Context, func([]byte) bool) error { return errNoRemoteAccess }
func (region) Close() error                                  { return nil }
