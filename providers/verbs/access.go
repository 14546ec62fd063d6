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
	region  *memory      // that rest lies in; nil if it goes through staging buffers
	remote  packet.Place // of the first byte of rest
}

func (c *conn) Put(to *driver.Piece, src []byte, more bool) (r link.Result, wake bool) {
	a := access{opcode: rdma.Write, rest: src, watched: to.Remote.Access&driver.Watched != 0}
	if len(src) > wire.SmallPayload {
		a.region = c.transport.regions.find(src)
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
	a.remote = packet.Place{Addr: piece.Remote.Addr + piece.Offset, Key: uint32(piece.Remote.Handle)}
	region := a.region
	// The first step takes all of a small payload, which the link may not hold on to.
	if !c.takes() || !c.step(&a) {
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
	var w rdma.Work
	var r request
	if a.region == nil {
		w, r, ok = c.stage(a.opcode, len(a.rest), a.remote)
	} else {
		w, ok = c.inPlace(a.opcode, a.rest, a.region, a.remote), c.hasRoom()
	}
	if !ok {
		return false
	}
	part := a.rest[:w.Len]
	a.rest, a.remote.Addr = a.rest[w.Len:], a.remote.Addr+uint64(w.Len)
	if a.opcode == rdma.Read {
		r.into, c.lastGet = part, c.issued+1
	} else if r.buffer != nil {
		copy(r.buffer.bytes, part)
	}
	// A device may place the bytes of one write in any order, and a watcher relies on the last.
	if a.watched && len(a.rest) == 0 && w.Len > 1 {
		w.Len--
		c.add(w, request{})
		w.Addr, w.RemoteAddr, w.Len = w.Addr+uint64(w.Len), w.RemoteAddr+uint64(w.Len), 1
	}
	if c.add(w, r); len(a.rest) == 0 {
		if a.opcode == rdma.Write {
			c.awaitArrival()
		}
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
func (c *conn) inPlace(opcode rdma.Opcode, local []byte, region *memory, remote packet.Place) rdma.Work {
	return rdma.Work{
		Opcode: opcode, Addr: rdma.Address(local), Len: uint32(min(len(local), c.maxTransfer)), LocalKey: region.own.LocalKey,
		RemoteAddr: remote.Addr, RemoteKey: remote.Key,
	}
}

// stage prepares a request for up to n bytes in a staging buffer, or reports that there is no room.
func (c *conn) stage(opcode rdma.Opcode, n int, remote packet.Place) (w rdma.Work, r request, ok bool) {
	if c.hasRoom() {
		r.buffer = c.transport.staging.take(c)
	}
	if r.buffer == nil {
		return w, r, false
	}
	return rdma.Work{
		Opcode: opcode, Addr: rdma.Address(r.buffer.bytes), Len: uint32(min(n, packet.Size)), LocalKey: r.buffer.key,
		RemoteAddr: remote.Addr, RemoteKey: remote.Key,
	}, r, true
}
