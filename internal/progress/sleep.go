package progress

import (
	"context"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/list"
)

// Signal is the goroutines that sleep until one thing changes. It is guarded by the lock of their loop, and its
// zero value is ready for use.
type Signal struct{ sleepers list.List[sleeper] }

// Notify wakes the sleepers, each of which looks at its condition again.
func (s *Signal) Notify() {
	for s.Awaited() {
		s.wakeFirst()
	}
}

// NotifyOne wakes the one that has slept longest, for a change that only one can use.
func (s *Signal) NotifyOne() {
	if s.Awaited() {
		s.wakeFirst()
	}
}

// Awaited reports whether Notify would wake anyone.
func (s *Signal) Awaited() bool { return s.sleepers.Len() > 0 }

func (s *Signal) wakeFirst() { s.sleepers.First().wake() }

// sleeper is in two lists while it sleeps: its signal's, and its loop's.
type sleeper struct {
	loop             *Loop
	signal           *Signal
	woken            chan struct{}
	onSignal, onLoop list.Node[sleeper]
}

type sleepers struct {
	asleep    list.List[sleeper]
	woken     int // but not running yet
	lastSleep time.Duration
	// spare is the loop's own, since a channel cannot leave the synctest bubble that made it.
	spare sync.Pool
}

// hot reports whether a sleeper is likely to be needed before the watchdog would notice.
func (s *sleepers) hot() bool { return s.asleep.Len() > 0 && Now()-s.lastSleep < hotPeriod }

func (s *sleepers) wakeAll() {
	for s.asleep.Len() > 0 {
		s.asleep.First().wake()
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
		case l.spinning || l.armed && !l.deferred && !l.armStale:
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
	l.armStale = false
	return l.armed
}

func (l *Loop) block(ctx context.Context, signal *Signal) {
	s, _ := l.spare.Get().(*sleeper)
	if s == nil {
		s = &sleeper{loop: l, woken: make(chan struct{}, 1)}
	}
	s.signal = signal
	signal.sleepers.Push(&s.onSignal, s)
	l.asleep.Push(&s.onLoop, s)
	l.lastSleep = Now()
	l.release()

	woken := true
	if done := ctx.Done(); done == nil {
		<-s.woken
	} else {
		select {
		case <-s.woken:
		case <-done:
			woken = false
		}
	}

	l.Lock()
	if !woken {
		if s.signal != nil {
			s.wake()
		}
		<-s.woken
	}
	l.woken--
	if t := Now(); l.mode == Spinning {
		l.budget.slept(t-max(l.lastSleep, l.budget.lastEnd), t)
	}
	l.spare.Put(s)
}

func (s *sleeper) wake() {
	s.signal.sleepers.Remove(&s.onSignal)
	s.loop.asleep.Remove(&s.onLoop)
	s.signal = nil
	s.loop.woken++
	s.woken <- struct{}{}
}
