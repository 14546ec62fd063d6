//go:build verbs && cgo && linux

package verbs

import (
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
	"github.com/go-ofi/gofabric/providers/verbs/internal/wire"
)

// transfer is a transmission that takes several work requests: the rest of a frame, a Put or a Get.
type transfer struct {
	active bool
	opcode rdma.Opcode
	rest   []byte
	region *memory    // that rest lies in; nil if it goes through staging buffers
	remote wire.Place // of the first byte of rest
	flags  wire.Flags // for a packet that is still to follow a write
}

// writeRoom is the room that one step of a write needs: the last byte may go by itself.
const writeRoom = 2

func (c *conn) Put(to *driver.Piece, src []byte, more bool) link.Result {
	t := transfer{active: true, opcode: rdma.Write, rest: src}
	if len(src) > link.SmallPayload {
		t.region = c.transport.regions.find(src)
	}
	if to.Remote.Access&driver.Watched != 0 {
		t.flags |= wire.Touch
	}
	if c.transport.iWARP {
		t.flags |= wire.Confirm
	}
	return c.access(to, t, more)
}

func (c *conn) Get(from *driver.Piece, dst []byte, more bool) link.Result {
	return c.access(from, transfer{active: true, opcode: rdma.Read, rest: dst, region: c.transport.regions.findSink(dst)}, more)
}

func (c *conn) access(piece *driver.Piece, t transfer, more bool) link.Result {
	if !c.takes() {
		return c.full()
	}
	if len(t.rest) == 0 || c.transport.sealer.Handle(&piece.Remote, c.peerSalt) != piece.Remote.Handle {
		return link.Declined
	}
	t.remote = wire.Place{Addr: piece.Remote.Addr + piece.Offset, Key: uint32(piece.Remote.Handle)}
	// The first step takes all of a small payload, which the link may not hold on to.
	if c.current = t; !c.step() {
		c.current = transfer{}
		return c.full()
	}
	t.region.hold()
	c.advance()
	c.gather(more && !c.current.active)
	return link.Pending
}

// advance goes on with the current transfer, which is Pending, and gives it its ticket once it is all issued.
func (c *conn) advance() {
	t := &c.current
	if !t.active || !c.issue() {
		return
	}
	done := ticket{write: c.writes.asked, region: t.region}
	if t.opcode != rdma.Send {
		done.request = c.issued
	}
	c.tickets.Push(done)
	*t = transfer{}
}

// issue makes the requests of the current transfer for as long as there is room, and reports whether
// that was all.
func (c *conn) issue() bool {
	t := &c.current
	for len(t.rest) > 0 {
		if c.gather(true); !c.step() {
			return false
		}
	}
	if t.flags != 0 {
		if !c.openPacket(wire.Control, t.flags) {
			return false
		}
		if c.open = nil; t.flags&wire.Confirm != 0 {
			c.writes.asked++
		}
	}
	return true
}

// step issues the next part of the current transfer, or reports that there is no room.
func (c *conn) step() bool {
	t := &c.current
	if t.opcode == rdma.Send {
		if !c.openPacket(wire.More, 0) {
			return false
		}
		n := copy(c.open, t.rest)
		c.fill(n)
		t.rest, c.open = t.rest[n:], nil
		return true
	}
	if c.room() < writeRoom {
		return false
	}
	w, r, ok := c.reach(t.opcode, t.rest, t.region, t.remote)
	if !ok {
		return false
	}
	part := t.rest[:w.Len]
	t.rest, t.remote.Addr = t.rest[w.Len:], t.remote.Addr+uint64(w.Len)
	if t.opcode == rdma.Read {
		r.into = part
		c.add(w, r)
		c.lastGet = c.issued
		return true
	}
	if r.buffer != nil {
		copy(r.buffer.bytes, part)
	}
	// A device may place the bytes of one write in any order, and a watcher relies on the last.
	if t.flags&wire.Touch != 0 && len(t.rest) == 0 && w.Len > 1 {
		w.Len--
		c.add(w, request{})
		w.Addr, w.RemoteAddr, w.Len = w.Addr+uint64(w.Len), w.RemoteAddr+uint64(w.Len), 1
	}
	c.add(w, r)
	return true
}

// reach prepares a read or write of as much of local as one request can move: in place if it lies in
// a region, and otherwise through a staging buffer, if there is one.
func (c *conn) reach(opcode rdma.Opcode, local []byte, region *memory, remote wire.Place) (w rdma.Work, r request, ok bool) {
	if region == nil {
		return c.reachStaged(opcode, len(local), remote)
	}
	return rdma.Work{
		Opcode: opcode, Addr: rdma.Address(local), Len: uint32(min(len(local), c.maxTransfer)), LocalKey: region.own.LocalKey,
		RemoteAddr: remote.Addr, RemoteKey: remote.Key,
	}, r, true
}

func (c *conn) reachStaged(opcode rdma.Opcode, n int, remote wire.Place) (w rdma.Work, r request, ok bool) {
	b := c.transport.staging.take(c)
	if b == nil {
		return w, r, false
	}
	return rdma.Work{
		Opcode: opcode, Addr: rdma.Address(b.bytes), Len: uint32(min(n, len(b.bytes))), LocalKey: b.key,
		RemoteAddr: remote.Addr, RemoteKey: remote.Key,
	}, request{buffer: b}, true
}
