//go:build linux

package shm

import (
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// maxAsks keeps the answers within what a socket holds.
const maxAsks = 32

// spareViews is how many more of its peers' regions the process may map: at first, half of all that it may. Beyond
// that they are reached by frames, since a mapping that pushed another out would cost more than it saves.
var spareViews = sync.OnceValue(func() *atomic.Int64 {
	limit, spare := int64(65530), new(atomic.Int64)
	text, _ := os.ReadFile("/proc/sys/vm/max_map_count")
	_, _ = fmt.Sscan(string(text), &limit) // or else it is the kernel's default
	spare.Store(limit / 2)
	return spare
})

// viewer maps a peer's regions. The first access to one asks for its memfd and goes in frames. The answer
// precedes that access's completion, so every access after it is direct.
type viewer struct {
	latest *view
	views  map[uint64]*view // by handle
	asked  []regionID
	table  []byte // the peer's
}

// view is a peer's region. It has no access if it is mapped only for loans, and nothing but an id if it is unmappable.
type view struct {
	id     regionID
	access driver.Access
	bytes  []byte
	state  *atomic.Uint64
}

func (v *view) open() bool { return v.state.Load()&^watched == v.id.handle }

func (c *conn) lookUp(id regionID) *view {
	if v := c.views[id.handle]; v != nil && v.id == id {
		return v
	}
	if slices.Contains(c.asked, id) {
		if c.readNotices(); c.views[id.handle] != nil && c.views[id.handle].id == id {
			return c.views[id.handle]
		}
	} else if c.trusted && len(c.asked) < maxAsks && spareViews().Load() > 0 &&
		c.record(recordAsk, nil, appendWords(make([]byte, 0, regionIDLen), id.handle, id.key)) {
		c.asked = append(c.asked, id)
	}
	return nil
}

// mapped returns the bytes of a loan, or nil if they are not mapped here.
func (c *conn) mapped(l loan) []byte {
	if v := c.views[l.handle]; v != nil {
		return within(v.bytes, l.offset, l.length)
	}
	return nil
}

// learn takes the owner's word on a region.
func (c *conn) learn(n notice, fds descriptors) {
	c.asked = slices.DeleteFunc(c.asked, func(id regionID) bool { return id == n.region })
	v := c.views[n.region.handle]
	if v == nil && n.kind == noticeRegion && c.trusted && spareViews().Load() > 0 {
		spareViews().Add(-1)
		v = &view{id: n.region}
		c.views[v.id.handle] = v
		if err := c.mapView(v, n.size, fds); err != nil {
			c.t.logger.Info("cannot map a peer's region", "pid", c.pid, "reason", err)
		}
	}
	switch {
	case v == nil:
	case n.kind == noticeNoRegion:
		c.forgetIfClosed(v)
	case n.access != 0:
		if v.id = n.region; v.bytes != nil {
			v.access = n.access
		}
	}
}

func (c *conn) mapView(v *view, size uint64, fds descriptors) (err error) {
	if len(fds) != 2 {
		return errDescriptors
	}
	if c.table == nil {
		if c.table, err = shared.Map(fds[1], tableLen); err != nil {
			return err
		}
	}
	v.state = shared.Word(c.table, 8*slotOf(v.id.handle))
	v.bytes, err = shared.Map(fds[0], int(min(size, math.MaxInt)))
	return err
}

// catchUp stands in for the notices that the peer could not send.
func (c *conn) catchUp() {
	c.asked = nil
	for _, v := range c.views {
		c.forgetIfClosed(v)
	}
}

func (c *conn) forgetIfClosed(v *view) {
	if v != c.assisted.into && (v.state == nil || !v.open()) {
		c.forget(v)
	}
}

func (c *conn) forget(v *view) {
	shared.Unmap(v.bytes)
	delete(c.views, v.id.handle)
	spareViews().Add(1)
	c.latest = nil
}
