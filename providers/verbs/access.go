//go:build verbs && cgo && linux

package verbs

import (
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// access is a Put or a Get, which may take several work requests.
type access struct {
	opcode  rdma.Opcode
	watched bool
	rest    []byte
	region  *memory // that rest lies in; nil if it goes through staging buffers
	remote  place   // of the first byte of rest
}

// place is registered memory as a device finds it.
type place struct {
	addr uint64
	key  uint32
}

func (c *conn) Put(to *driver.Piece, src []byte, more bool) (r link.Result, wake bool) {
	a := access{opcode: rdma.Write, rest: src, watched: to.Remote.Access&driver.Watched != 0}
	switch {
	case len(src) > wire.SmallPayload:
		a.region = c.transport.regions.find(src)
	case a.watched: // one packet does what would take two writes and a packet
		return link.Declined, false
	}
	return c.begin(to, a, more), a.watched
}

func (c *conn) Get(from *driver.Piece, dst []byte, more bool) link.Result {
	return c.begin(from, access{opcode: rdma.Read, rest: dst, region: c.transport.regions.findSink(dst)}, more)
}

func (c *conn) begin(piece *driver.Piece, a access, more bool) link.Result {
	if c.heard && (len(a.rest) == 0 || c.transport.sealer.Handle(&piece.Remote, c.peerSalt) != piece.Remote.Handle) {
		return link.Declined
	}
	a.remote = place{piece.Remote.Addr + piece.Offset, uint32(piece.Remote.Handle)}
	region := a.region
	// A packet waits for a buffer as long as the peer is stopped, so the caller's memory is never queued behind one.
	// The first step takes all of a small payload, which the link may not hold on to.
	keeps := a.opcode == rdma.Read || len(a.rest) > wire.SmallPayload
	if !c.takes() || keeps && c.lastPacket > c.retired || !c.step(&a) {
		c.refused = true
		c.post()
		return link.Full
	}
	region.hold()
	c.current = a
	if c.advance(); !more || len(c.current.rest) > 0 {
		c.post()
	}
	return link.Pending
}

// advance goes on with the current access for as long as there is room.
func (c *conn) advance() {
	for room := true; room && len(c.current.rest) > 0; {
		room = c.step(&c.current)
	}
}

// step issues the next part of a, and turns a into a ticket after the last, or reports that there is no room.
func (c *conn) step(a *access) (ok bool) {
	n := len(a.rest)
	switch {
	case a.opcode == rdma.Write && c.transport.iWARP && c.lastGet > c.retired: // cxgb4 fences only sends
		return false
	case a.watched && n > 1: // a watcher relies on the last byte, and a device may place bytes and writes in any order
		n--
	case a.watched && c.issued > c.retired:
		return false
	}
	var w rdma.Work
	var r request
	if a.region == nil {
		w, r, ok = c.stage(a.opcode, n, a.remote)
	} else {
		w, ok = c.inPlace(a.opcode, a.rest[:n], a.region, a.remote), c.hasRoom()
	}
	if !ok {
		return false
	}
	part := a.rest[:w.Len]
	a.rest, a.remote.addr = a.rest[w.Len:], a.remote.addr+uint64(w.Len)
	if a.opcode == rdma.Read {
		r.into, c.lastGet = part, c.issued+1
	} else if r.buffer != nil {
		copy(r.buffer.bytes, part)
	}
	if c.add(w, r); a.opcode == rdma.Write && int(w.Len) == n {
		c.awaitArrival()
	}
	if len(a.rest) == 0 {
		c.tickets.Push(ticket{request: c.issued, region: a.region})
		*a = access{}
	}
	c.postIfDue()
	return true
}

// awaitArrival makes sure that the last request completes only once it has reached the peer. On iWARP that takes a
// read after it. One of no bytes needs no valid key, though some devices refuse 0.
func (c *conn) awaitArrival() {
	if c.transport.iWARP {
		b := c.transport.staging.slabs[0].buffers[0]
		c.add(rdma.Work{Opcode: rdma.Read, Addr: rdma.Address(b.bytes), LocalKey: b.key, RemoteKey: 1}, request{})
	}
}

// inPlace prepares a request for as much of local, which lies in region, as one can move.
func (c *conn) inPlace(opcode rdma.Opcode, local []byte, region *memory, remote place) rdma.Work {
	return rdma.Work{
		Opcode: opcode, Addr: region.own.Locate(local), Len: uint32(min(len(local), c.maxTransfer)), LocalKey: region.own.LocalKey,
		RemoteAddr: remote.addr, RemoteKey: remote.key,
	}
}

// stage prepares a request for up to n bytes in a staging buffer, or reports that there is no room.
func (c *conn) stage(opcode rdma.Opcode, n int, remote place) (w rdma.Work, r request, ok bool) {
	if c.hasRoom() {
		r.buffer = c.transport.staging.take(c)
	}
	if r.buffer == nil {
		return w, r, false
	}
	w = rdma.Work{
		Opcode: opcode, Addr: rdma.Address(r.buffer.bytes), Len: uint32(min(n, packet.Size)), LocalKey: r.buffer.key,
		RemoteAddr: remote.addr, RemoteKey: remote.key,
	}
	if n <= min(c.qp.MaxInline, packet.Size) && opcode != rdma.Read {
		w.Flags = rdma.Inline
	}
	return w, r, true
}
