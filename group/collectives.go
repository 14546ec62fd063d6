package group

import "context"

// largeBroadcast is the size from which twice the steps cost less than sending all of it at each level.
const largeBroadcast = 64 << 10

// Barrier returns when every rank has called it (fi_barrier).
func (g *Group) Barrier(ctx context.Context) error {
	return g.collective(ctx, call{Kind: kindBarrier}, func() error { return g.barrier(ctx) })
}

// barrier is by dissemination: each step doubles the run of ranks that this one has heard from.
func (c *communicator) barrier(ctx context.Context) error {
	for offset := 1; offset < c.size; offset *= 2 {
		if err := c.exchange(ctx, span{}, c.at(offset), span{}, c.at(-offset)); err != nil {
			return err
		}
	}
	return nil
}

// Broadcast copies the root's buf to every other rank's (fi_broadcast).
func (g *Group) Broadcast(ctx context.Context, buf []byte, root int) error {
	return g.collective(ctx, call{Kind: kindBroadcast, Root: root, Size: int64(len(buf))}, func() error {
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
	return g.collective(ctx, call{Kind: kindGather, Root: root, Size: int64(len(own))}, func() error {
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
	return g.collective(ctx, call{Kind: kindScatter, Root: root, Size: int64(len(own))}, func() error {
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
	return g.collective(ctx, call{Kind: kindAllgather, Size: int64(len(own))}, func() error {
		copy(all[g.rank*len(own):], own)
		b := g.cut(all, 1)
		return g.allgather(ctx, b, b)
	})
}

// checkAll checks the buffer that has every rank's block: at the root, or everywhere if there is none.
func (g *Group) checkAll(k kind, own, all []byte, root int) error {
	if g == nil || g.communicator == nil || root != g.rank && k != kindAllgather || len(all) == g.size*len(own) {
		return nil
	}
	return g.refuse("%v of %d bytes for each of %d ranks needs a buffer of %d bytes for all, not %d",
		k, len(own), g.size, g.size*len(own), len(all))
}
