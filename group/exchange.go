package group

import (
	"context"

	"github.com/go-ofi/gofabric/fabric"
)

const (
	// nobody is the rank of a send or a receive that is left out.
	nobody = -1
	// pieceLen is how much of a long vector is merged at a time: little enough to be still in the cache.
	pieceLen = 128 << 10
)

// span is a message's memory. It has a tail where a run of blocks wraps around the end of its buffer.
type span struct{ head, tail []byte }

func (s span) len() int { return len(s.head) + len(s.tail) }

func (s span) lend(op *fabric.Op, vector *[2][]byte) {
	if len(s.tail) == 0 {
		op.Buf = s.head
		return
	}
	*vector = [2][]byte{s.head, s.tail}
	op.Vec = vector[:]
}

// pieces returns how many there are of at most pieceLen bytes. An empty span has one.
func (s span) pieces() int { return max(1, piecesIn(s.head)+piecesIn(s.tail)) }

func piecesIn(b []byte) int { return (len(b) + pieceLen - 1) / pieceLen }

func (s span) piece(index int) []byte {
	b := s.head
	if n := piecesIn(b); index >= n {
		b, index = s.tail, index-n
	}
	b = b[index*pieceLen:]
	return b[:min(len(b), pieceLen)]
}

func (c *communicator) send(ctx context.Context, out span, to int) error {
	return c.exchange(ctx, out, to, span{}, nobody)
}

func (c *communicator) receive(ctx context.Context, in span, from int) error {
	return c.exchange(ctx, span{}, nobody, in, from)
}

// exchange sends out to one rank while it fills in from another. However it returns, both are free.
func (c *communicator) exchange(ctx context.Context, out span, to int, in span, from int) (err error) {
	var sent, received *transfer
	small := out.len() <= c.job.injectSize
	if to != nobody && small { // first, since the peer waits for it
		_, err = c.postSend(ctx, out, to, 0)
	}
	if from != nobody && err == nil {
		received, err = c.postReceive(ctx, in, from, 0)
	}
	if to != nobody && !small && err == nil {
		sent, err = c.postSend(ctx, out, to, 0)
	}
	if err == nil {
		err = c.await(ctx, received)
	}
	if err == nil && sent != nil {
		err = c.await(ctx, sent)
	}
	return err
}

// merger combines the numbers in src into those in dst.
type merger func(dst, src []byte)

// fold is exchange in pieces, each of which is merged with its part of with into the same part of into, while the
// next ones travel. into has the shape of the span that from sends, and is either with or apart from it. A nil
// merge only receives.
func (c *communicator) fold(ctx context.Context, out span, to int, into, with span, from int, merge merger) (err error) {
	var sent, received [window]*transfer
	sends, receives := out.pieces(), into.pieces()
	if to == nobody {
		sends = 0
	}
	if from == nobody {
		receives = 0
	}
	inPlace := merge != nil && (into.len() == 0 || &into.piece(0)[0] == &with.piece(0)[0])
	stride := min(into.len(), pieceLen)
	landing := into.piece
	if inPlace {
		room := c.workspace[0].bytes(min(receives, window) * stride)
		landing = func(i int) []byte { return room[i%window*stride:][:len(into.piece(i))] }
	}
	for next := 0; next < max(sends, receives)+window && err == nil; next++ {
		slot := next % window
		if i := next - window; i >= 0 {
			if err = c.await(ctx, received[slot]); err == nil && i < receives && merge != nil {
				if inPlace {
					merge(into.piece(i), landing(i))
				} else {
					merge(into.piece(i), with.piece(i))
				}
			}
			if err == nil {
				err = c.await(ctx, sent[slot])
			}
			sent[slot], received[slot] = nil, nil
		}
		if next < receives && err == nil {
			received[slot], err = c.postReceive(ctx, span{head: landing(next)}, from, slot)
		}
		if next < sends && err == nil {
			sent[slot], err = c.postSend(ctx, span{head: out.piece(next)}, to, slot)
		}
	}
	return err
}
