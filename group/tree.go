package group

import (
	"context"
	"math/bits"
)

// tree is a rank's place in the binomial tree of a root. Its subtree is a run of ranks from itself on, and its
// children are at each power of two within that run.
type tree struct {
	parent int // nobody for the root
	count  int // of the subtree's ranks
}

func (c *communicator) tree(root int) tree {
	place := c.wrap(c.rank - root)
	if place == 0 {
		return tree{parent: nobody, count: c.size}
	}
	reach := place & -place
	return tree{parent: c.at(-reach), count: min(reach, c.size-place)}
}

// farthestChild returns the offset of the child with the largest share, or 0.
func (t tree) farthestChild() int { return powerOfTwoBelow(t.count) }

// powerOfTwoBelow returns the greatest that is less than n, or 0.
func powerOfTwoBelow(n int) int { return 1 << bits.Len(uint(n-1)) >> 1 }

// share returns how many ranks the child at offset answers for.
func (t tree) share(offset int) int { return min(offset, t.count-offset) }

// gather brings the blocks of this rank's subtree here, and passes them up.
func (c *communicator) gather(ctx context.Context, t tree, b blocks) error {
	for offset := 1; offset < t.count; offset *= 2 {
		if err := c.receive(ctx, b.span(c.at(offset), t.share(offset)), c.at(offset)); err != nil {
			return err
		}
	}
	if t.parent == nobody {
		return nil
	}
	return c.send(ctx, b.span(c.rank, t.count), t.parent)
}

// scatter is gather in reverse.
func (c *communicator) scatter(ctx context.Context, t tree, b blocks) error {
	if t.parent != nobody {
		if err := c.receive(ctx, b.span(c.rank, t.count), t.parent); err != nil {
			return err
		}
	}
	for offset := t.farthestChild(); offset > 0; offset /= 2 {
		if err := c.send(ctx, b.span(c.at(offset), t.share(offset)), c.at(offset)); err != nil {
			return err
		}
	}
	return nil
}

// broadcast passes all of buf down the tree.
func (c *communicator) broadcast(ctx context.Context, t tree, buf []byte) error {
	if t.parent != nobody {
		if err := c.receive(ctx, span{head: buf}, t.parent); err != nil {
			return err
		}
	}
	for offset := t.farthestChild(); offset > 0; offset /= 2 {
		if err := c.send(ctx, span{head: buf}, c.at(offset)); err != nil {
			return err
		}
	}
	return nil
}

// subtree returns room for the blocks of this rank's subtree: all at the root, own at a leaf, and workspace
// in between.
func (c *communicator) subtree(t tree, own, all []byte) blocks {
	if t.parent == nobody {
		return c.cut(all, 1)
	}
	if t.count > 1 {
		own = c.workspace[0].bytes(t.count * len(own))
	}
	return blocks{buf: own, elementSize: 1, first: c.rank, count: t.count, ring: c.size}
}
