package group

import (
	"context"

	"github.com/go-ofi/gofabric/group/internal/raw"
)

// largeReduce is the size from which each rank reduces one block, and not the whole vector.
const largeReduce = 32 << 10

// Allreduce combines every rank's v, element by element, and leaves the result in all of them (fi_allreduce).
//
// combine, such as [Sum], merges src into dst. It may be given any part of the vector, and must be associative
// and commutative. The order of merging depends only on the sizes, so that even sums of floats have the same bits on
// every rank and in every run.
func Allreduce[T Number](ctx context.Context, g *Group, v []T, combine func(dst, src []T)) error {
	c, err := reduction(g, kindAllreduce, v, combine)
	if err != nil {
		return err
	}
	return g.collective(ctx, c, func() error {
		buf, merge := raw.Bytes(v), func(dst, src []byte) { combine(raw.Numbers[T](dst), raw.Numbers[T](src)) }
		if len(buf) < largeReduce {
			return g.doubleRecursively(ctx, buf, merge)
		}
		b := g.cut(buf, raw.Size[T]())
		if err := g.halveRecursively(ctx, b, merge); err != nil {
			return err
		}
		return g.allgather(ctx, b, b)
	})
}

// Reduce is [Allreduce], but changes only the root's v (fi_reduce).
func Reduce[T Number](ctx context.Context, g *Group, v []T, combine func(dst, src []T), root int) error {
	c, err := reduction(g, kindReduce, v, combine)
	if err != nil {
		return err
	}
	c.Root = root
	return g.collective(ctx, c, func() error {
		buf, merge := raw.Bytes(v), func(dst, src []byte) { combine(raw.Numbers[T](dst), raw.Numbers[T](src)) }
		t, small := g.tree(root), len(buf) < largeReduce || g.size <= 2
		if g.rank != root && (t.count > 1 || !small) {
			buf = append(g.workspace[1].bytes(len(buf))[:0], buf...)
		}
		if small {
			return g.reduceUp(ctx, t, span{head: buf}, merge)
		}
		b := g.cut(buf, raw.Size[T]())
		if err := g.halveRecursively(ctx, b, merge); err != nil {
			return err
		}
		return g.gather(ctx, t, b)
	})
}

// ReduceScatter combines every rank's all as [Allreduce] does, cuts the result into Size blocks, and puts each in its
// rank's own (fi_reduce_scatter). all must be Size times as long as own, and is not changed, except that own may be
// this rank's block of it.
func ReduceScatter[T Number](ctx context.Context, g *Group, all, own []T, combine func(dst, src []T)) error {
	c, err := reduction(g, kindReduceScatter, own, combine)
	if err != nil {
		return err
	}
	whole, result := raw.Bytes(all), raw.Bytes(own)
	if err := g.checkAll(kindReduceScatter, result, whole, g.rank); err != nil {
		return err
	}
	if raw.Overlap(whole, result) && &result[0] != &whole[g.rank*len(result)] {
		return g.refuse("the buffers of ReduceScatter overlap, and own is not this rank's block of all")
	}
	return g.collective(ctx, c, func() error {
		merge := func(dst, src []byte) { combine(raw.Numbers[T](dst), raw.Numbers[T](src)) }
		if len(result) >= largeReduce {
			return g.reducePairwise(ctx, whole, result, merge)
		}
		b := g.cut(append(g.workspace[1].bytes(len(whole))[:0], whole...), raw.Size[T]())
		if err := g.halveRecursively(ctx, b, merge); err != nil {
			return err
		}
		copy(result, block(b.buf, g.rank, len(result)))
		return nil
	})
}

func reduction[T Number](g *Group, k kind, v []T, combine func(dst, src []T)) (call, error) {
	if combine == nil || g == nil || g.communicator == nil {
		return call{}, g.refuse("%v needs a function to combine with, such as group.Sum", k)
	}
	return call{
		Kind: k, Size: int64(len(v) * raw.Size[T]()),
		Element: elementOf[T](g.job.bigEndian), Operator: g.operators.find(raw.Code(combine)),
	}, nil
}

func (c *communicator) reduceUp(ctx context.Context, t tree, v span, merge merger) error {
	for offset := 1; offset < t.count; offset *= 2 {
		if err := c.fold(ctx, span{}, nobody, v, v, c.at(offset), merge); err != nil {
			return err
		}
	}
	return c.fold(ctx, v, t.parent, span{}, span{}, nobody, merge)
}

// doubleRecursively has pairs of ranks swap and merge, at twice the distance in each step. That takes a power of
// two of ranks, so each one beyond it is stood in for.
func (c *communicator) doubleRecursively(ctx context.Context, buf []byte, merge merger) error {
	core := powerOfTwoBelow(c.size + 1)
	if c.rank >= core {
		if err := c.send(ctx, span{head: buf}, c.rank-core); err != nil {
			return err
		}
		return c.receive(ctx, span{head: buf}, c.rank-core)
	}
	extra, theirs := c.rank+core, c.workspace[0].bytes(len(buf))
	if extra < c.size {
		if err := c.receive(ctx, span{head: theirs}, extra); err != nil {
			return err
		}
		merge(buf, theirs)
	}
	for bit := 1; bit < core; bit *= 2 {
		if err := c.exchange(ctx, span{head: buf}, c.rank^bit, span{head: theirs}, c.rank^bit); err != nil {
			return err
		}
		// Both merge in the same order, which decides whose NaN survives.
		if c.rank&bit == 0 {
			merge(buf, theirs)
		} else {
			merge(theirs, buf)
			copy(buf, theirs)
		}
	}
	if extra < c.size {
		return c.send(ctx, span{head: buf}, extra)
	}
	return nil
}

// halveRecursively leaves each rank with the result for its own block. It is allgather in reverse: in each step a
// rank hands over the farther part of the run that it still answers for.
func (c *communicator) halveRecursively(ctx context.Context, b blocks, merge merger) error {
	for keep := powerOfTwoBelow(c.size); keep > 0; keep /= 2 {
		count, to, from := min(keep, c.size-keep), c.at(keep), c.at(-keep)
		mine, yielded := b.span(c.rank, count), b.span(to, count)
		if len(b.buf) >= pieceLen {
			if err := c.fold(ctx, yielded, to, mine, mine, from, merge); err != nil {
				return err
			}
			continue
		}
		theirs := c.workspace[0].bytes(mine.len())
		if err := c.exchange(ctx, yielded, to, span{head: theirs}, from); err != nil {
			return err
		}
		merge(mine.head, theirs[:len(mine.head)])
		if len(mine.tail) > 0 {
			merge(mine.tail, theirs[len(mine.head):])
		}
	}
	return nil
}

// reducePairwise sends each block straight to its rank, so that it needs no copy of all.
func (c *communicator) reducePairwise(ctx context.Context, all, own []byte, merge merger) error {
	into, with := span{head: own}, span{head: block(all, c.rank, len(own))}
	if c.size == 1 {
		copy(own, all)
	}
	return c.withEach(ctx, func(other int) error {
		err := c.fold(ctx, span{head: block(all, other, len(own))}, other, into, with, other, merge)
		with = into
		return err
	})
}
