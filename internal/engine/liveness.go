package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/link"
)

// Silence is measured in ticks of a tenth of PeerTimeout, not by the clock, so that a process which was itself
// stopped does not blame its peers.
const (
	ticksPerTimeout = 10
	ticksToPing     = 3
	ticksToFail     = 8

	// ackDelay is how long an idle end leaves an operation unacknowledged, in case a reply can carry the news.
	ackDelay = time.Millisecond
	// retryDelay is how often a connection that waits for the RxCQ to be read looks at it.
	retryDelay = 5 * time.Millisecond
)

// clock holds a domain's timers. Each runs only while a connection needs it, so an idle domain has none.
type clock struct {
	watched  map[*conn]struct{}
	ticker   *time.Timer
	interval time.Duration // zero while the ticker is stopped
	setAt    time.Time
	carried  time.Duration // the part of a longer interval that had passed when a shorter one replaced it

	owing    []*conn
	ackTimer *time.Timer
	ackSet   bool

	retrying   map[*conn]struct{}
	retryTimer *time.Timer
}

// life is what a connection knows of its peer's health.
type life struct {
	watched bool
	heard   bool
	silence time.Duration
	pinged  bool
}

func (k *clock) stop() {
	for _, t := range []*time.Timer{k.ticker, k.ackTimer, k.retryTimer} {
		if t != nil {
			t.Stop()
		}
	}
}

// after sets one of the domain's timers, which calls work under the lock.
func (d *domain) after(timer **time.Timer, delay time.Duration, work func(*domain)) {
	if *timer == nil {
		*timer = time.AfterFunc(delay, func() { d.locked(func() { work(d) }) })
	} else {
		(*timer).Reset(delay)
	}
}

// watch starts to time the peer's silence, until nothing depends on it.
func (c *conn) watch() {
	if !c.life.watched {
		c.startWatching()
	}
}

func (c *conn) startWatching() {
	c.life = life{watched: true, heard: true}
	if c.foreign { // it may be silent in good health, so it is left to TCP's keepalive
		return
	}
	k := &c.domain.clock
	if k.watched == nil {
		k.watched = make(map[*conn]struct{})
	}
	k.watched[c] = struct{}{}
	if interval := c.tickInterval(); k.interval == 0 || interval < k.interval {
		k.carried += min(time.Since(k.setAt), k.interval)
		c.domain.setTicker(interval)
	}
}

func (d *domain) setTicker(interval time.Duration) {
	k := &d.clock
	k.interval, k.setAt = interval, time.Now()
	d.after(&k.ticker, interval, (*domain).tick)
}

func (c *conn) tickInterval() time.Duration {
	return max(c.ep.PeerTimeout/ticksPerTimeout, time.Millisecond)
}

func (d *domain) tick() {
	k := &d.clock
	passed := k.interval + k.carried
	k.interval, k.carried = 0, 0
	for c := range k.watched {
		if !c.isNeeded() {
			c.life.watched = false
			delete(k.watched, c)
			continue
		}
		c.listen(passed)
		if interval := c.tickInterval(); k.interval == 0 || interval < k.interval {
			k.interval = interval
		}
	}
	if k.interval != 0 {
		d.setTicker(k.interval)
	}
}

// isNeeded reports whether anything waits for the peer.
func (c *conn) isNeeded() bool {
	e, p, out := c.ep, c.peer, &c.out
	if !c.opened || c.gotClosing || e.closing || c.life.pinged || c.in.kind != 0 ||
		out.acked < out.sent || !out.idle() || out.replies.Len()+out.lent.Len() > 0 || c.holdsReceive() {
		return true
	}
	return p.conn == c && (p.pending+p.directed > 0 || e.only != nil && e.Shared == nil && e.inbox.waiting > 0)
}

func (c *conn) listen(passed time.Duration) {
	life := &c.life
	if life.silence += passed; life.heard {
		life.heard, life.silence, life.pinged = false, 0, false
	}
	k := c.peer.connecting
	switch interval := c.tickInterval(); {
	case life.silence >= ticksToFail*interval, !c.opened && k != nil && time.Now().After(k.deadline):
		c.fail(fmt.Errorf("it has not answered within %v (PeerTimeout); it may be stopped or cut off", c.ep.PeerTimeout))
	case life.silence >= ticksToPing*interval && !life.pinged:
		c.probe()
	}
}

// probe asks for a sign of life.
func (c *conn) probe() {
	if c.opened && !c.foreign {
		c.watch()
		if c.life.heard { // before the ping, so it is no answer
			c.life.heard, c.life.silence = false, -c.tickInterval()
		}
		c.life.pinged = true
		c.control(control{kind: link.Ping})
	}
}

// owe notes that c has an operation to acknowledge, though nobody waits for that.
func (c *conn) owe() {
	c.in.owing = true
	c.domain.clock.owing = append(c.domain.clock.owing, c)
}

// acknowledgeSoon settles those debts when the domain falls idle, so that a peer which then loses this end
// knows what had arrived.
func (d *domain) acknowledgeSoon() {
	if k := &d.clock; len(k.owing) > 0 && !k.ackSet {
		k.ackSet = true
		d.after(&k.ackTimer, ackDelay, (*domain).acknowledgeAll)
	}
}

func (d *domain) acknowledgeAll() {
	k := &d.clock
	for _, c := range k.owing {
		if c.in.owing = false; c.in.told < c.in.received {
			c.in.ackDue = true
			c.markDirty()
		}
	}
	clear(k.owing)
	k.owing, k.ackSet = k.owing[:0], false
}

// retryLater looks again at a connection that waits for the RxCQ, whose readers do not know of it.
func (c *conn) retryLater() {
	k := &c.domain.clock
	if len(k.retrying) == 0 {
		k.retrying = make(map[*conn]struct{})
		c.domain.after(&k.retryTimer, retryDelay, (*domain).retryAll)
	}
	k.retrying[c] = struct{}{}
}

func (d *domain) retryAll() {
	for c := range d.clock.retrying {
		c.eased()
	}
	d.clock.retrying = nil
}

// forget drops a connection that has ended.
func (k *clock) forget(c *conn) {
	delete(k.watched, c)
	delete(k.retrying, c)
	if c.in.owing {
		k.owing = slices.DeleteFunc(k.owing, func(other *conn) bool { return other == c })
	}
}
