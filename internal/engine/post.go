package engine

import (
	"errors"
	"io"
	"time"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/wire"
)

// TrySend implements driver.FastPath. A message that nothing stands in the way of needs no transmit.
func (e *endpoint) TrySend(to *addr.Record, buf []byte, tag uint64, kind driver.OpKind, flags driver.Flags, call *driver.Call, token any) bool {
	c := e.lastConn
	if to != e.lastTo || c == nil || c.Blocked() {
		if c = e.unblocked(to); c == nil {
			return false
		}
	}
	if !c.credit.Covers(len(buf)) || c.refused>>(kind&15)&1 != 0 {
		return false
	}
	var tagged wire.Flags
	if kind == driver.OpSendTagged {
		tagged = wire.Tagged
	} else {
		tag = 0
	}
	coalesce := c.coalesces(flags, call)
	c.SendShort(wire.NewShort(tagged, tag, len(buf)), buf, coalesce)
	if c.spend(len(buf)); coalesce {
		c.Wake()
	}
	if flags&driver.NoCompletion != 0 {
		if c.lastInject = c.LastSent(); call == nil && e.Tx.Counter == nil {
			return true
		}
	}
	if call != nil && !c.HasLeft(c.Position()) {
		t := c.newTransmit(&driver.Op{Kind: kind, Flags: flags, Peer: to, Len: len(buf), Tag: tag, Token: token, Call: call})
		t.number, t.reported = c.LastSent(), true
		c.depart(t)
	} else if entry := e.Tx.Complete(call, flags, nil); entry != nil {
		entry.Token, entry.Flags, entry.Len, entry.Tag, entry.Source = token, kind.EntryFlags(), len(buf), tag, c.peer.addressed(to)
	}
	return true
}

// tryWrite is TrySend for a write that nobody waits to hear has been applied.
func (c *conn) tryWrite(to *addr.Record, buf []byte, piece *driver.Piece, flags driver.Flags, call *driver.Call, token any) bool {
	e := c.ep
	if call != nil || e.successIsSeen(flags, token) {
		return false
	}
	h := wire.Header{Kind: wire.Write, NPieces: 1, Len: len(buf), Size: uint64(len(buf))}
	h.Pieces[0] = wirePiece(piece)
	coalesce := c.coalesces(flags, nil)
	if c.Send(&h, buf, coalesce); coalesce {
		c.Wake()
	}
	c.Reported()
	c.count(driver.OpWrite, len(buf))
	if c.lastAccess = c.LastSent(); flags&driver.NoCompletion != 0 {
		c.lastInject = c.lastAccess
	}
	if entry := e.Tx.Complete(nil, flags, nil); entry != nil {
		entry.Token, entry.Flags, entry.Len, entry.Source = token, driver.OpWrite.EntryFlags(), len(buf), c.peer.addressed(to)
	}
	return true
}

// unblocked returns the session that a transmit to r would start on at once, or nil.
func (e *endpoint) unblocked(r *addr.Record) *conn {
	p := e.known(r)
	if p == nil || p.conn == nil || p.conn.Blocked() {
		return nil
	}
	e.lastTo, e.lastConn = r, p.conn
	return p.conn
}

// coalesces decides whether a transmit may wait to share a write.
func (c *conn) coalesces(flags driver.Flags, call *driver.Call) bool {
	return (c.InBurst() && !c.ep.NoCoalesce || flags&driver.More != 0) && call == nil
}

// spend keeps the accounts for an eager message that has been sent whole.
func (c *conn) spend(size int) {
	c.credit.Spend(size)
	c.ep.stats.MessagesSent++
	c.ep.stats.BytesSent += uint64(size)
}

func (e *endpoint) Post(op *driver.Op) error {
	if op.Kind.Receives() {
		return e.postReceive(op)
	}
	p, err := e.peerFor(op.Peer)
	if err == nil {
		err = e.room(p, op.Peer)
	}
	if err != nil {
		return err
	}
	if op.Kind >= driver.OpWrite && p.conn != nil && p.conn.tooScattered(len(op.Pieces)) {
		return errTooScattered
	}
	if p.overrun != nil && op.Flags&driver.NoCompletion != 0 {
		if e.Tx.CQ.Full() {
			return p.overrun
		}
		p.overrun = nil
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
	if p == nil {
		return fault.Invalid("a receive queue cannot transmit")
	}
	switch err := p.takeUnreported(); {
	case err != nil && p != e.only:
		return err
	case p.conn == nil || p.conn.PeerIsClosing():
		if err := p.undiallable(to); err != nil {
			return err
		}
	}
	if p.pending.Len() >= e.TxDepth {
		return fault.ErrAgain
	}
	return nil
}

// undiallable says why a peer whose session has gone will get no other.
func (p *peer) undiallable(to *addr.Record) error {
	switch e := p.ep; {
	case p == e.only && (e.ended == nil || errors.Is(e.ended, io.EOF)):
		return session.ErrPeerClosed
	case p == e.only:
		return e.ended
	case !to.Inserted() && !p.IsConnecting():
		return fault.New(fault.ErrUnreachable, "its connection has ended and it was never inserted; insert its name to dial it")
	}
	return nil
}

// Waiters implements driver.PeerWaiter.
func (e *endpoint) Waiters(to *addr.Record) *driver.Waiters {
	if p := e.known(to); p != nil {
		return &p.waiters
	}
	return nil
}

// enqueue takes any transmit.
func (p *peer) enqueue(op *driver.Op) {
	t := p.newTransmit(op)
	t.load(op)
	if err := checkRanges(t.pieces); err != nil {
		p.denied(t.flags, err)
		t.finish(err)
		return
	}
	serial, c := t.serial, p.conn
	if c == nil && p.queue.Len() == 0 {
		p.needed = time.Now()
	}
	if t.moveTo(&p.queue); c == nil {
		p.Advance()
	} else if c.Watch(); c.coalesces(op.Flags, op.Call) {
		c.Pump()
		c.Wake()
	} else {
		c.Serve()
	}
	if t.serial != serial { // it has completed
		return
	}
	if t.posted = progress.Now(); op.Flags&driver.Inject != 0 {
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
