package progress

import (
	"context"
	"time"
)

const (
	// After a spin fails, up to this many waits go without one, or more while the peer seems to need this core.
	maxSpinPenalty   = 32
	maxSharedPenalty = 256
	slowYield        = 400 * time.Microsecond
	// A yield that gave the core to some busy process cost milliseconds, so it is avoided for longer.
	maxYieldPenalty = 16384
	yieldsPerWait   = 2
	// pollsPerCheck spreads the cost of reading the clock and the context.
	pollsPerCheck = 32
)

var epoch = time.Now()

// Now reads the monotonic clock alone, which is cheaper than time.Now.
func Now() time.Duration { return time.Since(epoch) }

type spinner struct {
	spinning      bool
	sharesCore    bool // the last yield has let the peer answer
	budget        budget
	spins, yields backoff
}

// backoff rests a tactic for longer each time that it fails.
type backoff struct{ penalty, resting int }

func (b *backoff) allows() bool {
	if b.resting == 0 {
		return true
	}
	b.resting--
	return false
}

func (b *backoff) fail(least, most int) {
	b.penalty = min(max(2*b.penalty+1, least), most)
	b.resting = b.penalty
}

// SetSpin fixes how long a waiter polls an idle source before it sleeps. Zero adapts, and less never spins.
func (l *Loop) SetSpin(d time.Duration) { l.budget.fixed = d }

// MovesBulk says that a long payload is being sent or received.
func (l *Loop) MovesBulk() { l.budget.bulk = true }

// Wait runs the I/O until ready is true, ctx ends or the loop closes. Whoever makes ready
// true must notify signal. The lock is held during every call of ready, but not in between.
func (l *Loop) Wait(ctx context.Context, signal *Signal, ready func() bool) error {
	spinning := false
	defer func() {
		if spinning {
			l.StopSpinning()
		}
	}()
	if l.Spin(ctx, ready, &spinning) {
		return nil
	}
	return l.Sleep(ctx, signal, ready)
}

// Spin is the first half of Wait: it polls for as long as that is likely to pay. If ready or ctx panics and
// leaves spinning true, the caller must call StopSpinning. A second deferred call here would cost a small write
// a twentieth of its time.
func (l *Loop) Spin(ctx context.Context, ready func() bool, spinning *bool) (done bool) {
	if ready() {
		l.Skip()
		return true
	}
	// A goroutine that was just woken may be queued behind this one.
	if l.mode == Cooperative || l.spinning || l.woken > 0 || l.closed || l.budget.fixed < 0 {
		return false
	}
	l.spinning, *spinning = true, true
	if l.spins.allows() || l.budget.fixed > 0 {
		done = l.spin(ctx, ready)
	} else {
		done = l.yields.allows() && l.yieldCore(ready)
	}
	*spinning = false
	l.StopSpinning()
	return done
}

// StopSpinning ends a Spin.
func (l *Loop) StopSpinning() {
	l.spinning = false
	if l.asleep.Len() > 0 {
		l.armStale = true
	}
}

func (l *Loop) spin(ctx context.Context, ready func() bool) bool {
	l.markPolled()
	var checked, earned, idle, idleSince time.Duration // all zero in a wait that is too short to time
	for polls, worked := 1, true; ; polls++ {
		worked = l.poll() || worked
		if ready() {
			if idle <= earned {
				l.spins.penalty /= 2
			}
			l.budget.spun(max(earned, fairWait)-idle, max(checked, l.budget.lastEnd))
			return true
		}
		if l.woken > 0 || l.closed {
			return false
		}
		if l.contenders.Load() > 0 {
			l.yield()
		}
		if polls%pollsPerCheck != 0 {
			continue
		}
		t := Now()
		if checked == 0 {
			earned = l.budget.earns(t)
		}
		if worked {
			idleSince, worked = t, false
		} else {
			idle += t - checked
		}
		l.markPolled()
		if checked = t; ctx.Err() != nil {
			return false
		}
		if t-idleSince > l.budget.limit(earned) {
			l.budget.spun(-idle, t)
			l.rest()
			return false
		}
		l.yieldToRuntime(t, busyYieldPeriod)
	}
}

func (l *Loop) rest() {
	if l.sharesCore {
		l.spins.fail(1, maxSharedPenalty)
	} else {
		l.spins.fail(1, maxSpinPenalty)
	}
}

// yieldCore is for when spins fail, perhaps because the peer needs this very core. Handing it over is then
// twice as fast as sleeping.
func (l *Loop) yieldCore(ready func() bool) bool {
	l.markPolled()
	start := Now()
	l.yieldToRuntime(start, busyYieldPeriod)
	if l.deferred {
		l.poll()
	}
	done := false
	for i := 0; i < yieldsPerWait && !done; i++ {
		yieldThread()
		l.poll()
		done = ready()
	}
	l.sharesCore = done
	switch took := Now() - start; {
	case took > slowYield:
		l.yields.fail(maxSharedPenalty, maxYieldPenalty)
	case !done:
		l.yields.fail(1, max(maxSharedPenalty, l.yields.penalty))
	default:
		l.yields.penalty = max(0, l.yields.penalty-8)
	}
	return done
}
