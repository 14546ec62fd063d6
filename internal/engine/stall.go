package engine

import (
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
)

// A sender that stops half way through a message must not keep a receive from the others. So its matches are
// undone, and to keep its order, those messages and its later ones are hidden until it is heard from.

const (
	stallTick = 25 * time.Millisecond
	// firstPatience doubles each time that it runs out, until a message has come whole. So a slow path gets through.
	firstPatience = 100 * time.Millisecond
)

type stall struct {
	hiding       bool
	stallWatched bool // it is in domain.stalls
	lastHeard    uint64
	silent       time.Duration
	patience     time.Duration // beyond the first
}

func (c *conn) watchForStall() {
	if !c.stallWatched && (c.ep.only == nil || c.ep.Shared != nil) {
		c.stallWatched, c.silent, c.lastHeard = true, 0, c.ReceivedBytes()
		c.ep.domain.stalls.Add(c)
	}
}

func (c *conn) checkStall() {
	if c.stallWatched = c.matched.Len() > 0; !c.stallWatched {
		return
	}
	if c.silent += stallTick; c.lastHeard != c.ReceivedBytes() {
		c.silent, c.lastHeard = 0, c.ReceivedBytes()
	}
	if c.silent > firstPatience+c.patience && c.holdsUpOthers() {
		c.patience = min(2*c.patience+firstPatience, c.ep.PeerTimeout)
		c.hide()
	}
	c.ep.domain.stalls.Add(c)
}

// movable reports whether m's taker would do for another message.
func (m *message) movable() bool {
	return m.conn != nil && m.taker.flags&(driver.Peek|driver.Claim) == 0 && !m.taker.silent
}

func (c *conn) holdsUpOthers() (wanted bool) {
	for m := range c.matched.All() {
		if m.request != 0 && c.Limits().Serial {
			return false // it could not be sent again
		}
		if x := m.transfer; x != nil && x.sink != nil && x.got == x.sink.Reached() {
			return false // it waits for a device at this end
		}
		pattern := &m.taker.Pattern
		if multi := m.taker.multi; multi != nil {
			pattern = &multi.buffer.Pattern
		}
		wanted = wanted || m.movable() && !m.hidden && m.side().unexpected.Has(pattern, c.peer.key)
	}
	return wanted
}

func (c *conn) hide() {
	c.ep.domain.logger.Info("a sender has stalled, and its messages wait for it", "peer", c.peer.Name())
	var undone []*message
	for m := range c.peer.messages.All() {
		if m.taker != nil && m.movable() {
			m.hidden, undone = true, append(undone, m)
		} else if len(undone) > 0 && m.place.Listed() {
			m.hidden = true
			m.unlist()
		}
	}
	c.hiding = true
	slices.SortFunc(undone, byTakersAge)
	for _, m := range undone {
		if m.transfer != nil {
			m.conn.recall(m.transfer)
		} else {
			m.undoIfAsked()
		}
	}
}

func (c *conn) unhide() {
	c.hiding = false
	for m := range c.peer.messages.All() {
		if m.hidden {
			if m.hidden = false; m.taker == nil {
				m.relist()
			}
		}
	}
}
