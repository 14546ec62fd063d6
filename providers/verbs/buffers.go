//go:build verbs && cgo && linux

package verbs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

const (
	slabBuffers = 32
	// Once a domain has stagingLimit staging buffers, it makes more only for a link that holds fewer
	// than stagingShare. So a stuck peer holds up no other, and each costs little.
	stagingLimit = 128
	stagingShare = 2
	// repostBatch is how many shared buffers are posted again in one call.
	repostBatch = 16
	// The shared queue has all the credits of each of the first busyLinks, and a little for every link.
	busyLinks     = 4
	sharedPerLink = 2
)

// buffer is registered memory for one packet.
type buffer struct {
	bytes []byte
	key   uint32
}

// slab is buffers in one mapping and one registration.
type slab struct {
	mapping      []byte
	registration *rdma.Registration
	buffers      []buffer
}

func mapMemory(size int) ([]byte, error) {
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", size, err)
	}
	return b, nil
}

func newSlab(d *rdma.Domain, count int, access rdma.Access) (*slab, error) {
	mapping, err := mapMemory(count * packet.Size)
	if err != nil {
		return nil, err
	}
	registration, err := d.Register(mapping, access)
	if err != nil {
		_ = unix.Munmap(mapping)
		return nil, pinFailure("registering buffers", len(mapping), err)
	}
	s := &slab{mapping: mapping, registration: registration, buffers: make([]buffer, count)}
	for i := range s.buffers {
		s.buffers[i] = buffer{mapping[i*packet.Size:][:packet.Size:packet.Size], registration.LocalKey}
	}
	return s, nil
}

func closeSlabs(slabs []*slab) (err error) {
	for _, s := range slabs {
		err = errors.Join(err, s.registration.Close(), unix.Munmap(s.mapping))
	}
	return err
}

// staging is the domain's buffers for packets on their way out, and for RDMA on memory in no region.
type staging struct {
	slabs   []*slab
	free    []*buffer // the last is the likeliest to be in the cache
	full    bool      // the system refused another slab
	waiting fifo.Queue[*conn]
}

func (s *staging) grow(t *transport) error {
	added, err := newSlab(t.domain, slabBuffers, t.sinkAccess())
	if err != nil {
		s.full = true
		return err
	}
	s.slabs = append(s.slabs, added)
	for i := range added.buffers {
		s.free = append(s.free, &added.buffers[i])
	}
	return nil
}

// take returns a buffer, or nil and has c served again when there may be one.
func (s *staging) take(c *conn) *buffer {
	if len(s.free) == 0 && !s.full && (len(s.slabs)*slabBuffers < stagingLimit || c.staged < stagingShare) {
		c.transport.warnIf(s.grow(c.transport), "verbs goes on with the send buffers that it has")
	}
	last := len(s.free) - 1
	if last < 0 {
		if !c.starved {
			c.starved = true
			s.waiting.Push(c)
		}
		return nil
	}
	b := s.free[last]
	s.free = s.free[:last]
	c.staged++
	return b
}

func (s *staging) give(c *conn, b *buffer) {
	c.staged--
	s.free = append(s.free, b)
}

// wake schedules one waiting link for each free buffer. Those that they leave go to others at the next call.
func (s *staging) wake() {
	for range min(len(s.free), s.waiting.Len()) {
		c := s.waiting.Pop()
		c.starved = false
		c.schedule()
	}
}

// inbox is the buffers of a receive queue, be it one link's or shared.
type inbox struct {
	queue   interface{ PostReceives([]rdma.Work) error }
	slabs   []*slab
	buffers []buffer
	spent   []rdma.Work // to be posted again

	// A device takes buffers in the order of posting. turns has each one's place in that order.
	turns          []uint64
	posted, newest uint64 // newest is the latest turn that has completed
}

func (in *inbox) add(s *slab) error {
	in.slabs = append(in.slabs, s)
	for _, b := range s.buffers {
		in.buffers, in.turns = append(in.buffers, b), append(in.turns, 0)
		in.spend(receiveID | uint64(len(in.buffers)-1))
	}
	return in.repost()
}

// complete is spend for a buffer that the device has given back.
func (in *inbox) complete(id uint64) []byte {
	in.newest = max(in.newest, in.turns[id&^receiveID])
	return in.spend(id)
}

// alive leaves out the buffers that later ones have passed. A card may keep for good one that it had begun to fill
// when its queue pair was destroyed.
func (in *inbox) alive() (n int) {
	for _, turn := range in.turns {
		if turn > in.newest {
			n++
		}
	}
	return n
}

// spend notes that the buffer of a receive is free, and returns it. It stays intact until repost.
func (in *inbox) spend(id uint64) []byte {
	b := in.buffers[id&^receiveID]
	in.posted++
	in.turns[id&^receiveID] = in.posted
	in.spent = append(in.spent, rdma.Work{ID: id, Addr: rdma.Address(b.bytes), Len: packet.Size, LocalKey: b.key})
	return b.bytes
}

func (in *inbox) repost() error {
	err := in.queue.PostReceives(in.spent)
	in.spent = in.spent[:0]
	if err != nil {
		return fmt.Errorf("posting receive buffers: %w", err)
	}
	return nil
}
