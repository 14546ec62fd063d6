//go:build linux

package shm

import (
	"math"

	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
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
	lent   map[*region]bool // this side's regions that the peer maps, and whether as a mirror
}

// view is what is known of a peer's region.
type view struct {
	id     regionID
	asked  bool
	access driver.Access
	mem    []byte
	bytes  []byte
	words  regionWords
}

// Put has a short way for a few bytes, to the region that was reached last.
func (c *conn) Put(to *driver.Piece, src []byte, _ bool) link.Result {
	v := c.latest
	if v == nil || !c.grants(v, to, driver.RemoteWrite) || len(src) > ring.Align || c.assisted.into != nil || v.words.revoked.Load() != 0 {
		return c.putInFull(to, src)
	}
	dst := within(v.bytes, to.Offset, len(src))
	if len(dst) == 0 {
		return link.Declined
	}
	shared.Released()
	copy(dst, src[:len(src)-1])
	putLast(dst, src)
	return c.finishPut(v, dst)
}

func (c *conn) putInFull(to *driver.Piece, src []byte) link.Result {
	if c.assisted.into != nil {
		return c.full()
	}
	v, dst := c.reach(to, len(src), driver.RemoteWrite)
	if len(dst) == 0 {
		return link.Declined
	}
	shared.Released()
	part := 0
	if len(src) >= minAssisted {
		part = c.invite(v, to.Offset, src)
	}
	if part == 0 {
		shared.Copy(dst, src[:len(src)-1])
	} else if c.putAssisted(v, dst, src, part) {
		return link.Pending
	}
	putLast(dst, src)
	return c.finishPut(v, dst)
}

func (c *conn) finishPut(v *view, dst []byte) link.Result {
	if v.words.revoked.Load() != 0 {
		return link.Declined
	}
	if v.words.watched.Load() != 0 {
		c.touch()
	}
	if len(dst) <= ring.Align && v.access&driver.Watched != 0 { // its owner polls there, for one write after another
		c.t.loop.NextWrite = cacheline.HintOf(dst)
	}
	return link.Done
}

// grants reports whether v is the piece's region, and its owner allows the access.
func (c *conn) grants(v *view, p *driver.Piece, need driver.Access) bool {
	return v.id == regionID{p.Remote.Handle, p.Remote.Key} && v.access&need != 0 && p.Remote.Base == 0 && !c.hungUp && c.peer.closed.Load() == 0
}

// putLast completes a write, after which the region's words can be believed.
func putLast(dst, src []byte) {
	shared.OrderStores()
	dst[len(src)-1] = src[len(src)-1]
	shared.Fence()
}

func (c *conn) Get(from *driver.Piece, dst []byte, _ bool) link.Result {
	if c.assisted.into != nil {
		return c.full()
	}
	v, src := c.reach(from, len(dst), driver.RemoteRead)
	if src == nil {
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

// reach returns n bytes of a peer's region, or nil. It believes the owner, not the Remote.
func (c *conn) reach(p *driver.Piece, n int, need driver.Access) (*view, []byte) {
	v, id := c.latest, regionID{p.Remote.Handle, p.Remote.Key}
	if v == nil || v.id != id {
		if v = c.lookUp(id); v == nil {
			return nil, nil
		}
		c.latest = v
	}
	if !c.grants(v, p, need) {
		return nil, nil
	}
	if v.words.revoked.Load() != 0 {
		c.forget(v)
		return nil, nil
	}
	return v, within(v.bytes, p.Offset, n)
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
	c.addView(id).asked = true
	c.asks++
}

func (c *conn) addView(id regionID) *view {
	for _, v := range c.views {
		if len(c.views) < maxViews {
			break
		} else if !v.asked && v != c.assisted.into {
			c.forget(v)
		}
	}
	if c.views == nil {
		c.views = make(map[regionID]*view)
	}
	c.views[id] = &view{id: id}
	return c.views[id]
}

// learnRegion takes the owner's word on a region. One that cannot be mapped goes on being reached by frames.
func (c *conn) learnRegion(n notice, fds descriptors) {
	if v := c.views[n.region]; v != nil && v.asked {
		v.asked = false
		c.asks--
		if n.kind == noticeRegion {
			v.access = n.access
			c.mapView(v, n, fds)
		}
		return
	}
	for _, id := range []regionID{n.region, mirrorID(n.region.handle)} {
		if v := c.views[id]; v != nil && !v.asked && n.kind == noticeNoRegion {
			c.forget(v)
		}
	}
}

func (c *conn) learnMirror(n notice, fds descriptors) {
	if id := mirrorID(n.region.handle); c.memory != nil && c.views[id] == nil {
		c.mapView(c.addView(id), n, fds)
	}
}

func (c *conn) mapView(v *view, n notice, fds descriptors) {
	if len(fds) != 1 || n.size > math.MaxInt-regionStart {
		return
	}
	mem, err := shared.Map(fds[0], regionStart+int(n.size))
	if err != nil {
		c.t.logger.Info("cannot map a peer's region", "pid", c.pid, "reason", err)
		return
	}
	v.mem, v.bytes, v.words = mem, mem[regionStart:], regionWordsOf(mem)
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
