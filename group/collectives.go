package group

import (
	"context"

	"github.com/go-ofi/gofabric/fabric"
)

// largeBroadcast is the size from which twice the steps cost less than sending all of it at each level.
const largeBroadcast = 64 << 10

// Barrier returns when every rank has called it (fi_barrier).
func (g *Group) Barrier(ctx context.Context) error {
	return g.collective(ctx, call{kind: kindBarrier}, g.barrier)
}

// barrier is by dissemination: each step doubles the run of ranks that this one has heard from.
func (g *Group) barrier(ctx context.Context) error {
	for offset := 1; offset < g.size; offset *= 2 {
		if err := g.exchange(ctx, span{}, g.at(offset), span{}, g.at(-offset)); err != nil {
			return err
		}
	}
	return nil
}

// Broadcast copies the root's buf to every other rank's (fi_broadcast).
func (g *Group) Broadcast(ctx context.Context, buf []byte, root int) error {
	return g.collective(ctx, call{kind: kindBroadcast, root: root, size: uint32(len(buf))}, func(ctx context.Context) error {
		t := g.tree(root)
		if len(buf) < largeBroadcast || g.size <= 2 {
			return g.broadcast(ctx, t, buf)
		}
		b := g.cut(buf, 1)
		if err := g.scatter(ctx, t, b); err != nil {
			return err
		}
		if g.rank == root { // whose buf others may be reading
			return g.allgather(ctx, b, g.cut(g.workspace[0].bytes(len(buf)), 1))
		}
		return g.allgather(ctx, b, b)
	})
}

// Gather joins every rank's own, in the order of ranks, in the root's all (fi_gather). That must be Size times
// as long as own. Other ranks' all is ignored.
func (g *Group) Gather(ctx context.Context, own, all []byte, root int) error {
	if err := g.checkAll(kindGather, own, all, root); err != nil {
		return err
	}
	return g.collective(ctx, call{kind: kindGather, root: root, size: uint32(len(own))}, func(ctx context.Context) error {
		t := g.tree(root)
		b := g.subtree(t, own, all)
		if t.count > 1 || t.parent == nobody {
			copy(b.span(g.rank, 1).head, own)
		}
		return g.gather(ctx, t, b)
	})
}

// Scatter cuts the root's all into Size blocks, and puts each in its rank's own (fi_scatter). Other ranks' all is
// ignored.
func (g *Group) Scatter(ctx context.Context, all, own []byte, root int) error {
	if err := g.checkAll(kindScatter, own, all, root); err != nil {
		return err
	}
	return g.collective(ctx, call{kind: kindScatter, root: root, size: uint32(len(own))}, func(ctx context.Context) error {
		t := g.tree(root)
		b := g.subtree(t, own, all)
		if err := g.scatter(ctx, t, b); err != nil {
			return err
		}
		copy(own, b.span(g.rank, 1).head)
		return nil
	})
}

// Allgather is [Group.Gather] with every rank as the root (fi_allgather). own may be this rank's block of all.
func (g *Group) Allgather(ctx context.Context, own, all []byte) error {
	if err := g.checkAll(kindAllgather, own, all, nobody); err != nil {
		return err
	}
	return g.collective(ctx, call{kind: kindAllgather, size: uint32(len(own))}, func(ctx context.Context) error {
		copy(all[g.rank*len(own):], own)
		b := g.cut(all, 1)
		return g.allgather(ctx, b, b)
	})
}

// checkAll checks the buffer that has every rank's block: at the root, or everywhere if there is none.
func (g *Group) checkAll(k kind, own, all []byte, root int) error {
	if g == nil || root != g.rank && k != kindAllgather || len(all) == g.size*len(own) {
		return nil
	}
	return errorf(fabric.ErrInvalid, "%v of %d bytes for each of %d ranks needs a buffer of %d bytes for all, not %d",
		k, len(own), g.size, g.size*len(own), len(all))
}
