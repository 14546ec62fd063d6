// Package driver is the seam between package fabric and the providers.
//
// Package fabric checks arguments, applies defaults, owns the queues and address vectors, and
// does all the waiting. A provider implements the interfaces here, usually by way of the engine.
// Its errors match a sentinel of package fault, and give the cause and a remedy.
package driver

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/staging"
)

// Provider finds and opens one kind of fabric. Its methods run without any lock.
type Provider interface {
	// Discover lists the domains that suit h, best first, or says why none does. It fills in
	// all of each Info but Dest; the caller then filters by Caps.
	Discover(ctx context.Context, h Hints) ([]Info, error)
	// OpenDomain opens one of Discover's results.
	OpenDomain(info Info, a DomainAttr) (Domain, error)
	// Listen opens a passive endpoint, which hands each dial to offer from any goroutine.
	Listen(info Info, a ListenAttr, offer func(connreq.Pending)) (Listener, error)
	// RawName returns the bytes that C's fi_getname gives for a name.
	RawName(info Info, name string) ([]byte, error)
	// ParseName is the inverse of RawName.
	ParseName(info Info, raw []byte) (string, error)
}

// DomainAttr configures a domain.
type DomainAttr struct {
	Logger *slog.Logger
	TLS    *tls.Config // nil unless the provider has CapTLS
}

// ListenAttr configures a passive endpoint.
type ListenAttr struct {
	DomainAttr
	Source        string
	Adopt         net.Listener // a bound socket for tcp to take over, or nil; Source is its address
	Advertise     string       // the host, or host:port, for tcp to put in the name, or ""
	MaxHandshakes int
	Timeout       time.Duration // for a dialler to finish its half of the handshake
}

// Listener is a passive endpoint.
type Listener interface {
	Name() string
	// Close returns once no call of offer is running or to come. It runs without any lock.
	Close() error
}

// Domain is the unit of locking and of progress. Its methods run without the lock.
type Domain interface {
	// Loop returns the domain's lock and schedule.
	Loop() *progress.Loop
	// Resolve returns the canonical form of a peer's name.
	Resolve(ctx context.Context, name string) (string, error)
	// OpenEndpoint opens an RDM or DGRAM endpoint, as the domain's Info says.
	OpenEndpoint(a EndpointAttr) (Endpoint, error)
	// Dial connects a MSG endpoint to a canonical name. It returns the acceptor's private data,
	// or the rejecter's with ErrRejected.
	Dial(ctx context.Context, name string, data []byte, a EndpointAttr) (Endpoint, []byte, error)
	// Accept answers a request that a Listener of this provider took, and releases it on failure.
	Accept(p connreq.Pending, data []byte, a EndpointAttr) (Endpoint, error)
	// Register makes buf a region.
	Register(buf []byte, a RegionAttr) (Region, error)
	// Alloc makes a region of zeroed, page-aligned memory.
	Alloc(size int, a RegionAttr) (Region, error)
	// Close ends remote access to all regions, closes the loop and releases the rest. The
	// endpoints have been closed. Regions may be closed later.
	Close() error
}

// VecRegistrar is a Domain whose regions can lie in several parts.
type VecRegistrar interface {
	RegisterVec(parts [][]byte, a RegionAttr) (Region, error)
}

// DeviceRegistrar is the Domain of a provider with CapDeviceMemory.
type DeviceRegistrar interface {
	// RegisterDevice takes its staging chunks from host, which is comparable or nil.
	RegisterDevice(m staging.Memory, size int, host staging.Allocator, a RegionAttr) (Region, error)
}

// RecvSharer is the Domain of a provider with CapSharedRecv.
type RecvSharer interface {
	// OpenRecvQueue returns an endpoint that only receives, for EndpointAttr.Shared.
	OpenRecvQueue(a EndpointAttr) (Endpoint, error)
}
