package group

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

// nobody is the rank of a send or a receive that is left out.
const nobody = -1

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

func (g *Group) send(ctx context.Context, out span, to int) error {
	return g.exchange(ctx, out, to, span{}, nobody)
}

func (g *Group) receive(ctx context.Context, in span, from int) error {
	return g.exchange(ctx, span{}, nobody, in, from)
}

// exchange sends out to one rank while it fills in from another. However it returns, both are free.
func (g *Group) exchange(ctx context.Context, out span, to int, in span, from int) error {
	var f *failure
	pending, small := 0, out.len() <= g.injectSize
	if to != nobody && small { // first, since the peer waits for it
		f = g.inject(ctx, out, &g.peers[to])
	}
	if from != nobody && f == nil {
		if f = g.postReceive(in, &g.peers[from]); f == nil {
			pending++
		}
	}
	if to != nobody && !small && f == nil {
		if f = g.postSend(ctx, out, &g.peers[to]); f == nil {
			pending++
		}
	}
	awaited := from
	for pending > 0 && f == nil {
		if awaited == nobody {
			awaited = to
		}
		if _, err := g.entries.Wait(ctx, g.entry[:]); err != nil {
			f = g.explain(ctx, &g.peers[awaited], err)
			break
		}
		entry := &g.entry[0]
		if entry.Token != nil {
			pending--
		}
		if entry.Token == any(&g.peers[awaited]) {
			awaited = nobody
		}
		f = g.check(ctx, entry, in.len())
	}
	if f == nil {
		return nil
	}
	return g.abandon(f, pending)
}

// sendToken keeps a send from being taken for the receive, whose token is the peer itself.
type sendToken peer

func (g *Group) inject(ctx context.Context, out span, to *peer) *failure {
	if to.left.Load() {
		return g.blame(to, io.EOF)
	}
	op := fabric.Op{Kind: fabric.OpSendTagged, Flags: fabric.Inject | fabric.NoCompletion, Peer: to.private, Tag: g.current.tag()}
	out.lend(&op, &g.vectors[0])
	if _, err := g.ep.Do(ctx, &op); err != nil {
		return g.explain(ctx, to, err)
	}
	return nil
}

func (g *Group) postSend(ctx context.Context, out span, to *peer) *failure {
	if to.left.Load() {
		return g.blame(to, io.EOF)
	}
	op := fabric.Op{Kind: fabric.OpSendTagged, Peer: to.private, Tag: g.current.tag(), Token: (*sendToken)(to)}
	out.lend(&op, &g.vectors[0])
	err := g.ep.Post(&op)
	for errors.Is(err, fabric.ErrAgain) {
		if err = g.ep.Ready(ctx, to.private); err != nil {
			break
		}
		err = g.ep.Post(&op)
	}
	if err != nil {
		return g.explain(ctx, to, err)
	}
	return nil
}

func (g *Group) postReceive(in span, from *peer) *failure {
	op := fabric.Op{Kind: fabric.OpRecvTagged, Peer: from.private, Ignore: math.MaxUint64, Token: from}
	in.lend(&op, &g.vectors[1])
	if err := g.ep.Post(&op); err != nil {
		return g.explain(context.Background(), from, err)
	}
	if from.left.Load() { // checked after the post, so that this or the watcher sees the other
		g.ep.Cancel(from)
	}
	return nil
}

func (g *Group) check(ctx context.Context, entry *cq.Entry, expectedLen int) *failure {
	from, received := entry.Token.(*peer)
	switch {
	case received && (entry.Err == nil || errors.Is(entry.Err, fabric.ErrTruncated)):
		if entry.Tag == g.current.tag() && entry.Len == expectedLen {
			return nil
		}
		return g.mismatch(from, callOf(entry.Tag))
	case entry.Err == nil:
		return nil
	case received:
		return g.explain(ctx, from, entry.Err)
	}
	for i := range g.peers {
		if p := &g.peers[i]; entry.Token == any((*sendToken)(p)) || entry.Source == p.private {
			return g.explain(ctx, p, entry.Err)
		}
	}
	return errorf(fabric.ErrUnreachable, "rank %d could not send in %v: %w", g.rank, g.current, entry.Err)
}

func (g *Group) mismatch(from *peer, theirs call) *failure {
	if theirs.count != g.current.count {
		return errorf(fabric.ErrInvalid, "rank %d and rank %d are out of step, in %v and %v; all must make the same calls",
			from.rank, g.rank, theirs, g.current)
	}
	return errorf(fabric.ErrInvalid, "rank %d called %v, but rank %d called %v", from.rank, theirs, g.rank, g.current)
}

// explain says whose fault it is that an operation with p ended in err.
func (g *Group) explain(ctx context.Context, p *peer, err error) *failure {
	switch {
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return errorf(fabric.ErrAborted, "rank %d gave up waiting for rank %d in %v: %w", g.rank, p.rank, g.current, ctx.Err())
	case errors.Is(err, fabric.ErrClosed) && !errors.Is(err, fabric.ErrUnreachable):
		return errorf(fabric.ErrClosed, "rank %d closed its domain before %v was done", g.rank, g.current)
	}
	return g.blame(p, err)
}

// abandon breaks the group, and waits for its shutdown to end the operations that still hold the caller's memory.
func (g *Group) abandon(f *failure, pending int) error {
	f = g.fail(f)
	for pending > 0 {
		if _, err := g.entries.Wait(context.Background(), g.entry[:]); err != nil {
			break
		}
		if g.entry[0].Token != nil {
			pending--
		}
	}
	return f
}
