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
	switch {
	case t.applied || t.framed || t.extents != nil || t.kind != driver.OpWrite && t.kind != driver.OpRead:
		return false
	case t.put > 0:
		return true
	case !c.accessesDone():
		return false
	case len(t.pieces) == 1 && len(t.memory.rest) == 0:
		return isDirect(t.kind, &t.pieces[0])
	}
	mapper, ok := c.Link().(link.Mapper)
	for i := 0; ok && i < len(t.pieces); i++ {
		ok = isDirect(t.kind, &t.pieces[i]) && mapper.Maps(&t.pieces[i], neededBy(t.kind))
	}
	return ok
}

func neededBy(kind driver.OpKind) driver.Access {
	if kind == driver.OpRead {
		return driver.RemoteRead
	}
	return driver.RemoteWrite
}

// isDirect reports whether a write's or a read's Remote says that it can.
func isDirect(kind driver.OpKind, p *driver.Piece) bool {
	needs := driver.Direct | neededBy(kind)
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
		return kind == driver.OpWrite && piece.Remote.Access&driver.Device == 0 && c.tryWrite(to, buf, piece, flags, call, token)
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

// stepDirect is step for t's next bytes. If the link declines, all of t is to go in frames.
func (c *conn) stepDirect(t *transmit) (sent int, declined bool) {
	if c.ep.domain.loop.MovesBulk(); t.put == 0 {
		t.from = t.memory
	}
	for result := link.Done; result == link.Done && sent < longAccessStep && t.put < t.size; {
		var n int
		switch n, result = c.reachNext(t); result {
		case link.Full:
			return sent, false
		case link.Declined:
			t.framed, t.from = true, t.memory
			return 0, true
		case link.Pending:
			t.loans++
			c.Borrowed(t)
		case link.Done:
		}
		if t.from.skip(n); t.put+n == t.putAfter+t.pieces[t.putIn].Len {
			t.putIn, t.putAfter = t.putIn+1, t.put+n
		}
		t.put, sent = t.put+n, sent+n
	}
	switch {
	case t.put < t.size:
	case t.flags&driver.RemoteData != 0:
		t.applied, t.wantAck, t.from, t.unsent = true, t.flags&driver.Delivery != 0, cursor{}, 0
	default:
		c.count(t.kind, t.size)
		t.finish(nil)
	}
	return sent, false
}

// reachNext hands the link as much as lies together at both ends.
func (c *conn) reachNext(t *transmit) (int, link.Result) {
	piece, done := &t.pieces[t.putIn], t.put-t.putAfter
	whole := piece.Len
	n := min(whole-done, len(t.from.ahead()))
	if limit := c.Limits().MaxChunk; t.size > limit {
		n = min(n, limit, longAccessStep)
	}
	leavesRegion := done+n == whole && (t.putIn+1 == len(t.pieces) || t.pieces[t.putIn+1].Remote.Key != piece.Remote.Key)
	piece.Offset, piece.Len = piece.Offset+uint64(done), n
	result := c.reach(t.kind, piece, t.from.piece[:n], leavesRegion)
	piece.Offset, piece.Len = piece.Offset-uint64(done), whole
	return n, result
}
