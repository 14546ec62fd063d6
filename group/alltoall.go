package group

import (
	"context"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/group/internal/raw"
)

// largeAlltoall is the size of block from which relaying costs more than a message to every rank.
const largeAlltoall = 512

// Alltoall cuts out into Size blocks and sends each to its rank, and joins the blocks that arrive, in the order
// of ranks, in in (fi_alltoall). The two must be of one length, and must not overlap.
func (g *Group) Alltoall(ctx context.Context, out, in []byte) error {
	size := 0
	if g != nil && g.size > 0 {
		if size = len(out) / g.size; len(out) != size*g.size || len(in) != len(out) {
			return errorf(fabric.ErrInvalid, "Alltoall needs two buffers of one length that %d ranks can share, not of %d and %d bytes",
				g.size, len(out), len(in))
		}
		if raw.Overlap(out, in) {
			return errorf(fabric.ErrInvalid, "the buffers of Alltoall overlap")
		}
	}
	return g.collective(ctx, call{kind: kindAlltoall, size: uint32(size)}, func(ctx context.Context) error {
		if size < largeAlltoall && g.size > 3 {
			return g.relayAll(ctx, out, in, size)
		}
		return g.sendToEach(ctx, out, in, size)
	})
}

func block(buf []byte, index, size int) []byte { return buf[index*size:][:size] }

// sendToEach moves each block once, in Size-1 steps. In each, two ranks swap, so that a rank sends to whomever
// it waits for.
func (g *Group) sendToEach(ctx context.Context, out, in []byte, size int) error {
	if !g.metAll.Swap(true) {
		// Only its neighbours know of a rank that has left. The others would dial it until PeerTimeout.
		if err := g.barrier(ctx); err != nil {
			return err
		}
	}
	for step := range g.size {
		other := g.wrap(step - g.rank)
		if other == g.rank {
			copy(block(in, other, size), block(out, other, size))
		} else if err := g.exchange(ctx, span{head: block(out, other, size)}, other, span{head: block(in, other, size)}, other); err != nil {
			return err
		}
	}
	return nil
}

// relayAll is Bruck's algorithm. A block that has to go d ranks ahead moves in the steps of the bits of d, and
// is always kept where the one from d ranks back will end up.
func (g *Group) relayAll(ctx context.Context, out, in []byte, size int) error {
	slot := func(distance int) []byte { return block(in, g.at(-distance), size) }
	for distance := range g.size {
		copy(slot(distance), block(out, g.at(distance), size))
	}
	for bit := 1; bit < g.size; bit *= 2 {
		leaving := g.workspace[0].bytes(len(out))[:0]
		for distance := bit; distance < g.size; distance = (distance + 1) | bit {
			leaving = append(leaving, slot(distance)...)
		}
		arriving := g.workspace[1].bytes(len(leaving))
		if err := g.exchange(ctx, span{head: leaving}, g.at(bit), span{head: arriving}, g.at(-bit)); err != nil {
			return err
		}
		for distance := bit; distance < g.size; distance = (distance + 1) | bit {
			arriving = arriving[copy(slot(distance), arriving):]
		}
	}
	return nil
}
