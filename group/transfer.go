package group

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/go-ofi/gofabric/fabric"
)

// window is how many messages may be under way to one rank, and how many from it.
const window = 4

// transfer is one send or receive, and its token.
type transfer struct {
	peer   *peer
	posted bool // and not yet awaited
	length int  // that a receive expects, or -1 for a send

	done    atomic.Bool
	err     error
	tag     uint64
	arrived int
}

// link has a group's transfers with one rank. They never serve another, so anybody can cancel them.
type link struct{ sends, receives [window]transfer }

func (l *link) cancel(ep *fabric.Endpoint) {
	for i := range window {
		ep.Cancel(&l.sends[i])
		ep.Cancel(&l.receives[i])
	}
}

func (c *communicator) linkTo(s *seat) *link {
	if s.link == nil {
		s.link = new(link)
		for i := range window {
			s.link.sends[i].peer, s.link.receives[i].peer = s.peer, s.peer
		}
		c.job.mu.Lock()
		c.links[s.peer], s.met = s.link, true
		c.job.mu.Unlock()
	}
	return s.link
}

// postSend starts a send in a slot of the window. It returns nil for one that has finished already.
func (c *communicator) postSend(ctx context.Context, out span, to, slot int) (*transfer, error) {
	s, ep := &c.seats[to], c.job.ep
	if s.left.Load() {
		return nil, c.abandon(ctx, s.peer, io.EOF)
	}
	op := fabric.Op{Kind: fabric.OpSendTagged, Peer: s.private, Tag: tag(s.mailbox, c.current.Operator, c.digest)}
	if c.job.staged && len(out.tail) == 0 && leastStaged <= len(out.head) && len(out.head) <= pieceLen {
		out.head = c.stage.hold(ep.Domain(), out.head, slot)
	}
	out.lend(&op, &c.vectors[0])
	var t *transfer
	if l := c.linkTo(s); out.len() <= c.job.injectSize {
		op.Flags = fabric.Inject | fabric.NoCompletion
	} else {
		t = &l.sends[slot]
		t.done.Store(false)
		op.Token, t.length = t, -1
	}
	err := ep.Post(&op)
	for err != nil && errors.Is(err, fabric.ErrAgain) {
		c.awaited.Store(s.peer)
		if err = ep.Ready(ctx, s.private); err != nil {
			break
		}
		err = ep.Post(&op)
	}
	if err != nil {
		return nil, c.abandon(ctx, s.peer, err)
	}
	if t != nil {
		t.posted = true
	}
	return t, nil
}

func (c *communicator) postReceive(ctx context.Context, in span, from, slot int) (*transfer, error) {
	s := &c.seats[from]
	t := &c.linkTo(s).receives[slot]
	t.done.Store(false)
	op := fabric.Op{Kind: fabric.OpRecvTagged, Peer: s.private, Tag: tag(c.mailbox, 0, 0), Ignore: comparedBits, Token: t}
	in.lend(&op, &c.vectors[1])
	if err := c.job.ep.Post(&op); err != nil {
		return nil, c.abandon(ctx, s.peer, err)
	}
	t.posted, t.length = true, in.len()
	return t, nil
}

// await finishes t, which may be nil.
func (c *communicator) await(ctx context.Context, t *transfer) error {
	if t == nil {
		return nil
	}
	if c.awaited.Load() != t.peer {
		c.awaited.Store(t.peer)
	}
	// This is checked after the post, so that either it or the watcher sees the other.
	if t.peer.left.Load() || c.ended.Load() != nil {
		c.job.ep.Cancel(t)
	}
	if err := c.job.completions.await(ctx, t); err != nil {
		return c.abandon(ctx, t.peer, err)
	}
	t.posted = false
	if t.err != nil && !errors.Is(t.err, fabric.ErrTruncated) {
		return c.abandon(ctx, t.peer, t.err)
	}
	if t.length < 0 {
		return nil
	}
	theirs := operatorIn(t.tag)
	if uint32(t.tag) != c.digest || t.arrived != t.length || t.err != nil || !theirs.agrees(c.current.Operator) {
		return c.abandon(ctx, t.peer, errMismatch)
	}
	if c.current.Operator == custom {
		c.current.Operator = theirs // pass it on, for ranks that can compare it
	}
	return nil
}

var errMismatch = errors.New("a message is of another call")

// abandon breaks the group because a transfer with p ended in cause, and takes the caller's memory back.
func (c *communicator) abandon(ctx context.Context, p *peer, cause error) error {
	err := c.explain(ctx, p, cause)
	for i := range c.seats {
		if l := c.seats[i].link; l != nil {
			for slot := range window {
				c.withdraw(&l.sends[slot])
				c.withdraw(&l.receives[slot])
			}
		}
	}
	return err
}

// withdraw ends within noteLimit, when the broken job's endpoint has shut down.
func (c *communicator) withdraw(t *transfer) {
	if t.posted {
		c.job.ep.Cancel(t)
		_ = c.job.completions.await(context.Background(), t) // it fails only after the endpoint has closed
		t.posted = false
	}
}
