package group

import (
	"context"

	"github.com/go-ofi/gofabric/group/internal/raw"
)

// largeAlltoall is the size of block from which relaying costs more than a message to every rank.
const largeAlltoall = 512

// Alltoall cuts out into Size blocks and sends each to its rank, and joins the blocks that arrive, in the order
// of ranks, in in (fi_alltoall). The two must be of one length, and must not overlap.
func (g *Group) Alltoall(ctx context.Context, out, in []byte) error {
	size := 0
	if g != nil && g.communicator != nil {
		if size = len(out) / g.size; len(out) != size*g.size || len(in) != len(out) {
			return g.refuse("Alltoall needs two buffers of one length that %d ranks can share, not of %d and %d bytes",
				g.size, len(out), len(in))
		}
		if raw.Overlap(out, in) {
			return g.refuse("the buffers of Alltoall overlap")
		}
	}
	return g.collective(ctx, call{Kind: kindAlltoall, Size: int64(size)}, func() error {
		if size < largeAlltoall && g.size > 3 {
			return g.relayAll(ctx, out, in, size)
		}
		return g.sendToEach(ctx, out, in, size)
	})
}

func block(buf []byte, index, size int) []byte { return buf[index*size:][:size] }

// sendToEach moves each block once.
func (c *communicator) sendToEach(ctx context.Context, out, in []byte, size int) error {
	copy(block(in, c.rank, size), block(out, c.rank, size))
	return c.withEach(ctx, func(other int) error {
		return c.exchange(ctx, span{head: block(out, other, size)}, other, span{head: block(in, other, size)}, other)
	})
}

// withEach pairs this rank with every other in turn, so that a rank sends to whomever it waits for.
func (c *communicator) withEach(ctx context.Context, swap func(other int) error) error {
	if !c.metAll && c.size > 3 {
		// Only its neighbours know of a rank that has left. The others would dial it until PeerTimeout.
		if err := c.barrier(ctx); err != nil {
			return err
		}
		c.metAll = true
	}
	for step := range c.size {
		if other := c.wrap(step - c.rank); other != c.rank {
			if err := swap(other); err != nil {
				return err
			}
		}
	}
	return nil
}

// relayAll is Bruck's algorithm. A block that has to go d ranks ahead moves in the steps of the bits of d, and
// is always kept where the one from d ranks back will end up.
func (c *communicator) relayAll(ctx context.Context, out, in []byte, size int) error {
	slot := func(distance int) []byte { return block(in, c.at(-distance), size) }
	for distance := range c.size {
		copy(slot(distance), block(out, c.at(distance), size))
	}
	for bit := 1; bit < c.size; bit *= 2 {
		leaving := c.workspace[0].bytes(len(out))[:0]
		for distance := bit; distance < c.size; distance = (distance + 1) | bit {
			leaving = append(leaving, slot(distance)...)
		}
		arriving := c.workspace[1].bytes(len(leaving))
		if err := c.exchange(ctx, span{head: leaving}, c.at(bit), span{head: arriving}, c.at(-bit)); err != nil {
			return err
		}
		for distance := bit; distance < c.size; distance = (distance + 1) | bit {
			arriving = arriving[copy(slot(distance), arriving):]
		}
	}
	return nil
}
