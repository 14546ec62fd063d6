package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
)

// An end that shuts down sends Closing at once, so that its peer gives up on what would wait for a receive, and
// Bye once its own transmits have completed. The peer answers with Bye, which acknowledges them all. The end
// that began hangs up when it has that answer.

// byeGrace is how long to wait for the answer when nothing depends on it.
const byeGrace = 250 * time.Millisecond

var (
	errCutOff          = fault.New(fault.ErrUnreachable, "it had not taken everything in time, and %w", fault.Closed("endpoint"))
	errRecvQueueClosed = errors.New("this end reset the connection, because its RecvQueue was closed under a stalled transfer")
)

func (e *endpoint) Shutdown() {
	e.closing = true
	if e.inbox.owner == e {
		e.failPosted(fault.Closed("endpoint"))
	}
	for p := range e.peers {
		for _, c := range p.conns {
			c.markDirty()
			c.watch()
			for _, m := range c.in.envelopes {
				if m.taker == nil && !c.foreign {
					m.lose(fault.Closed("endpoint"))
				}
			}
		}
	}
	e.inbox.ease(false)
	e.domain.Flush()
}

// sayGoodbye takes the steps of the goodbye that are due, after pump.
func (c *conn) sayGoodbye() {
	e, p, out := c.ep, c.peer, &c.out
	if !c.opened {
		return
	}
	if c.gotClosing && !c.refusing {
		c.refusing, p.failing = true, true
		c.failOffers(errPeerClosed)
		if p.conn == c {
			p.failUnstarted(errPeerClosed)
		}
		p.reportLostInjects()
	}
	if c.gotBye && p.conn == c {
		p.conn = nil
		p.lose(errPeerClosed, true)
		p.advance()
	}
	if e.closing && !c.sentClosing && !c.foreign {
		c.sentClosing = true
		c.queueControl(control{kind: link.Closing})
	}
	quiet := out.current == nil && out.replies.Len() == 0
	if !c.sentBye && quiet && (c.gotBye || e.closing && (p.conn != c || p.pending == 0)) {
		if c.sentBye = true; c.foreign {
			c.confirm()
		} else {
			c.queueControl(control{kind: link.Bye})
		}
	}
	c.watch()
	c.pump()
}

// endIfDone hangs up once both ends have all that they need.
func (c *conn) endIfDone(gone bool) {
	e, out := c.ep, &c.out
	if !e.closing {
		return
	}
	if !c.opened {
		if c.peer.pending == 0 {
			c.end(fault.Closed("endpoint"))
		}
		return
	}
	if !c.sentBye || !gone || !out.idle() || out.acked < out.sent || out.replies.Len()+out.reading.Len()+out.lent.Len() > 0 {
		return
	}
	if c.gotBye || c.foreign {
		c.end(fault.Closed("endpoint"))
	} else if c.grace == nil {
		c.grace = time.AfterFunc(min(byeGrace, e.PeerTimeout/2), func() {
			c.domain.locked(func() { c.end(fault.Closed("endpoint")) })
		})
	}
}

func (e *endpoint) Drained() bool { return e.stats.TxPending == 0 && e.conns == 0 && e.filler() == nil }

// filler returns a connection that holds a receive of the receive queue e, or nil.
func (e *endpoint) filler() *conn {
	if e.recvQueue {
		for c := range e.domain.conns {
			if c.ep.inbox == e.inbox && c.holdsReceive() {
				return c
			}
		}
	}
	return nil
}

func (c *conn) holdsReceive() bool {
	in := &c.in
	for _, m := range in.envelopes {
		if m.taker != nil {
			return true
		}
	}
	return in.receive != nil || in.kept != nil && in.kept.taker != nil
}

// tellRecvQueue wakes one that is closing, since c may have let go of a receive.
func (c *conn) tellRecvQueue() {
	if shared := c.ep.inbox.owner; shared.recvQueue && shared.closing {
		shared.Changed.Notify()
	}
}

func (e *endpoint) Abandon() error {
	for p := range e.peers {
		p.stopConnecting()
		p.failUnstarted(errCutOff)
		p.reportLostInjects()
		p.endConns(errCutOff)
	}
	for c := e.filler(); c != nil; c = e.filler() {
		c.end(errRecvQueueClosed)
	}
	lost := e.undelivered
	if lost.count == 0 {
		return nil
	}
	// The cause is told in the words of the first operation that met it.
	if first := (*fault.Error)(nil); errors.As(lost.cause, &first) {
		return fmt.Errorf("%d %w; the first, to %s: %w", lost.count, errMayBeLost, first.Peer, first.Err)
	}
	return fmt.Errorf("%d %w: %w", lost.count, errMayBeLost, lost.cause)
}

func (e *endpoint) Close() (err error) {
	if e.listener != nil {
		err = e.listener.Close()
	}
	loop := e.domain.loop
	loop.Lock()
	_ = e.Abandon() // a dial that was answered meanwhile
	for m := range e.inbox.allKept() {
		if m.peer.ep == e {
			m.drop()
		}
	}
	for p := range e.peers {
		p.forget()
	}
	e.AV.Leave(e)
	loop.Unlock()
	e.dials.Wait()
	return err
}
