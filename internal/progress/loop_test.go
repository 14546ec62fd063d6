package progress

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/fault"
)

// mailbox is a source as strict as any: each poll withdraws its request for a wake-up.
type mailbox struct {
	loop    *Loop
	armed   atomic.Bool
	arrived atomic.Int64
	polls   atomic.Int64
	flushed chan struct{}
	waking  sync.WaitGroup

	taken     int64
	coalesced bool
	changed   Signal
}

func newMailbox(t *testing.T, mode Mode) *mailbox {
	m := &mailbox{loop: New(), flushed: make(chan struct{}, 1)}
	m.loop.Drive(m, mode)
	t.Cleanup(func() {
		m.loop.Lock()
		m.loop.Close()
		m.loop.Unlock()
		m.waking.Wait()
	})
	return m
}

func (m *mailbox) put() {
	m.arrived.Add(1)
	if m.armed.Swap(false) {
		m.waking.Go(m.loop.Wake)
	}
}

func (m *mailbox) Poll() bool {
	m.polls.Add(1)
	m.armed.Store(false)
	m.Flush()
	before := m.taken
	if m.taken = m.arrived.Load(); m.taken > before {
		m.changed.Notify()
	}
	return m.taken > before
}

func (m *mailbox) Flush() {
	if m.coalesced {
		m.coalesced = false
		m.flushed <- struct{}{}
	}
}

func (m *mailbox) Arm() bool {
	m.armed.Store(true)
	return m.arrived.Load() == m.taken
}

func (m *mailbox) await(ctx context.Context, count int64) error {
	m.loop.Lock()
	defer m.loop.Unlock()
	return m.loop.Wait(ctx, &m.changed, func() bool { return m.taken >= count })
}

func inBothModes(t *testing.T, test func(*testing.T, context.Context, *mailbox)) {
	for name, mode := range map[string]Mode{"spinning": Spinning, "cooperative": Cooperative} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			test(t, ctx, newMailbox(t, mode))
		})
	}
}

// Each goroutine's turn depends on the one before, so one lost wake-up stops them all.
func TestNoWakeUpIsLost(t *testing.T) {
	inBothModes(t, func(t *testing.T, ctx context.Context, m *mailbox) {
		const goroutines, turns = 8, 4000
		var all sync.WaitGroup
		for first := range int64(goroutines) {
			all.Go(func() {
				for turn := first; turn < turns; turn += goroutines {
					if err := m.await(ctx, turn); err != nil {
						t.Errorf("turn %d: %v", turn, err)
						return
					}
					m.put()
				}
			})
		}
		all.Wait()
	})
}

func TestGatheredOutputLeavesWithoutACaller(t *testing.T) {
	inBothModes(t, func(t *testing.T, ctx context.Context, m *mailbox) {
		for round := range 6 {
			m.loop.Lock()
			m.coalesced = true
			m.loop.Defer()
			if round%3 == 1 { // a prompt caller turns the precise timer off for the next round
				m.loop.Poll()
			}
			m.loop.Unlock()
			select {
			case <-m.flushed:
			case <-ctx.Done():
				t.Fatalf("round %d was never flushed", round)
			}
		}
	})
}

func TestAnIdleWaitStopsPolling(t *testing.T) {
	inBothModes(t, func(t *testing.T, ctx context.Context, m *mailbox) {
		brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		if err := m.await(brief, 1); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the wait ended with %v", err)
		}
		before := m.polls.Load()
		time.Sleep(50 * watchdogPeriod)
		if polls := m.polls.Load() - before; polls > 2 {
			t.Errorf("an idle loop polled %d times", polls)
		}
	})
}

func TestCloseEndsWaits(t *testing.T) {
	inBothModes(t, func(t *testing.T, ctx context.Context, m *mailbox) {
		var all sync.WaitGroup
		for range 4 {
			all.Go(func() {
				if err := m.await(ctx, 1); !errors.Is(err, fault.ErrClosed) {
					t.Errorf("the wait ended with %v", err)
				}
			})
		}
		for asleep := 0; asleep < 4 && ctx.Err() == nil; time.Sleep(time.Millisecond) {
			m.loop.Lock()
			if asleep = m.loop.asleep.Len(); asleep == 4 {
				m.loop.Close()
			}
			m.loop.Unlock()
		}
		all.Wait()
	})
}

// Nobody would arm the source again, so every later wait would hang.
func TestAPanicInASpinLeavesNoSpinner(t *testing.T) {
	m := newMailbox(t, Spinning)
	m.loop.Lock()
	defer m.loop.Unlock()
	defer func() {
		if cause := recover(); cause == nil || m.loop.spinning {
			t.Errorf("after the panic %v, the loop has a spinner: %t", cause, m.loop.spinning)
		}
	}()
	_ = m.loop.Wait(t.Context(), &m.changed, func() bool {
		if m.loop.spinning {
			panic("in the spin")
		}
		return false
	})
}
