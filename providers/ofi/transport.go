//go:build ofi && linux && cgo

package ofi

import (
	"slices"
	"time"

	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// What C gives no wake-up for is polled by a timer, whose period grows with the time that nothing happens.
const (
	shortestTick = 50 * time.Microsecond
	busyTick     = time.Millisecond // the longest while transfers may be under way
	longestTick  = 10 * time.Millisecond
	// patience is how many periods fit in that time, so the delay is a small part of it.
	patience = 8

	// pollsPerEvent spares a spinning caller most reads of the event queue.
	pollsPerEvent = 64
	// pollsPerTick is for PSM3, which looks at its sockets, and answers accesses, only once in many reads.
	pollsPerTick = 128
)

// Poll implements progress.Source. Reading a completion queue is what makes C progress.
func (d *domain) Poll() (worked bool) {
	for polls := 1 + d.extraPolls; polls > 0 && !worked; polls-- {
		// An endpoint may leave the list, and a reset one joins it again at the end.
		for i := len(d.endpoints) - 1; i >= 0; i-- {
			worked = d.endpoints[i].poll() || worked
		}
	}
	d.extraPolls = 0
	if d.untilEvents--; d.events != nil && d.untilEvents <= 0 {
		d.untilEvents = pollsPerEvent
		worked = d.readEvents() || worked
	}
	d.written.Notify()
	d.active = d.active || worked
	return worked
}

// Flush implements progress.Source. Nothing is coalesced.
func (*domain) Flush() {}

// Arm implements progress.Source.
func (d *domain) Arm() (idle bool) {
	if d.untilEvents = 0; d.deaf {
		d.extraPolls = pollsPerTick
	}
	d.fds = d.fds[:0]
	if d.restless && d.napIsDue() {
		d.waiter.arm(nil, d.tick(false))
		return true
	}
	// A card's wait object may miss what its provider has to do in software, as fi_cxi(7) warns.
	card := !d.software && !d.rdmaCM
	blind, busy := d.watchers > 0 || card, false
	watch := func(w *libfabric.Waitable) bool {
		if !w.TryWait() {
			return false
		}
		if w.FD >= 0 {
			d.fds = append(d.fds, w.FD)
		}
		blind = blind || w.FD < 0
		return true
	}
	if d.events != nil && !watch(&d.events.Waitable) {
		return false
	}
	for _, e := range d.endpoints {
		if !watch(&e.c.Waitable) {
			return false
		}
		blind = blind || len(e.blocked) > 0 || e.backlog.Len() > 0 && e.recvsInC == 0
		if served := e.c.Served(); served != e.stats.AccessesServed {
			e.stats.AccessesServed, d.active = served, true
		}
		// Serving a peer gives no completion, and may take a poll for each few packets.
		busy = busy || e.transmitsInC > 0 || card && e.c.FD < 0 && slices.ContainsFunc(d.regions, (*region).isOpenToPeers)
	}
	var tick time.Duration
	if blind {
		tick = d.tick(busy)
	}
	d.waiter.arm(d.fds, tick)
	return true
}

// napIsDue reports whether the wait object has long been ready to no effect. Serving a stream of remote accesses
// looks the same, and is slowed.
func (d *domain) napIsDue() bool {
	const fruitless, betweenNaps = 256, 16
	if d.active || d.waiter.slept.Swap(false) {
		d.armings = 0
		d.noteActivity(time.Now())
	}
	d.armings++
	return d.armings > fruitless && d.armings%betweenNaps == 0
}

func (d *domain) noteActivity(now time.Time) {
	d.active, d.lastActive = false, now
}

func (d *domain) tick(busy bool) time.Duration {
	now := time.Now()
	if d.active {
		d.noteActivity(now)
	}
	tick := min(max(now.Sub(d.lastActive)/patience, shortestTick), longestTick)
	if busy {
		return min(tick, busyTick)
	}
	return tick
}

// rearm says that the timer may be needed, and soon.
func (d *domain) rearm() {
	d.active = true
	d.loop.Rearm()
}
