package staging

import (
	"errors"
	"fmt"
	"sync"
)

const leastChunk, mostChunk = 256 << 10, 1 << 20

// chunkLen is long enough to hide the cost of a call to a device, and short beside the transfer, since no other
// stage overlaps with the first chunk's copy. Both ends of a paced transfer must agree on it.
func chunkLen(size int) int { return min(max(size/32&^(leastChunk-1), leastChunk), mostChunk) }

// The most chunks in use in one direction. Directions have limits of their own, since those that are to be filled wait
// for a peer's that are to be sent.
const (
	streamChunks = 8
	peerChunks   = 16
	sharedChunks = 32
	// spareChunks are for when the shared ones have run out. A peer gets one, so a few that stall stop no other.
	spareChunks = 32
)

// Allocator is fabric.HostAllocator.
type Allocator interface {
	AllocHost(size int) ([]byte, error)
	FreeHost(chunk []byte) error
}

type heap struct{}

func (heap) AllocHost(size int) ([]byte, error) { return make([]byte, size), nil }
func (heap) FreeHost([]byte) error              { return nil }

// tickets counts the chunks in use, and makes whoever wants one too many wait in line.
type tickets chan struct{}

// take waits for a ticket, and prefers one of t's. It returns whose it has, or nil. The other may be nil.
func (t tickets) take(other tickets, stop <-chan struct{}, wait bool) tickets {
	for _, each := range [...]tickets{t, other} {
		select {
		case each <- struct{}{}:
			return each
		default:
		}
	}
	if !wait {
		return nil
	}
	select {
	case t <- struct{}{}:
		return t
	case other <- struct{}{}:
		return other
	case <-stop:
		return nil
	}
}

// held is the tickets of one chunk.
type held []tickets

func (h *held) keep(t tickets) bool {
	if t != nil {
		*h = append(*h, t)
	}
	return t != nil
}

func (h held) giveBack() {
	for _, t := range h {
		<-t
	}
}

// allowance is what a peer or a pool has in one direction.
type allowance struct{ chunks, spare tickets }

// Quota bounds the chunks of one user.
type Quota struct{ toDevice, toHost allowance }

// NewQuota returns a peer's, so that one which stalls cannot hold the whole pool.
func NewQuota() *Quota { return newQuota(peerChunks, 1) }

func newQuota(chunks, spare int) *Quota {
	fresh := func() allowance { return allowance{make(tickets, chunks), make(tickets, spare)} }
	return &Quota{fresh(), fresh()}
}

func (q *Quota) of(toDevice bool) allowance {
	if toDevice {
		return q.toDevice
	}
	return q.toHost
}

// Pools has a domain's chunks, by their allocator. Its zero value is ready, and needs no lock.
type Pools struct {
	mu          sync.Mutex
	byAllocator map[Allocator]*pool
}

type pool struct {
	owner     *Pools
	allocator Allocator
	quota     *Quota
	devices   int
	free      [][]byte
}

// Open returns a device whose chunks come from an allocator, or if that is nil, from Go's heap.
func (ps *Pools) Open(m Memory, a Allocator) *Device {
	if a == nil {
		a = heap{}
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byAllocator == nil {
		ps.byAllocator = make(map[Allocator]*pool)
	}
	p := ps.byAllocator[a]
	if p == nil {
		p = &pool{owner: ps, allocator: a, quota: newQuota(sharedChunks, spareChunks)}
		ps.byAllocator[a] = p
	}
	p.devices++
	return &Device{memory: m, pool: p}
}

func (p *pool) get() (chunk []byte, err error) {
	p.owner.mu.Lock()
	if last := len(p.free) - 1; last >= 0 {
		chunk, p.free = p.free[last], p.free[:last]
	}
	if p.owner.mu.Unlock(); chunk != nil {
		return chunk, nil
	}
	if chunk, err = p.allocator.AllocHost(mostChunk); err == nil && len(chunk) < mostChunk {
		err = errors.Join(fmt.Errorf("AllocHost gave %d bytes of %d", len(chunk), mostChunk), p.allocator.FreeHost(chunk))
	}
	return chunk, err
}

// put may run under a domain's lock, so it leaves the allocator to a goroutine.
func (p *pool) put(chunk []byte) {
	p.owner.mu.Lock()
	defer p.owner.mu.Unlock()
	if p.devices > 0 {
		p.free = append(p.free, chunk)
	} else {
		go p.allocator.FreeHost(chunk) //nolint:errcheck // its region has closed, and nobody is left to tell
	}
}

func (p *pool) leave() (err error) {
	var free [][]byte
	p.owner.mu.Lock()
	if p.devices--; p.devices == 0 {
		free, p.free = p.free, nil
		delete(p.owner.byAllocator, p.allocator)
	}
	p.owner.mu.Unlock()
	for _, chunk := range free {
		err = errors.Join(err, p.allocator.FreeHost(chunk))
	}
	return err
}
