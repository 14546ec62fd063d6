package group

import (
	"context"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/group/internal/raw"
)

// largeReduce is the size from which each rank reduces one block, and not the whole vector.
const largeReduce = 32 << 10

// Number is a type that can be reduced. It travels in the host's byte order.
type Number interface {
	fabric.Number | ~int | ~uint
}

// Sum adds src to dst, element by element.
func Sum[T Number](dst, src []T) {
	dst = dst[:len(src)]
	for ; len(src) >= 4 && len(dst) >= 4; dst, src = dst[4:], src[4:] { // the compiler does not unroll
		dst[0] += src[0]
		dst[1] += src[1]
		dst[2] += src[2]
		dst[3] += src[3]
	}
	for i, x := range src {
		dst[i] += x
	}
}

// Min keeps in dst the lesser of each pair of elements.
func Min[T Number](dst, src []T) {
	for i, x := range src {
		dst[i] = min(dst[i], x)
	}
}

// Max keeps in dst the greater of each pair of elements.
func Max[T Number](dst, src []T) {
	for i, x := range src {
		dst[i] = max(dst[i], x)
	}
}

// Allreduce combines every rank's v, element by element, and leaves the result in all of them (fi_allreduce).
//
// combine, such as [Sum], merges src into dst. It may be given any part of the vector, and must be associative
// and commutative. The order of merging depends only on the sizes, so that even sums of floats are the same on
// every rank and in every run.
func Allreduce[T Number](ctx context.Context, g *Group, v []T, combine func(dst, src []T)) error {
	if combine == nil {
		return errNoCombine
	}
	buf := raw.Bytes(v)
	return g.collective(ctx, call{kind: kindAllreduce, size: uint32(len(buf))}, func(ctx context.Context) error {
		merge := func(dst, src []byte) { combine(raw.Numbers[T](dst), raw.Numbers[T](src)) }
		if len(buf) < largeReduce {
			return g.doubleRecursively(ctx, buf, merge)
		}
		b := g.cut(buf, raw.Size[T]())
		if err := g.reduceScatter(ctx, b, merge); err != nil {
			return err
		}
		return g.allgather(ctx, b, b)
	})
}

// Reduce is [Allreduce], but changes only the root's v (fi_reduce).
func Reduce[T Number](ctx context.Context, g *Group, v []T, combine func(dst, src []T), root int) error {
	if combine == nil {
		return errNoCombine
	}
	buf := raw.Bytes(v)
	return g.collective(ctx, call{kind: kindReduce, root: root, size: uint32(len(buf))}, func(ctx context.Context) error {
		merge := func(dst, src []byte) { combine(raw.Numbers[T](dst), raw.Numbers[T](src)) }
		t, small := g.tree(root), len(buf) < largeReduce || g.size <= 2
		if g.rank != root && (t.count > 1 || !small) {
			buf = append(g.workspace[1].bytes(len(buf))[:0], buf...)
		}
		if small {
			return g.reduceUp(ctx, t, buf, merge)
		}
		b := g.cut(buf, raw.Size[T]())
		if err := g.reduceScatter(ctx, b, merge); err != nil {
			return err
		}
		return g.gather(ctx, t, b)
	})
}

var errNoCombine = errorf(fabric.ErrInvalid, "a reduction needs a function to combine with, such as group.Sum")

// absorb merges a rank's vector into buf, while it sends buf to another.
func (g *Group) absorb(ctx context.Context, buf []byte, to, from int, merge func(dst, src []byte)) error {
	theirs := g.workspace[0].bytes(len(buf))
	if err := g.exchange(ctx, span{head: buf}, to, span{head: theirs}, from); err != nil {
		return err
	}
	merge(buf, theirs)
	return nil
}

func (g *Group) reduceUp(ctx context.Context, t tree, buf []byte, merge func(dst, src []byte)) error {
	for offset := 1; offset < t.count; offset *= 2 {
		if err := g.absorb(ctx, buf, nobody, g.at(offset), merge); err != nil {
			return err
		}
	}
	if t.parent == nobody {
		return nil
	}
	return g.send(ctx, span{head: buf}, t.parent)
}

// doubleRecursively has pairs of ranks swap and merge, at twice the distance in each step. That takes a power of
// two of ranks, so each one beyond it is stood in for.
func (g *Group) doubleRecursively(ctx context.Context, buf []byte, merge func(dst, src []byte)) error {
	core := powerOfTwoBelow(g.size + 1)
	if g.rank >= core {
		if err := g.send(ctx, span{head: buf}, g.rank-core); err != nil {
			return err
		}
		return g.receive(ctx, span{head: buf}, g.rank-core)
	}
	extra := g.rank + core
	if extra < g.size {
		if err := g.absorb(ctx, buf, nobody, extra, merge); err != nil {
			return err
		}
	}
	for bit := 1; bit < core; bit *= 2 {
		if err := g.absorb(ctx, buf, g.rank^bit, g.rank^bit, merge); err != nil {
			return err
		}
	}
	if extra < g.size {
		return g.send(ctx, span{head: buf}, extra)
	}
	return nil
}

// reduceScatter leaves each rank with the result for its own block. It is allgather in reverse: in each step a
// rank hands over the farther part of the run that it still answers for.
func (g *Group) reduceScatter(ctx context.Context, b blocks, merge func(dst, src []byte)) error {
	for keep := powerOfTwoBelow(g.size); keep > 0; keep /= 2 {
		count, to := min(keep, g.size-keep), g.at(keep)
		mine := b.span(g.rank, count)
		theirs := g.workspace[0].bytes(mine.len())
		if err := g.exchange(ctx, b.span(to, count), to, span{head: theirs}, g.at(-keep)); err != nil {
			return err
		}
		merge(mine.head, theirs[:len(mine.head)])
		merge(mine.tail, theirs[len(mine.head):])
	}
	return nil
}
