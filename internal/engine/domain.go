package engine

import (
	"context"
	"log/slog"
	"math"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/progress"
)

// Caps is what the engine gives every link. A provider adds CapRemoteComm and CapTLS if it has them.
const Caps = driver.CapMsg | driver.CapTagged | driver.CapRMA | driver.CapAtomic | driver.CapDirectedRecv |
	driver.CapSource | driver.CapRemoteData | driver.CapMultiRecv | driver.CapPeek | driver.CapFence |
	driver.CapRMAEvent | driver.CapRMAPieces | driver.CapSharedRecv | driver.CapAllocRecv | driver.CapCancel |
	driver.CapReliable | driver.CapSendFirst | driver.CapAckedClose | driver.CapPeerFailure |
	driver.CapAccessErrors | driver.CapTruncation

// maxAtomicSize lets an operand and its values to compare share one small frame.
const maxAtomicSize = link.SmallPayload / 2

// Limits is for the Info of a provider that is built on the engine.
var Limits = driver.Limits{
	InjectSize: link.SmallPayload, MaxMsgSize: math.MaxInt, MaxPrivateData: link.MaxPrivateData,
	MaxAtomicSize: maxAtomicSize, MaxPieces: link.MaxPieces, RemoteDataSize: 8,
}

// domain implements driver.Domain for package fabric, and progress.Source for its loop.
type domain struct {
	provider  string
	loop      *progress.Loop
	logger    *slog.Logger
	transport link.Transport

	conns   map[*conn]struct{}
	dirty   list.List[conn] // those that need service
	polling bool            // they are about to get it
	flushes uint64          // a burst is the sends between two of these

	regions regions
	clock   clock

	transmits spares[transmit]
	receives  spares[receive]
	messages  spares[message]
	discard   []byte // where unwanted payload goes
}

// NewDomain returns a domain over the transport that open makes.
func NewDomain(info driver.Info, a driver.DomainAttr, open func(link.Host) (link.Transport, error)) (driver.Domain, error) {
	d := &domain{provider: info.Provider, loop: progress.New(), logger: a.Logger, conns: make(map[*conn]struct{})}
	var err error
	if d.transport, err = open(link.Host{Loop: d.loop, Logger: a.Logger}); err != nil {
		return nil, err
	}
	d.loop.Drive(d, d.transport.Mode())
	return d, nil
}

func (d *domain) Loop() *progress.Loop { return d.loop }

func (d *domain) Resolve(ctx context.Context, name string) (string, error) {
	return d.transport.Resolve(ctx, name)
}

func (d *domain) Poll() (worked bool) {
	d.polling = true
	d.flushes++
	if worked = d.dirty.Len() > 0; worked {
		d.serviceDirty()
	}
	if d.transport.Poll() {
		worked = true
	}
	if d.dirty.Len() > 0 {
		worked = true
		d.serviceDirty()
	}
	d.polling = false
	if d.dirty.Len() > 0 {
		d.loop.Defer()
	}
	return worked
}

func (d *domain) Flush() {
	d.flushes++
	d.polling = true
	d.serviceDirty()
	d.polling = false
	if d.dirty.Len() > 0 {
		d.loop.Defer()
	}
}

// serviceDirty makes one pass, so that a connection with much to send cannot keep input waiting.
func (d *domain) serviceDirty() {
	for n := d.dirty.Len(); n > 0 && d.dirty.Len() > 0; n-- {
		d.dirty.First().service()
	}
}

func (d *domain) Arm() (idle bool) {
	if d.dirty.Len() > 0 {
		return false
	}
	d.acknowledgeSoon()
	return d.transport.Arm()
}

// locked runs work that comes from a goroutine of the engine's own, and sends what it gives rise to.
func (d *domain) locked(work func()) {
	d.loop.Lock()
	defer d.loop.Unlock()
	if !d.loop.Closed() {
		d.polling = true
		work()
		d.Flush()
	}
}

func (d *domain) Close() error {
	d.loop.Lock()
	for c := range d.conns { // of an endpoint that was opening as the domain closed
		c.end(fault.Closed("domain"))
	}
	d.revokeRegions()
	d.clock.stop()
	d.loop.Close()
	d.loop.Unlock()
	return d.transport.Close()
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
