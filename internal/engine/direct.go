package engine

import (
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

// This file is the writes and reads that bypass their target's CPU.

// longAccessStep is how much of an access that takes several steps is copied under the lock at a time.
const longAccessStep = 256 << 10

// goesDirect reports whether t can, or has begun to.
func (c *conn) goesDirect(t *transmit) bool {
	return !t.applied && !t.framed && (t.put > 0 || len(t.memory.rest) == 0 && (t.kind == driver.OpWrite || t.kind == driver.OpRead) &&
		len(t.pieces) == 1 && isDirect(t.kind, &t.pieces[0]) && c.accessesDone())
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
func (c *conn) accessesDone() bool { return c.lastAccess <= c.Acked() && c.reading.Len() == 0 }

// reach hands the link one piece. A write that ends with it wakes whoever sleeps on the region.
func (c *conn) reach(kind driver.OpKind, piece *driver.Piece, buf []byte, last bool) (result link.Result) {
	direct, wake := c.Link().(link.Direct), false
	if kind == driver.OpWrite {
		result, wake = direct.Put(piece, buf, true)
	} else {
		result = direct.Get(piece, buf, true)
	}
	if result == link.Full {
		c.Stall()
	} else if wake && last && result != link.Declined {
		c.Send(&wire.Header{Kind: wire.Touch, Tag: piece.Remote.Key}, nil, false)
	}
	return result
}

// TryAccess implements driver.FastPath. It needs no transmit, unless the link has yet to finish.
func (e *endpoint) TryAccess(to *addr.Record, buf []byte, piece *driver.Piece, kind driver.OpKind, flags driver.Flags, call *driver.Call, token any) bool {
	c := e.lastConn
	if to != e.lastTo || c == nil || c.Blocked() {
		if c = e.unblocked(to); c == nil {
			return false
		}
	}
	if piece.Offset > piece.Remote.Len || uint64(len(buf)) > piece.Remote.Len-piece.Offset || piece.Remote.Base > ^piece.Remote.Len {
		return false
	}
	if !c.direct || !isDirect(kind, piece) {
		return kind == driver.OpWrite && c.tryWrite(to, buf, piece, flags, call, token)
	}
	if !c.accessesDone() {
		return false
	}
	switch c.reach(kind, piece, buf, true) {
	case link.Full, link.Declined:
		return false
	case link.Pending:
		t := c.newTransmit(&driver.Op{Kind: kind, Flags: flags, Peer: to, Len: len(buf), Token: token, Call: call})
		t.loans, t.put = 1, len(buf)
		c.Borrowed(t)
		t.finish(nil)
		if c.coalesces(flags, call) {
			c.Wake()
		} else {
			c.Flush()
		}
	case link.Done:
		if entry := e.Tx.Complete(call, flags, nil); entry != nil {
			entry.Token, entry.Flags, entry.Len, entry.Source = token, kind.EntryFlags(), len(buf), c.peer.addressed(to)
		}
	}
	c.count(kind, len(buf))
	return true
}

// stepDirect is step for t's next piece. If the link declines, all of t is to go in frames.
func (c *conn) stepDirect(t *transmit) (sent int, declined bool) {
	piece := &t.pieces[0]
	n := t.size - t.put
	if limit := c.Limits().MaxChunk; t.size > limit {
		n = min(n, limit, longAccessStep)
	}
	last := t.put+n == t.size
	piece.Offset, piece.Len = piece.Offset+uint64(t.put), n
	result := c.reach(t.kind, piece, t.memory.piece[t.put:][:n], last)
	piece.Offset, piece.Len = piece.Offset-uint64(t.put), t.size
	switch result {
	case link.Full:
		return 0, false
	case link.Declined:
		t.framed = true
		return 0, true
	case link.Pending:
		t.loans++
		c.Borrowed(t)
	case link.Done:
	}
	switch t.put += n; {
	case !last:
	case t.flags&driver.RemoteData != 0:
		t.applied, t.wantAck, t.from, t.unsent = true, t.flags&driver.Delivery != 0, cursor{}, 0
	default:
		c.count(t.kind, t.size)
		t.finish(nil)
	}
	return n, false
}
