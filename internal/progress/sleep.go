package progress

import (
	"context"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Signal is the set of goroutines that sleep until one thing changes. It is guarded by the
// lock of their loop, and its zero value is ready for use.
type Signal struct{ first *sleeper }

// Notify wakes the sleepers, each of which looks at its condition again.
func (s *Signal) Notify() {
	if s.first != nil {
		s.wakeAll()
	}
}

// Awaited reports whether Notify would wake anyone.
func (s *Signal) Awaited() bool { return s.first != nil }

func (s *Signal) wakeAll() {
	for s.first != nil {
		s.first.rouse()
	}
}

// sleeper is in two lists while it sleeps: its signal's, and its loop's.
type sleeper struct {
	loop     *Loop
	signal   *Signal
	wake     chan struct{}
	onSignal neighbours
	onLoop   neighbours
}

type neighbours struct{ prev, next *sleeper }

type sleepers struct {
	first     *sleeper
	asleep    int
	woken     int // roused, but not running yet
	lastSleep time.Duration
	// spare is the loop's own, since a channel cannot leave the synctest bubble that made it.
	spare sync.Pool
}

// hot reports whether a sleeper is likely to be needed before the watchdog would notice.
func (s *sleepers) hot() bool { return s.asleep > 0 && now()-s.lastSleep < hotPeriod }

func (s *sleepers) wakeAll() {
	for s.first != nil {
		s.first.rouse()
	}
}

// Sleep is the second half of Wait: it sleeps whenever the source is idle.
func (l *Loop) Sleep(ctx context.Context, signal *Signal, ready func() bool) error {
	for !ready() {
		switch {
		case l.closed:
			return fault.Closed("domain")
		case ctx.Err() != nil:
			return ctx.Err()
		case l.spinning || l.armed && !l.deferred && !l.stirred:
			l.block(ctx, signal)
		case l.arm():
			l.active.Store(false)
		default:
			l.Poll()
		}
	}
	return nil
}

func (l *Loop) arm() bool {
	l.flushDeferred()
	l.armed = l.source.Arm()
	l.stirred = false
	return l.armed
}

func (l *Loop) block(ctx context.Context, signal *Signal) {
	s, _ := l.spare.Get().(*sleeper)
	if s == nil {
		s = &sleeper{loop: l, wake: make(chan struct{}, 1)}
	}
	s.enlist(signal)
	l.lastSleep = now()
	l.mu.Unlock()

	roused := true
	if done := ctx.Done(); done == nil {
		<-s.wake
	} else {
		select {
		case <-s.wake:
		case <-done:
			roused = false
		}
	}

	l.Lock()
	if !roused {
		if s.signal != nil {
			s.rouse()
		}
		<-s.wake
	}
	l.woken--
	l.spare.Put(s)
}

func (s *sleeper) enlist(signal *Signal) {
	l := s.loop
	s.signal = signal
	s.onSignal.next, s.onLoop.next = signal.first, l.first
	if signal.first != nil {
		signal.first.onSignal.prev = s
	}
	if l.first != nil {
		l.first.onLoop.prev = s
	}
	signal.first, l.first = s, s
	l.asleep++
}

func (s *sleeper) rouse() {
	l := s.loop
	s.unlink(&s.signal.first, func(s *sleeper) *neighbours { return &s.onSignal })
	s.unlink(&l.first, func(s *sleeper) *neighbours { return &s.onLoop })
	s.signal = nil
	l.asleep--
	l.woken++
	s.wake <- struct{}{}
}

func (s *sleeper) unlink(first **sleeper, in func(*sleeper) *neighbours) {
	own := in(s)
	if own.prev == nil {
		*first = own.next
	} else {
		in(own.prev).next = own.next
	}
	if own.next != nil {
		in(own.next).prev = own.prev
	}
	*own = neighbours{}
}
