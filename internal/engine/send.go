package engine

import (
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/iovec"
	"github.com/go-ofi/gofabric/internal/wire"
)

// cheapCopy is the longest transmit that is copied for replay, rather than kept waiting for its acknowledgement.
const cheapCopy = 128 << 10

// step sends the next part of t, which is first in its lane. It returns about how many bytes that was, or 0 if
// t has to wait.
func (c *conn) step(t *transmit) int {
	if t.transfer != 0 {
		return c.sendNextChunk(t)
	}
	if c.direct && c.goesDirect(t) {
		if sent, declined := c.stepDirect(t); !declined {
			return sent
		}
	}
	t.paced = t.paced && !c.Limits().Serial
	isStaged := t.isStaged()
	if !c.mayStartAccess(t) || isStaged && c.lanes[staged].Len() == maxStaged && c.passable(t) {
		return 0
	}
	if t.kind == driver.OpRead && t.extents != nil && c.Limits().Serial {
		c.readThroughHost(t)
	}
	h, size := wire.Header{Kind: t.frame, Flags: c.frameFlags(t), Size: uint64(t.unsent), Tag: t.tag, Data: t.data}, t.unsent
	if t.frame == wire.Response || t.frame == wire.Payload {
		h.ID, h.Tag, h.Data = t.id, t.matches, 0
	}
	pieces := t.pieces
	for len(pieces) > wire.MaxPieces {
		pieces = c.sendList(pieces)
	}
	for i := range pieces {
		h.Pieces[i] = wirePiece(&pieces[i])
	}
	h.NPieces = uint8(len(pieces))
	switch {
	case t.frame == wire.RequestToSend:
		c.Send(&h, nil, true)
		c.begin(t)
		t.moveTo(&c.requesting)
		return wire.ShortLen
	case size > wire.SmallPayload || isStaged:
		c.Send(&h, nil, true)
		c.begin(t)
		if t.transfer = c.LastSent(); c.Limits().Serial {
			c.sole = t
		}
		if isStaged {
			c.beginStaged(t)
		}
		return wire.ShortLen + c.sendNextChunk(t)
	case len(t.from.ahead()) < size:
		t.ownPayload() // it is scattered
	}
	h.Len = size
	c.Send(&h, t.from.piece[:size], true)
	t.unsent = 0
	c.begin(t)
	c.handedOver(t)
	return wire.ShortLen + size
}

func wirePiece(p *driver.Piece) wire.Piece {
	return wire.Piece{Addr: p.Remote.Base + p.Offset, Len: uint64(p.Len), Key: p.Remote.Key}
}

// sendList sends a frame of pieces, and returns the rest.
func (c *conn) sendList(pieces []driver.Piece) []driver.Piece {
	list, n := c.ep.domain.scratchBytes()[:0], min(len(pieces), wire.ListLen)
	for i := range n {
		list = wirePiece(&pieces[i]).Append(list)
	}
	c.Send(&wire.Header{Kind: wire.List, Len: len(list), Size: uint64(len(list))}, list, true)
	return pieces[n:]
}

func (c *conn) frameFlags(t *transmit) wire.Flags {
	when := func(set bool, flag wire.Flags) wire.Flags {
		if set {
			return flag
		}
		return 0
	}
	return when(t.kind == driver.OpSendTagged, wire.Tagged) | when(t.kind >= driver.OpFetchAtomic, wire.Fetch) |
		when(t.flags&driver.RemoteData != 0, wire.HasData) | when(t.flags&driver.Background != 0, wire.Background) |
		when(t.frame == wire.Write && t.paced || c.pacesResponse(t), wire.Paced) |
		when(t.applied, wire.Applied) | when(t.frame != wire.RequestToSend && c.asksAck(t), wire.WantAck)
}

// asksAck reports whether t is to be acknowledged at once. So is an access that could have been direct, so that
// the next can be.
func (c *conn) asksAck(t *transmit) bool {
	return t.wantAck || c.term(t) == session.IfAckedSoon ||
		c.direct && t.kind == driver.OpWrite && !t.applied && t.pieces[0].Remote.Access&driver.Direct != 0
}

