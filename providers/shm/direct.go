//go:build linux

package shm

import (
	"math"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

const (
	// maxViews bounds the mappings that one peer's regions take.
	maxViews = 4096
	// maxAsks keeps the answers within what a socket holds.
	maxAsks = 32
)

// mapper is a link's part in direct access. The first access to a region asks for its memfd and goes in
// frames. The answer precedes that access's completion, so every access after it is direct.
type mapper struct {
	latest *view
	views  map[regionID]*view
	asks   int
	lent   map[*region]struct{} // this side's regions that the peer maps
}

// view is what is known of a peer's region.
type view struct {
	id     regionID
	asked  bool
	access driver.Access // none unless it is mapped
	mem    []byte
	bytes  []byte
	words  regionWords
}

func (c *conn) Put(to *driver.Piece, src []byte, _ bool) link.Result {
	v, dst := c.reach(to, len(src), driver.RemoteWrite)
	if v == nil {
		return link.Declined
	}
	shared.Released()
	if last := len(src) - 1; last >= 0 {
		shared.Copy(dst, src[:last])
		shared.OrderStores()
		dst[last] = src[last]
	}
	if shared.Fence(); v.words.revoked.Load() != 0 {
		return link.Declined
	}
	if v.words.watched.Load() != 0 {
		c.touch()
	}
	return link.Done
}

func (c *conn) Get(from *driver.Piece, dst []byte, _ bool) link.Result {
	v, src := c.reach(from, len(dst), driver.RemoteRead)
	if v == nil {
		return link.Declined
	}
	shared.Copy(dst, src)
	shared.Acquired()
	if shared.Fence(); v.words.revoked.Load() != 0 {
		return link.Declined
	}
	return link.Done
}

// touch wakes those who sleep on a region, now or once there is room.
func (c *conn) touch() {
	c.owes = c.Send(&link.Header{Kind: link.Touch}, nil, false) == link.Full
}

// reach returns n bytes of a peer's region, or a nil view. It believes the owner, not the Remote.
func (c *conn) reach(p *driver.Piece, n int, need driver.Access) (*view, []byte) {
	v, id := c.latest, regionID{p.Remote.Handle, p.Remote.Key}
	if v == nil || v.id != id {
		if v = c.lookUp(id); v == nil {
			return nil, nil
		}
		c.latest = v
	}
	size := uint64(len(v.bytes))
	if v.access&need == 0 || p.Remote.Base != 0 || p.Offset > size || uint64(n) > size-p.Offset ||
		c.hungUp || c.peer.closed.Load() != 0 {
		return nil, nil
	}
	if v.words.revoked.Load() != 0 {
		c.forget(v)
		return nil, nil
	}
	return v, v.bytes[p.Offset:][:n]
}

// lookUp returns a view that is mapped, or nil.
func (c *conn) lookUp(id regionID) *view {
	v := c.views[id]
	if v == nil {
		c.ask(id)
		return nil
	}
	if v.asked {
		c.readNotices()
	}
	if v.mem == nil {
		return nil
	}
	return v
}

func (c *conn) ask(id regionID) {
	if !c.trusted || c.asks >= maxAsks || c.rest != nil {
		return
	}
	c.Flush()
	body := c.tx.Reserve(regionIDLen)
	if body == nil {
		return
	}
	id.put(body)
	c.commit(recordAsk, regionIDLen)
	for _, v := range c.views {
		if len(c.views) < maxViews {
			break
		} else if !v.asked {
			c.forget(v)
		}
	}
	if c.views == nil {
		c.views = make(map[regionID]*view)
	}
	c.views[id] = &view{id: id, asked: true}
	c.asks++
}

// learnRegion takes the owner's word on a region. One that cannot be mapped goes on being reached by frames.
func (c *conn) learnRegion(n notice, fds descriptors) {
	v := c.views[n.region]
	if v == nil || !v.asked {
		if v != nil && n.kind == noticeNoRegion {
			c.forget(v)
		}
		return
	}
	v.asked = false
	c.asks--
	if n.kind != noticeRegion || len(fds) != 1 || n.size > math.MaxInt-regionStart {
		return
	}
	mem, err := shared.Map(fds[0], regionStart+int(n.size))
	if err != nil {
		c.t.logger.Info("shm: a peer's region is reached through the ring", "pid", c.pid, "reason", err)
		return
	}
	v.access, v.mem, v.bytes, v.words = n.access, mem, mem[regionStart:], regionWordsOf(mem)
}

func (c *conn) forget(v *view) {
	shared.Unmap(v.mem)
	delete(c.views, v.id)
	*v, c.latest = view{}, nil
}

func (c *conn) forgetRegions() {
	for _, v := range c.views {
		c.forget(v)
	}
	for r := range c.lent {
		delete(r.mappers, c)
	}
}
