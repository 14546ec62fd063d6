package staging

import (
	"slices"

	"github.com/go-ofi/gofabric/internal/fault"
)

// maxFlying chunks are copied at once, which hides a device's latency and the time to hand one on.
const maxFlying = 4

// copier is the goroutine of a stream.
type copier struct {
	*Stream
	rest     []Extent
	skip     int // of the first of those
	acquired int // bytes that have been given a chunk
	started  int
	flying   []*Chunk
	until    <-chan struct{} // ends a wait for the next chunk
	failure  error
}

func (k *copier) run() {
	defer close(k.done)
	for _, earlier := range k.After {
		receive(earlier.done, k.stop)
	}
	k.After = nil
	var last *Chunk // is handed on with the end, so that its operation need not wait for that
	for {
		if c := k.next(); c != nil {
			if k.start(c); len(k.flying) < maxFlying {
				continue
			}
		}
		if len(k.flying) == 0 {
			break
		}
		switch c := k.land(); {
		case k.toDevice || k.failure != nil:
			c.Return()
		case len(k.flying) == 0 && k.started == k.Size:
			last = c
		default:
			k.publish(c)
		}
	}
	k.Locked(func() { k.end(last) })
}

func (k *copier) end(last *Chunk) {
	if last != nil {
		k.add(last)
	}
	if k.ended = true; k.failure != nil && !k.stopped {
		k.err = fault.New(fault.ErrAborted, "the device has failed: %w", k.failure)
	}
	for len(k.filled) > 0 {
		(<-k.filled).Return()
	}
	k.Changed(k.Stream)
}

// next returns the next chunk to copy. It returns nil if there is no more, or if an earlier one is copied first.
func (k *copier) next() *Chunk {
	if k.until = k.stop; len(k.flying) > 0 {
		k.until = k.flying[0].copied
	}
	select {
	case <-k.stop:
		return nil
	default:
	}
	switch {
	case k.failure != nil || k.started == k.Size:
		return nil
	case k.filled != nil:
		return k.nextFilled()
	}
	for k.allowed.Load() < int64(k.acquired+k.nextLen()) {
		if _, ok := receive(k.raised, k.until); !ok {
			return nil
		}
	}
	return k.acquire(true)
}

func (k *copier) nextLen() int { return min(chunkLen(k.Size), k.Size-k.acquired) }

// nextFilled first offers all the room that it can get. It waits for room only while it has none.
func (k *copier) nextFilled() *Chunk {
	var room []*Chunk
	for k.acquired < k.Size {
		c := k.acquire(k.acquired == k.started)
		if c == nil {
			break
		}
		room = append(room, c)
	}
	if len(room) > 0 {
		k.publish(room...)
	}
	if k.failure != nil {
		return nil
	}
	c, _ := receive(k.filled, k.until)
	return c
}

func receive[T any](from <-chan T, stop <-chan struct{}) (item T, ok bool) {
	select {
	case item = <-from:
		return item, true
	case <-stop:
		return item, false
	}
}

// admit takes the tickets for a chunk: the stream's, the peer's, and a shared or a spare one of the pool's.
func (k *copier) admit(h *held, wait bool) bool {
	peer, pool := k.Quota.of(k.toDevice), k.pool().quota.of(k.toDevice)
	if !h.keep(k.chunks.take(nil, k.until, wait)) || !h.keep(peer.chunks.take(nil, k.until, wait)) {
		return false
	}
	got := pool.chunks.take(peer.spare, k.until, wait)
	return h.keep(got) && (got == pool.chunks || h.keep(pool.chunks.take(pool.spare, k.until, wait)))
}

func (k *copier) acquire(wait bool) *Chunk {
	h := make(held, 0, 4)
	if !k.admit(&h, wait) {
		h.giveBack()
		return nil
	}
	c, n := &Chunk{stream: k.Stream, held: h, loans: 1}, k.nextLen()
	if k.source != nil && k.pool().allocator == (heap{}) { // a chunk would be no better
		c.bytes = k.source[k.acquired:][:n]
	} else if c.pooled, k.failure = k.Extents[0].Device.chunk(); k.failure != nil {
		h.giveBack()
		return nil
	} else if c.bytes = c.pooled[:n]; k.source != nil {
		copy(c.bytes, k.source[k.acquired:])
	}
	k.acquired += n
	return c
}

// start has a goroutine copy a chunk.
func (k *copier) start(c *Chunk) {
	var parts []Extent
	for left := len(c.bytes); left > 0; {
		e := k.rest[0]
		n := min(left, e.Len-k.skip)
		parts, left = append(parts, Extent{e.Device, e.Offset + k.skip, n}), left-n
		if k.skip += n; k.skip == e.Len {
			k.rest, k.skip = k.rest[1:], 0
		}
	}
	var follows []*Chunk
	if k.started += len(c.bytes); k.LastByteLast && k.started == k.Size || k.toDevice && len(k.Extents) > 1 {
		follows = slices.Clone(k.flying) // extents may overlap
	}
	c.copied, k.flying = make(chan struct{}), append(k.flying, c)
	go func() {
		defer close(c.copied)
		for _, earlier := range follows {
			<-earlier.copied
		}
		c.err = c.copy(parts)
	}()
}

func (c *Chunk) copy(parts []Extent) (failure error) {
	s, host := c.stream, c.bytes
	waits := make([]func() error, len(parts))
	for i, p := range parts {
		waits[i], host = p.Device.start(host[:p.Len], p.Offset, s.toDevice, p.Device.pool == s.pool()), host[p.Len:]
	}
	for _, wait := range waits {
		if err := wait(); failure == nil {
			failure = err
		}
	}
	return failure
}

// land waits for the oldest chunk.
func (k *copier) land() *Chunk {
	c := k.flying[0]
	if <-c.copied; k.failure == nil {
		k.failure = c.err
	}
	k.flying = k.flying[1:]
	return c
}

func (k *copier) publish(chunks ...*Chunk) {
	k.Locked(func() {
		for _, c := range chunks {
			k.add(c)
		}
		k.Changed(k.Stream)
	})
}

func (k *copier) add(c *Chunk) {
	if k.stopped {
		c.Return()
		return
	}
	k.ahead.Push(c)
	k.reached += len(c.bytes)
}
