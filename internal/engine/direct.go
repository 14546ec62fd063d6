package engine

import (
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
)

// goesDirect reports whether t can bypass the peer's CPU.
func (c *conn) goesDirect(t *transmit) bool {
	return !t.applied && len(t.from.rest)+len(t.into.rest) == 0 && (t.kind == driver.OpWrite || t.kind == driver.OpRead) &&
		len(t.pieces) == 1 && isDirect(t.kind, &t.pieces[0]) && c.out.accessesDone()
}

// isDirect reports whether a write's or a read's Remote says that it can.
func isDirect(kind driver.OpKind, p *driver.Piece) bool {
	needs := driver.Direct | driver.RemoteWrite
	if kind == driver.OpRead {
		needs = driver.Direct | driver.RemoteRead
	}
	return p.Remote.Access&needs == needs && p.Remote.Len != 0 && p.Len > 0
}

// accessesDone reports whether a direct access would pass none that went in frames.
func (o *outbound) accessesDone() bool { return o.lastAccess <= o.acked && o.reading.Len() == 0 }

// AccessNow implements driver.Express. It needs no transmit, unless the link has yet to finish.
func (e *endpoint) AccessNow(to *addr.Record, buf []byte, piece *driver.Piece, kind driver.OpKind, flags driver.Flags, call *driver.Call, token any) bool {
	c := e.connTo(to)
	if c == nil || c.direct == nil || !isDirect(kind, piece) || !c.out.accessesDone() || !c.out.idle() || !c.peer.clearAhead() || !c.takesWork() {
		return false
	}
	if piece.Offset > piece.Remote.Len || uint64(len(buf)) > piece.Remote.Len-piece.Offset || piece.Remote.Base > ^piece.Remote.Len {
		return false
	}
	var result link.Result
	if kind == driver.OpWrite {
		result = c.direct.Put(piece, buf, true)
	} else {
		result = c.direct.Get(piece, buf, true)
	}
	if c.checkFull(result); result == link.Full || result == link.Declined {
		return false
	}
	c.count(kind, len(buf))
	if result == link.Pending {
		t := c.peer.newTransmit(&driver.Op{Kind: kind, Flags: flags, Peer: to, Len: len(buf), Token: token, Call: call})
		t.conn = c
		c.lend(t)
		t.finish(nil)
		c.watch()
	} else if entry := e.Tx.Complete(call, flags, nil); entry != nil {
		entry.Token, entry.Flags, entry.Len, entry.Source = token, kind.EntryFlags(), len(buf), c.peer.addressed(to)
	}
	if result == link.Pending && c.gathers(flags, call != nil) {
		c.markDirty()
	} else if !c.link.Flush() {
		c.domain.loop.Stir()
	}
	return true
}

func (c *conn) sendDirect(t *transmit) link.Result {
	var result link.Result
	if t.kind == driver.OpWrite {
		result = c.direct.Put(&t.pieces[0], t.from.piece, true)
	} else {
		result = c.direct.Get(&t.pieces[0], t.into.piece, true)
	}
	if c.checkFull(result); result == link.Full || result == link.Declined {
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
