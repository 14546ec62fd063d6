package progress

import (
	"context"
	"time"
)

const (
	spinLimit = 100 * time.Microsecond
	// maxPenalty is the most waits that go without spinning after spins have failed.
	maxPenalty = 256
	// parkPeriod is how long the only thread may spin before timers and other sockets get a turn.
	parkPeriod = 2 * time.Millisecond
	// pollsPerCheck spreads the cost of reading the clock and the context.
	pollsPerCheck = 16
)

var epoch = time.Now()

// now reads the monotonic clock alone, which is cheaper than time.Now.
func now() time.Duration { return time.Since(epoch) }

type spinner struct {
	spinning  bool
	oneThread bool
	penalty   int // waits skipped after the last failed spin
	skipped   int // waits still to skip
}

// Wait runs the I/O until ready is true, ctx ends or the loop closes. Whoever makes ready
// true must notify signal. The lock is held during every call of ready, but not in between.
func (l *Loop) Wait(ctx context.Context, signal *Signal, ready func() bool) error {
	if l.Spin(ctx, ready) {
		return nil
	}
	return l.Sleep(ctx, signal, ready)
}

// Spin is the first half of Wait: it polls for as long as that is likely to pay.
func (l *Loop) Spin(ctx context.Context, ready func() bool) bool {
	if ready() {
		l.Skip()
		return true
	}
	// A goroutine that was just woken may be queued behind this one.
	if l.mode == Cooperative || l.spinning || l.woken > 0 || l.closed {
		return false
	}
	if l.skipped > 0 {
		l.skipped--
		return false
	}
	l.spinning = true
	defer l.stopSpinning()
	l.attend()
	return l.spin(ctx, ready)
}

func (l *Loop) stopSpinning() {
	l.spinning = false
	if l.asleep > 0 {
		l.stirred = true
	}
}

func (l *Loop) spin(ctx context.Context, ready func() bool) bool {
	var deadline time.Duration
	for polls, worked := 0, true; ; polls++ {
		worked = l.poll() || worked
		if ready() {
			l.penalty /= 2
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
		switch t := now(); {
		case ctx.Err() != nil, l.oneThread && t-l.lastSleep > parkPeriod:
			return false
		case worked:
			deadline, worked = t+spinLimit, false
			l.attend()
		case t > deadline:
			// The peer is slow, or needs this very core.
			l.penalty = min(2*l.penalty+1, maxPenalty)
			l.skipped = l.penalty
			return false
		}
	}
}
