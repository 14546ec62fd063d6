package engine

import (
	"slices"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/staging"
)

// Device memory is staged, and its copies take time. So a payload from it goes as its chunks are read, and a payload for
// it is paced: its receiver says Proceed as it gets room. Neither ever holds up a link. Only an eager message, and
// what a C peer sends, is taken whole into host memory, and copied from there.

// RegisterDevice implements driver.DeviceRegistrar.
func (d *domain) RegisterDevice(m staging.Memory, size int, host staging.Allocator, a driver.RegionAttr) (driver.Region, error) {
	a.Access |= driver.Device
	r := d.newRegion(a)
	r.size, r.device = size, d.staging.Open(m, host)
	return r.open()
}

func (r *region) onDevice() bool { return r.Access&driver.Device != 0 }

// hostMemory lets a host region take part in an operation on device memory.
type hostMemory struct{ region *region }

func (m hostMemory) from(offset int64, n int) *cursor {
	return &cursor{spans: []span{{m.region, int(offset), n}}}
}

func (m hostMemory) ReadAt(p []byte, offset int64) (int, error) {
	return m.from(offset, len(p)).read(p), nil
}

func (m hostMemory) WriteAt(p []byte, offset int64) (int, error) {
	m.from(offset, len(p)).fill(p)
	return len(p), nil
}

func (s span) extent() staging.Extent {
	r := s.region
	if r.device == nil {
		r.device = r.domain.staging.Open(hostMemory{r}, nil)
	}
	return staging.Extent{Device: r.device, Offset: s.start, Len: s.size}
}

// extentsOf returns nil for an operation on host memory.
func extentsOf(op *driver.Op) (extents []staging.Extent) {
	for _, s := range op.Spans {
		extents = append(extents, span{s.Region.(*region), s.Offset, s.Len}.extent())
	}
	return extents
}

func (b *borrowed) extents() (extents []staging.Extent) {
	for _, s := range b.spans {
		if s.size > 0 {
			extents = append(extents, s.extent())
		}
	}
	return extents
}

// deviceUse is what a peer has once it is part of an operation on device memory.
type deviceUse struct {
	quota *staging.Quota
	// abandoned has its writes that were given up while they copied. Later ones must not be passed by them.
	abandoned streams
}

func (p *peer) deviceUse() *deviceUse {
	if p.devices == nil {
		p.devices = &deviceUse{quota: staging.NewQuota()}
	}
	return p.devices
}

// streams is a set that forgets those which have ended.
type streams []*staging.Stream

func (ss streams) running() streams {
	return slices.DeleteFunc(slices.Clone(ss), (*staging.Stream).Ended)
}

func (ss *streams) add(s *staging.Stream) { *ss = append(ss.running(), s) }

// copies describes the stream of an operation with p, which e's Close waits for.
func (e *endpoint) copies(p *peer, extents []staging.Extent, size int, changed func(*staging.Stream)) staging.Config {
	e.copying++
	return staging.Config{
		Extents: extents, Size: size, Quota: p.deviceUse().quota, Locked: e.domain.lockedForCopier,
		Changed: func(s *staging.Stream) {
			if err := s.Err(); err != nil {
				e.domain.logger.Warn("a copy of device memory has failed", "peer", p.Name(), "cause", err)
			}
			if changed(s); s.Ended() {
				if e.copying--; e.closing {
					e.Changed.Notify()
				}
			}
		},
	}
}

func (d *domain) lockedForCopier(work func()) {
	d.loop.Lock()
	defer d.loop.Unlock()
	if work(); !d.loop.Closed() {
		d.sessions.Flush()
		d.loop.Rearm() // a chunk is more than one flush sends
	}
}
