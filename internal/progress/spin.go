package progress

import (
	"context"
	"time"
)

const (
	spinLimit = 100 * time.Microsecond
	// After a spin fails, up to this many waits go without one.
	maxSpinPenalty = 256
	// A yield that gave the core to some busy process cost milliseconds, so it is avoided for longer.
	maxYieldPenalty = 16384
	yieldsPerWait   = 2
	// pollsPerCheck spreads the cost of reading the clock and the context.
	pollsPerCheck = 64
)

var epoch = time.Now()

// Now reads the monotonic clock alone, which is cheaper than time.Now.
func Now() time.Duration { return time.Since(epoch) }

type spinner struct {
	spinning      bool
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
	if l.mode == Cooperative || l.spinning || l.woken > 0 || l.closed {
		return false
	}
	l.spinning, *spinning = true, true
	if l.spins.allows() {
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
	var deadline time.Duration
	for polls, worked := 1, true; ; polls++ {
		worked = l.poll() || worked
		if ready() {
			l.spins.penalty /= 2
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
		switch {
		case ctx.Err() != nil:
			return false
		case worked:
			deadline, worked = t+spinLimit, false
			l.markPolled()
		case t > deadline:
			l.spins.fail(1, maxSpinPenalty)
			return false
		}
		l.yieldToRuntime(t, busyYieldPeriod)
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
	switch took := Now() - start; {
	case took > 4*spinLimit:
		l.yields.fail(maxSpinPenalty, maxYieldPenalty)
	case !done:
		l.yields.fail(1, max(maxSpinPenalty, l.yields.penalty))
	default:
		l.yields.penalty = max(0, l.yields.penalty-8)
	}
	return done
}
