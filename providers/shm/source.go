//go:build linux

package shm

import (
	"cmp"
	"slices"

	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// A peer reads a long payload from where it lies. If that is in a region from Alloc, it is given a mirror: a
// mapping of the region, which spares it the system call. Only a peer that has shown that it can read all of
// this process gets one, so it learns nothing new.

// peerBorrows reports whether the peer can read this process's memory.
func (c *conn) peerBorrows() bool { return c.gate != nil && c.peer.borrows.Load() != 0 }

// locate tells where payload is, for a peer that borrows.
func (c *conn) locate(payload []byte) source {
	s := source{addr: cma.Address(payload)}
	i, exact := c.t.placeOf(s.addr)
	if !exact {
		i--
	}
	if i < 0 {
		return s
	}
	r := c.t.byAddress[i]
	offset := s.addr - cma.Address(r.Bytes())
	if offset+uint64(len(payload)) > uint64(len(r.Bytes())) {
		return s
	}
	if !c.lent[r] {
		if c.notify(notice{kind: noticeMirror, region: mirrorID(r.id.handle), size: uint64(len(r.Bytes()))}, r.fd) != nil {
			return s
		}
		c.noteLent(r, true)
	}
	s.handle, s.offset = r.id.handle, offset
	return s
}

func (t *transport) placeOf(addr uint64) (int, bool) {
	return slices.BinarySearchFunc(t.byAddress, addr, func(r *region, addr uint64) int {
		return cmp.Compare(cma.Address(r.Bytes()), addr)
	})
}

// mirror returns the first n bytes of a peer's source, or nil if they are not mapped here.
func (c *conn) mirror(s source, n int) []byte {
	if s.handle == 0 {
		return nil
	}
	v := c.views[mirrorID(s.handle)]
	if v == nil {
		return nil
	}
	return within(v.bytes, s.offset, n)
}

// read fills first and then second from a peer's source. The link has c.memory.
func (c *conn) read(first, second []byte, s source) error {
	mirrored := c.mirror(s, len(first)+len(second))
	if mirrored == nil {
		return c.memory.Read(first, second, s.addr)
	}
	shared.Copy(first, mirrored[:len(first)])
	copy(second, mirrored[len(first):])
	return nil
}

func (s source) plus(n int) source {
	return source{addr: s.addr + uint64(n), handle: s.handle, offset: s.offset + uint64(n)}
}
