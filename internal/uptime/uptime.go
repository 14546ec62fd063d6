// Package uptime has timers that count only the time in which this process ran. After a freeze, as of a paused
// virtual machine, the clock says that every deadline has passed, though no peer has had a chance to answer.
package uptime

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A timer runs in steps, and a step that ends very late counts for no more than it was meant to take.
const steps = 10

// Timer counts a duration down. It is safe for concurrent use.
type Timer struct {
	mu         sync.Mutex
	left, step time.Duration // left is as of since
	since      time.Time
	timer      *time.Timer // nil once it has stopped or expired
	expired    func()
}

// Start returns a timer that calls expired, unless that is nil, in a goroutine of its own.
func Start(d time.Duration, expired func()) *Timer {
	t := &Timer{left: d, step: max(d/steps, time.Millisecond), since: time.Now(), expired: expired}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.timer = time.AfterFunc(min(t.step, d), t.tick)
	return t
}

func (t *Timer) tick() {
	t.mu.Lock()
	running := t.timer != nil
	if t.count(); running && t.left > 0 {
		t.timer.Reset(min(t.step, t.left))
		t.mu.Unlock()
		return
	}
	t.timer = nil
	if t.mu.Unlock(); running && t.expired != nil {
		t.expired()
	}
}

func (t *Timer) count() {
	if t.timer == nil {
		return
	}
	now := time.Now()
	passed := now.Sub(t.since)
	if passed > 2*t.step {
		passed = t.step
	}
	t.left, t.since = t.left-passed, now
}

// Left returns what remains, or what did when it stopped.
func (t *Timer) Left() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count()
	return t.left
}

// Stop reports whether it came before the timer expired. A nil timer is stopped.
func (t *Timer) Stop() bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count(); t.timer == nil {
		return false
	}
	t.timer.Stop()
	t.timer = nil
	return true
}

// timed is a context that tells a timeout from a cancellation.
type timed struct{ context.Context }

func (c timed) Err() error {
	if err := c.Context.Err(); err == nil || !errors.Is(context.Cause(c.Context), context.DeadlineExceeded) {
		return err
	}
	return context.DeadlineExceeded
}

// WithTimeout is like context.WithTimeout, but adds no Deadline.
func WithTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	t := Start(d, func() { cancel(context.DeadlineExceeded) })
	return timed{ctx}, func() {
		t.Stop()
		cancel(nil)
	}
}

// Limit has conn's calls fail with os.ErrDeadlineExceeded after d. Once lift has returned, conn has no deadline.
func Limit(conn interface{ SetDeadline(time.Time) error }, d time.Duration) (lift func()) {
	set := make(chan struct{})
	t := Start(d, func() {
		_ = conn.SetDeadline(time.Unix(1, 0)) // it fails only if conn is closed
		close(set)
	})
	return func() {
		if !t.Stop() {
			<-set
			_ = conn.SetDeadline(time.Time{})
		}
	}
}
