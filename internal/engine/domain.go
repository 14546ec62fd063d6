package engine

import (
	"context"
	"errors"
	"log/slog"
	"math"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/staging"
	"github.com/go-ofi/gofabric/internal/wire"
)

// Caps is what the engine gives every link. A provider adds CapRemoteComm and CapTLS if it has them.
const Caps = driver.CapMsg | driver.CapTagged | driver.CapRMA | driver.CapAtomic | driver.CapDirectedRecv |
	driver.CapSource | driver.CapRemoteData | driver.CapMultiRecv | driver.CapPeek | driver.CapFence |
	driver.CapRMAEvent | driver.CapRMAPieces | driver.CapSharedRecv | driver.CapAllocRecv | driver.CapCancel |
	driver.CapReliable | driver.CapSendFirst | driver.CapAckedClose | driver.CapPeerFailure |
	driver.CapAccessErrors | driver.CapTruncation | driver.CapDeviceMemory

// maxAtomicSize lets an operand and its values to compare share one frame.
const maxAtomicSize = wire.SmallPayload / 2

// Limits is for the Info of a provider that is built on the engine.
var Limits = driver.Limits{
	InjectSize: wire.SmallPayload, MaxMsgSize: math.MaxInt, MaxPrivateData: wire.MaxPrivateData,
	MaxAtomicSize: maxAtomicSize, MaxPieces: wire.MaxListed, RemoteDataSize: 8,
}

// domain implements driver.Domain.
type domain struct {
	transmits spares[transmit]
	messages  spares[message]
	transfers spares[transfer]

	provider  string
	loop      *progress.Loop
	logger    *slog.Logger
	transport link.Transport
	sessions  *session.Group
	endpoints map[*endpoint]struct{}
	regions   map[uint64]*region // by key
	staging   staging.Pools

	stalls, fullQueues, fullCredit *session.Timer[*conn]

	header   wire.Header // of the frame that is being received
	borrowed borrowed    // by that frame
	accesses uint64
	parts    [][]byte
	spare    []byte
}

// NewDomain returns a domain over the transport that opener makes.
func NewDomain(info driver.Info, a driver.DomainAttr, opener link.Opener) (driver.Domain, error) {
	d := &domain{
		provider: info.Provider, loop: progress.New(), logger: a.Logger,
		endpoints: make(map[*endpoint]struct{}), regions: make(map[uint64]*region),
	}
	var err error
	if d.transport, err = opener.OpenTransport(info, a, link.Host{Loop: d.loop, Logger: a.Logger, Wake: d.loop.Wake, Rearm: d.loop.Rearm}); err != nil {
		return nil, err
	}
	d.sessions = session.NewGroup(d.loop, d.transport)
	d.stalls = session.NewTimer(d.sessions, stallTick, (*conn).checkStall)
	d.fullQueues = session.NewTimer(d.sessions, fullQueueTick, (*conn).retryNotices)
	d.fullCredit = session.NewTimer(d.sessions, fullCreditWarning/4, (*conn).warnOfFullCredit)
	return d, nil
}

func (d *domain) Loop() *progress.Loop { return d.loop }

func (d *domain) Resolve(ctx context.Context, name string) (string, error) {
	return d.transport.Resolve(ctx, name)
}

// scratchBytes returns memory for the length of one call.
func (d *domain) scratchBytes() []byte { return d.spareBytes()[:wire.SmallPayload] }

// discardBytes returns memory for bytes that nobody wants, which a link may fill at any time.
func (d *domain) discardBytes() []byte { return d.spareBytes()[wire.SmallPayload:] }

func (d *domain) spareBytes() []byte {
	if d.spare == nil {
		d.spare = make([]byte, wire.SmallPayload+64<<10)
	}
	return d.spare
}

func (d *domain) Close() error {
	d.loop.Lock()
	for e := range d.endpoints { // those that were opening as the domain closed
		e.peers.Disconnect(fault.Closed("domain"))
	}
	var devices []*staging.Device
	for _, r := range d.regions {
		if r.revoke(); r.device != nil {
			devices = append(devices, r.device)
		}
	}
	d.sessions.Close()
	d.loop.Unlock()
	err := d.transport.Close()
	for _, device := range devices {
		err = errors.Join(err, device.Close())
	}
	return err
}

// spares is a bounded free list.
type spares[T any] struct{ free []*T }

const maxSpares = 8192

func (s *spares[T]) get() *T {
	n := len(s.free)
	if n == 0 {
		return new(T)
	}
	item := s.free[n-1]
	s.free = s.free[:n-1]
	return item
}

// put takes an item that the caller has reset.
func (s *spares[T]) put(item *T) {
	if len(s.free) < maxSpares {
		s.free = append(s.free, item)
	}
}
