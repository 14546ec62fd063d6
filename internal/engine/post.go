package engine

import (
	"errors"
	"io"
	"time"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

func (e *endpoint) Post(op *driver.Op) error {
	if op.Kind.Receives() {
		return e.postReceive(op)
	}
	p, err := e.peerFor(op.Peer)
	if err != nil {
		return err
	}
	if err := e.room(p, op.Peer); err != nil {
		return err
	}
	p.enqueue(op)
	return nil
}

func (e *endpoint) Room(to *addr.Record) error {
	p, err := e.peerFor(to)
	if err != nil {
		return err
	}
	return e.room(p, to)
}

func (e *endpoint) room(p *peer, to *addr.Record) error {
	switch {
	case p == nil:
		return fault.Invalid("a receive queue cannot transmit")
	case p == e.only && (p.conn == nil || p.conn.gotClosing):
		if e.ended == nil || errors.Is(e.ended, io.EOF) {
			return errPeerClosed
		}
		return e.ended
	case p.pending >= e.TxDepth:
		return fault.ErrAgain
	case p != e.only && !to.Inserted() && p.connecting == nil && (p.conn == nil || p.conn.gotClosing):
		return fault.New(fault.ErrUnreachable, "its connection has ended and it was never inserted; insert its name to dial it")
	}
	return nil
}

// clearAhead reports whether a new transmit would be p's next to start.
func (p *peer) clearAhead() bool {
	return p.queue.Len()+p.waiting.Len() == 0 && p.pending < p.ep.TxDepth
}

const (
	longBurst = 8 // sends
	longRun   = 4 // bursts
)

// gathers decides whether a transmit may wait to share a write. The first two sends after a poll do not, since an
// answer may depend on them. After a long burst only the first is spared, and after a run of them, none.
func (c *conn) gathers(flags driver.Flags, blocking bool) bool {
	out := &c.out
	if out.burstAt != c.domain.flushes {
		if out.longBursts++; out.burst < longBurst {
			out.longBursts = 0
		}
		out.burstAt, out.burst = c.domain.flushes, 0
	}
	out.burst++
	burst := out.burst > 2 || out.burst > 1 && out.longBursts > 0 || out.longBursts >= longRun
	return !blocking && (burst && !c.ep.NoGather || flags&driver.More != 0)
}

// enqueue is the long way, for any transmit.
func (p *peer) enqueue(op *driver.Op) {
	t := p.newTransmit(op)
	t.load(op)
	if err := checkRanges(t.pieces); err != nil {
		t.finish(err)
		return
	}
	serial := t.serial
	if p.queue.Len() == 0 && (p.conn == nil || !p.conn.opened) {
		p.needed = time.Now()
	}
	p.queue.Push(&t.node, t)
	if c := p.conn; c == nil {
		p.advance()
	} else {
		c.watch()
		if c.gathers(op.Flags, op.Call != nil) {
			c.pump()
			c.markDirty()
		} else {
			c.service()
		}
	}
	if op.Flags&driver.Inject != 0 && t.serial == serial { // else it has completed
		t.ownPayload()
	}
}

// checkRanges spares the peer what is known to be out of bounds, since some links would pay with their life.
func checkRanges(pieces []driver.Piece) error {
	for i := range pieces {
		p := &pieces[i]
		end := p.Offset + uint64(p.Len)
		if end < p.Offset || p.Remote.Base+end < end {
			return fault.New(fault.ErrAccess, "offset %d lies outside any region", p.Offset)
		}
		if p.Remote.Len != 0 && end > p.Remote.Len {
			return fault.New(fault.ErrAccess, "%d bytes at offset %d do not lie within the region's %d", p.Len, p.Offset, p.Remote.Len)
		}
	}
	return nil
}

func (e *endpoint) Cancel(token any) bool {
	cause := fault.New(fault.ErrCanceled, "Cancel was called")
	if e.inbox.owner == e {
		for r := range e.inbox.allPosted() {
			if r.call == nil && r.token == token {
				r.Withdraw(cause)
				return true
			}
		}
	}
	meant := func(t *transmit) bool {
		return t != nil && t.kind != 0 && t.call == nil && t.token == token && (token != nil || t.flags&injected != injected)
	}
	for p := range e.peers {
		if p.conn != nil && meant(p.conn.out.current) && p.conn.out.current.cancel(cause) {
			return true
		}
		for t := range p.waiting.All() {
			if meant(t) {
				return t.cancel(cause)
			}
		}
		for t := range p.queue.All() {
			if meant(t) {
				return t.cancel(cause)
			}
		}
	}
	return false
}
