//go:build linux

package shm

import (
	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// An access that finds its region open counts as made before any Close of the region, which unmaps the memory.

func (c *conn) Put(to *driver.Piece, src []byte, _ bool) (r link.Result, wake bool) {
	if c.assisted.into != nil {
		c.block()
		return link.Full, false
	}
	v, dst := c.reach(to, len(src), driver.RemoteWrite)
	if len(dst) == 0 || !c.startWriting(v, to.Offset) {
		c.stopWriting()
		return link.Declined, false
	}
	shared.Released()
	if len(src) < minAssisted {
		copy(dst, src[:len(src)-1])
	} else {
		part := c.invite(v, to.Offset, src)
		if shared.Copy(dst[part:], src[part:len(src)-1]); part > 0 && !c.settleAssist(dst, src[:part]) {
			c.stopWriting()
			c.assisted = assisted{v, to.Offset, part}
			c.hold(src)
			return link.Pending, v.access&driver.Watched != 0 // the owner may fall asleep before it ends
		}
	}
	landed := c.finishWriting(dst, src)
	if c.stopWriting(); !landed {
		return link.Declined, false
	}
	if len(dst) <= ring.Align && v.access&driver.Watched != 0 { // its owner polls there, for one write after another
		c.t.loop.NextWrite = cacheline.HintOf(dst)
	}
	return link.Done, v.state.Load()&watched != 0
}

// startWriting says where a copy is about to go, and reports whether it may. A peer that closes the link stores its
// word and then looks at these, so either it learns of the copy or there is none.
func (c *conn) startWriting(v *view, offset uint64) bool {
	shared.Publish(&c.own.writingAt, offset)
	c.own.writing.Store(v.id.handle) // sequentially consistent, as is the load
	return c.peer.closed.Load() == 0
}

// finishWriting stores the last byte, and reports whether the peer still had the pages then.
func (c *conn) finishWriting(dst, src []byte) bool {
	shared.OrderStores()
	dst[len(src)-1] = src[len(src)-1]
	shared.Fence()
	return c.peer.closed.Load() == 0
}

func (c *conn) stopWriting() { shared.Publish(&c.own.writing, 0) }

func (c *conn) Get(from *driver.Piece, dst []byte, _ bool) link.Result {
	if c.assisted.into != nil {
		c.block()
		return link.Full
	}
	v, src := c.reach(from, len(dst), driver.RemoteRead)
	if src == nil || c.peer.closed.Load() != 0 {
		return link.Declined
	}
	shared.Copy(dst, src)
	shared.Acquired()
	if shared.Fence(); !v.open() { // its pages may have been discarded
		return link.Declined
	}
	return link.Done
}

func (c *conn) Maps(p *driver.Piece, needs driver.Access) bool {
	_, mem := c.reach(p, p.Len, needs)
	return mem != nil
}

// reach returns n bytes of a peer's region, or nil. It believes the owner, not the Remote.
func (c *conn) reach(p *driver.Piece, n int, need driver.Access) (*view, []byte) {
	v, id := c.latest, regionID{p.Remote.Handle, p.Remote.Key}
	if v == nil || v.id != id {
		v = c.lookUp(id)
		c.latest = v
	}
	if v == nil || v.access&need == 0 || p.Remote.Base != 0 || c.hungUp || !v.open() {
		return nil, nil
	}
	return v, within(v.bytes, p.Offset, uint64(n))
}

// within returns n bytes of mem, or nil if they do not lie in it.
func within(mem []byte, offset, n uint64) []byte {
	if size := uint64(len(mem)); offset > size || n > size-offset {
		return nil
	}
	return mem[offset:][:n]
}
