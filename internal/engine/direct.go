package engine

import (
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
)

// goesDirect reports whether t can bypass the peer's CPU.
func (c *conn) goesDirect(t *transmit) bool {
	return !t.applied && len(t.from.rest)+len(t.into.rest) == 0 && c.reaches(t.kind, t.pieces)
}

// reaches reports whether an access can go directly without passing one that did not.
func (c *conn) reaches(kind driver.OpKind, pieces []driver.Piece) bool {
	needs := driver.Direct | driver.RemoteWrite
	if kind == driver.OpRead {
		needs = driver.Direct | driver.RemoteRead
	} else if kind != driver.OpWrite {
		return false
	}
	p := &pieces[0]
	return p.Remote.Access&needs == needs && p.Remote.Len != 0 && len(pieces) == 1 && p.Len > 0 &&
		c.out.lastAccess <= c.out.acked && c.out.reading.Len() == 0
}

// AccessNow implements driver.Express. It needs no transmit, unless the link has yet to finish.
func (e *endpoint) AccessNow(op *driver.Op) bool {
	c, piece := e.connTo(op.Peer), &op.Pieces[0]
	if c == nil || c.direct == nil || op.Len > link.SmallPayload || !c.reaches(op.Kind, op.Pieces) || !c.clearAhead() {
		return false
	}
	if piece.Offset > piece.Remote.Len || uint64(op.Len) > piece.Remote.Len-piece.Offset || piece.Remote.Base > ^piece.Remote.Len {
		return false
	}
	result := c.access(op.Kind, piece, op.Buf)
	if result == link.Full || result == link.Declined {
		return false
	}
	c.count(op.Kind, op.Len)
	if result == link.Pending {
		t := c.peer.newTransmit(op)
		t.conn = c
		c.lend(t)
		t.finish(nil)
		c.watch()
	} else if entry := e.Tx.Complete(op.Call, op.Flags, nil); entry != nil {
		entry.Token, entry.Flags, entry.Len, entry.Source = op.Token, op.Kind.EntryFlags(), op.Len, c.peer.addressed(op.Peer)
	}
	if result == link.Pending && c.gathers(op.Flags, op.Call != nil) {
		c.markDirty()
	} else if !c.link.Flush() {
		c.domain.loop.Stir()
	}
	return true
}

func (c *conn) access(kind driver.OpKind, piece *driver.Piece, buf []byte) link.Result {
	if kind == driver.OpWrite {
		return c.checkFull(c.direct.Put(piece, buf, true))
	}
	return c.checkFull(c.direct.Get(piece, buf, true))
}

func (c *conn) sendDirect(t *transmit) link.Result {
	buf := t.from.piece
	if t.kind == driver.OpRead {
		buf = t.into.piece
	}
	result := c.access(t.kind, &t.pieces[0], buf)
	if result == link.Full || result == link.Declined {
		return result
	}
	if result == link.Pending {
		c.lend(t)
	}
	t.from, t.unsent = cursor{}, 0
	if t.flags&driver.RemoteData != 0 {
		t.applied, t.wantAck = true, t.flags&driver.Delivery != 0
		return result
	}
	c.out.current = nil
	c.count(t.kind, t.size)
	t.finish(nil)
	return result
}
