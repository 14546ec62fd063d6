package staging

import (
	"errors"
	"fmt"
	"sync"
)

// ChunkLen is long enough to hide the cost of a call to a device, and a sixteenth of a transfer that is to overlap well.
const ChunkLen = 1 << 20

// The most chunks in use in one direction. Directions have limits of their own, since those that are to be filled wait
// for a peer's that are to be sent.
const (
	streamChunks = 8
	peerChunks   = 16
	poolChunks   = 64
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

// Quota bounds the chunks of one user.
type Quota struct{ toDevice, toHost tickets }

// NewQuota returns a peer's, so that one which stalls cannot hold the whole pool.
func NewQuota() *Quota { return newQuota(peerChunks) }

func newQuota(n int) *Quota { return &Quota{make(tickets, n), make(tickets, n)} }

func (q *Quota) of(toDevice bool) tickets {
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
		p = &pool{owner: ps, allocator: a, quota: newQuota(poolChunks)}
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
	if chunk, err = p.allocator.AllocHost(ChunkLen); err == nil && len(chunk) < ChunkLen {
		err = fmt.Errorf("AllocHost gave %d bytes of %d", len(chunk), ChunkLen)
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
