package driver

import (
	"context"

	"github.com/go-ofi/gofabric/internal/queue"
)

// Access says what peers may do with a region.
type Access uint8

// The kinds of access.
const (
	RemoteRead Access = 1 << iota
	RemoteWrite
	// Watched says that the owner may sleep in Region.Wait.
	Watched
	// Direct says that Remote.Handle and Remote.Addr lead to the memory without its owner's CPU.
	Direct
	// Device says that the memory is a device's, so that writes to it are paced.
	Device
)

// Remote is fabric.Remote. A peer sent it, so none of it can be trusted.
type Remote struct {
	Key, Base, Len uint64
	Handle, Addr   uint64 // the provider's own
	Access         Access // zero if the Remote was built from a key alone
}

// RegionAttr is fabric.RegionAttr.
type RegionAttr struct {
	Access                    Access
	Key                       uint64
	WriteCounter, ReadCounter *queue.Counter // nil unless the provider has CapRMAEvent
	// Fragile says that a file is behind the memory, so that an access may fault.
	Fragile bool
}

// Region is registered memory. Its methods run without the lock.
type Region interface {
	Bytes() []byte
	Remote() Remote
	// Wait returns once ready does, ctx ends or the region closes. The region is Watched.
	Wait(ctx context.Context, ready func(mem []byte) bool) error
	// Close returns once nothing will touch the memory again, and frees it if it came from Alloc.
	// It is called once, perhaps after the domain has closed.
	Close() error
}