// term says how long t's chunks may be kept for replay.
func (c *conn) term(t *transmit) session.Term {
	switch {
	case t.wantAck || t.kind == 0 || !c.Limits().Resumable:
		return session.UntilAcked
	case t.size > cheapCopy:
		return session.IfAckedSoon
	}
	return session.UntilWritten
}

// begin follows the first frame of t, or of its payload.
func (c *conn) begin(t *transmit) {
	switch t.frame { //nolint:exhaustive // nothing else needs credit
	case wire.Response, wire.Payload:
		return
	case wire.Message:
		c.credit.Spend(t.size)
	case wire.RequestToSend:
		c.credit.Spend(0)
	case wire.Write:
		if t.flags&driver.RemoteData != 0 {
			c.credit.SpendNotice()
		}
	}
	t.id = c.LastSent()
	if t.kind >= driver.OpWrite && !t.applied && !t.responds() {
		c.lastAccess = t.id
	}
	if t.responds() || t.frame == wire.RequestToSend || t.frame == wire.Write && t.unsent > 0 { // the peer will name it
		if c.byID == nil {
			c.byID = make(map[uint64]*transmit)
		}
		c.byID[t.id] = t
	}
}

func (c *conn) sendNextChunk(t *transmit) int {
	d, most := c.ep.domain, min(t.sendable(), c.ChunkLen())
	if most == 0 {
		return 0
	}
	chunk := t.from.ahead()
	size := min(len(chunk), most)
	if size < most && c.vectored {
		d.parts = t.from.parts(d.parts, most)
		size = iovec.Len(d.parts)
	}
	lent := size > wire.SmallPayload
	if lent {
		t.from.skip(size)
	} else { // short pieces travel together
		chunk = d.scratchBytes()[:min(t.sendable(), wire.SmallPayload)]
		size = t.from.read(chunk)
	}
	h := wire.Header{Kind: wire.Chunk, ID: t.transfer, Tag: uint64(t.offset), Size: uint64(size)}
	t.offset += size
	if t.unsent -= size; t.unsent == 0 && c.asksAck(t) {
		h.Flags = wire.WantAck
	}
	switch {
	case lent && t.stream != nil:
		t.loans++
		c.Lend(&h, chunk, nil, stagedLoan{t, t.stream.Lend(size)}, c.term(t))
	case lent:
		t.loans++
		c.Lend(&h, chunk, d.parts, t, c.term(t))
	default:
		if c.Append(&h, chunk); t.stream != nil {
			t.stream.Lend(size).Return()
		}
	}
	d.parts = iovec.Reset(d.parts)
	if t.kind == driver.OpWrite {
		c.lastAccess = c.LastSent()
	}
	if t.unsent == 0 && (!t.paced || t.frame == wire.Response) { // others wait to hear from the device
		c.handedOver(t)
	}
	if lent {
		c.Write()
	}
	return size
}

// handedOver moves on a transmit whose last frame is in the stream.
func (c *conn) handedOver(t *transmit) {
	if t.number, t.transfer = c.LastSent(), 0; c.sole == t {
		c.sole = nil
	}
	c.count(t.kind, t.size)
	switch {
	case t.frame == wire.Response:
		t.finish(nil)
	case t.responds():
		t.moveTo(&c.reading)
	case t.wantAck:
		t.moveTo(&c.awaiting)
	default:
		if t.reported = t.err == nil; t.reported {
			c.Reported()
		}
		if t.flags&driver.NoCompletion != 0 {
			c.lastInject = t.number
		}
		c.depart(t)
	}
}

// depart ends t's stages. A blocking call first waits until its bytes would survive its process.
func (c *conn) depart(t *transmit) {
	if t.position = c.Position(); t.call == nil {
		t.finish(nil)
		return
	}
	t.moveTo(&c.departing)
	if c.Write(); c.HasLeft(t.position) {
		t.finish(nil)
	}
}

func (c *conn) count(kind driver.OpKind, size int) {
	stats := &c.ep.stats
	switch {
	case kind.Sends():
		stats.MessagesSent++
		stats.BytesSent += uint64(size)
	case kind == driver.OpWrite:
		stats.Writes++
		stats.BytesWritten += uint64(size)
	case kind == driver.OpRead:
		stats.Reads++
		stats.BytesRead += uint64(size)
	case kind >= driver.OpAtomic:
		stats.Atomics++
	}
}
