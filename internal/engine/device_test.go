package engine_test

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

// device is a fabric.DeviceMemory whose copies take a time of the fake clock.
type device struct {
	mu     sync.Mutex // a peer's accesses may overlap
	memory []byte
	delay  time.Duration
	err    error
}

func (d *device) Size() int64 { return int64(len(d.memory)) }

func (d *device) ReadAt(p []byte, offset int64) (int, error) {
	time.Sleep(d.delay)
	d.mu.Lock()
	defer d.mu.Unlock()
	return copy(p, d.memory[offset:]), d.err
}

func (d *device) WriteAt(p []byte, offset int64) (int, error) {
	time.Sleep(d.delay)
	d.mu.Lock()
	defer d.mu.Unlock()
	return copy(d.memory[offset:], p), d.err
}

func spansOf(d *fabric.Domain, m fabric.DeviceMemory) []fabric.Span {
	return []fabric.Span{must(d.RegisterDevice(m, fabric.RegionAttr{})).Slice(0, m.Size())}
}

func slowDevice() *device { return &device{memory: make([]byte, 8), delay: time.Minute} }

func nextEntry(ctx context.Context, q *cq.Queue) cq.Entry {
	var got [1]cq.Entry
	must(q.Wait(ctx, got[:]))
	return got[0]
}

func TestShutdownCountsASendWhoseDeviceIsAtWork(t *testing.T) {
	onRig(t, memlink.Faults{}, func(r *rig) {
		from, _ := r.connect(fabric.EndpointAttr{})
		must(0, from.Post(&fabric.Op{Kind: fabric.OpSend, Spans: spansOf(r.domains[0], slowDevice())}))
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if from.Shutdown(ctx) == nil {
			r.Error("Shutdown says that all has arrived")
		}
	})
}

func TestNothingFollowsALostSendWhoseDeviceIsAtWork(t *testing.T) {
	for _, told := range []bool{false, true} {
		onRig(t, memlink.Faults{}, func(r *rig) {
			ctx := r.Context()
			from, to := must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "from"})), must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "to"}))
			peer := must(from.AV().Insert(ctx, to.Name()))
			must(0, from.Post(&fabric.Op{Kind: fabric.OpSend, Peer: peer, Spans: spansOf(r.domains[0], slowDevice())}))
			pause(time.Second)
			must(0, to.Disconnect(to.Peers()[0].Addr))
			if pause(20 * time.Second); told && !errors.Is(nextEntry(ctx, from.TxCQ()).Err, fabric.ErrUnreachable) {
				r.Error("the send was not lost")
			}
			if err := from.Send(ctx, nil, peer); (err == nil) != told {
				r.Errorf("the program was told: %v; its next send says %v", told, err)
			}
		})
	}
}

func TestAReadThatHasArrivedOutlivesItsPeer(t *testing.T) {
	onRig(t, memlink.Faults{}, func(r *rig) {
		reader, target := r.connect(fabric.EndpointAttr{})
		want, into := []byte("8 bytes."), slowDevice()
		remote := must(r.domains[1].Register(want, fabric.RegionAttr{RemoteRead: true})).Remote()
		must(0, reader.Post(&fabric.Op{Kind: fabric.OpRead, Spans: spansOf(r.domains[0], into), Remote: remote}))
		pause(time.Second)
		must(0, target.Close())
		if err := nextEntry(r.Context(), reader.TxCQ()).Err; err != nil || !bytes.Equal(into.memory, want) {
			r.Errorf("the read has %q, and says %v", into.memory, err)
		}
	})
}

func TestStalledPeersLeaveStagingForOthers(t *testing.T) {
	onRig(t, memlink.Faults{}, func(r *rig) {
		read := func(from *device, n int) *fabric.Endpoint {
			_, reader := r.connect(fabric.EndpointAttr{})
			remote := must(r.domains[0].RegisterDevice(from, fabric.RegionAttr{RemoteRead: true})).Remote()
			for range n {
				must(0, reader.Post(&fabric.Op{Kind: fabric.OpRead, Spans: spansOf(r.domains[1], &device{memory: make([]byte, 8)}), Remote: remote}))
			}
			pause(time.Second)
			return reader
		}
		for range 4 {
			read(slowDevice(), 16) // all the chunks that one peer may have
		}
		if read(&device{memory: make([]byte, 8)}, 2).Stats().TxPending > 0 {
			r.Error("a healthy peer waits for the others")
		}
	})
}

// pinned is a device with staging chunks of its own, which it counts.
type pinned struct {
	*device
	allocated atomic.Int64
}

func (p *pinned) HostAllocator() fabric.HostAllocator { return p }
func (p *pinned) FreeHost([]byte) error               { return nil }

func (p *pinned) AllocHost(size int) ([]byte, error) {
	p.allocated.Add(1)
	return make([]byte, size), nil
}

func TestAClosedRegionAllocatesNothing(t *testing.T) {
	onRig(t, memlink.Faults{}, func(r *rig) {
		from, to := r.connect(fabric.EndpointAttr{})
		memory := &pinned{device: slowDevice()}
		region := must(r.domains[1].RegisterDevice(memory, fabric.RegionAttr{}))
		must(0, to.Post(&fabric.Op{Kind: fabric.OpRecv, Spans: []fabric.Span{region.Slice(0, 8)}}))
		must(0, errors.Join(region.Close(), from.Send(r.Context(), []byte("8 bytes."), av.Any)))
		if err := nextEntry(r.Context(), to.RxCQ()).Err; !errors.Is(err, fabric.ErrClosed) || memory.allocated.Load() > 0 {
			r.Errorf("the receive took %d chunks, and says %v", memory.allocated.Load(), err)
		}
	})
}
