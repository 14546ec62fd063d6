package group

import "context"

// blocks is a buffer that is cut into one block for each of count ranks, from first on around the ring.
// The blocks are whole elements, and differ in length by one at most.
type blocks struct {
	buf                []byte
	elementSize        int
	first, count, ring int
}

// cut divides buf among all ranks.
func (c *communicator) cut(buf []byte, elementSize int) blocks {
	return blocks{buf: buf, elementSize: elementSize, count: c.size, ring: c.size}
}

func (b *blocks) offset(index int) int {
	elements := len(b.buf) / b.elementSize
	return (elements/b.count*index + min(index, elements%b.count)) * b.elementSize
}

// span returns the blocks of count ranks, from rank on.
func (b *blocks) span(rank, count int) span {
	index := (rank - b.first + b.ring) % b.ring
	if end := index + count; end <= b.count {
		return span{head: b.buf[b.offset(index):b.offset(end)]}
	}
	return span{b.buf[b.offset(index):], b.buf[:b.offset(index+count-b.count)]}
}

// allgather gives every rank all blocks, each of which starts at its own rank. It is Bruck's algorithm, in
// place: the run of blocks that a rank has doubles in each step, and no block arrives twice. What arrives goes
// to into, which is b except on a rank that has them all already.
func (c *communicator) allgather(ctx context.Context, b, into blocks) (err error) {
	for have := 1; have < c.size && err == nil; have *= 2 {
		count, from := min(have, c.size-have), c.at(have)
		if out, in := b.span(c.rank, count), into.span(from, count); c.job.staged && len(b.buf) >= pieceLen {
			err = c.fold(ctx, out, c.at(-have), in, span{}, from, nil)
		} else {
			err = c.exchange(ctx, out, c.at(-have), in, from)
		}
	}
	return err
}
