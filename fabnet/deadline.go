package fabnet

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// deadline turns one direction's deadline into a context, whose cause says why it ended. One context serves
// every call until a deadline passes, so that neither a call nor moving the deadline allocates.
type deadline struct {
	current atomic.Pointer[context.Context]

	mu     sync.Mutex
	cancel context.CancelCauseFunc
	at     time.Time
	timer  *time.Timer
	ended  bool
}

func (d *deadline) context() context.Context { return *d.current.Load() }

func (d *deadline) renew() {
	ctx, cancel := context.WithCancelCause(context.Background())
	d.cancel = cancel
	d.current.Store(&ctx)
}

func (d *deadline) set(at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.ended {
		d.at = at
		d.apply()
	}
}

// check is the timer's, which may fire for a deadline that has been moved since.
func (d *deadline) check() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.ended {
		d.apply()
	}
}

func (d *deadline) apply() {
	if d.at.IsZero() {
		d.stopTimer()
	} else if left := time.Until(d.at); left <= 0 {
		d.stopTimer()
		d.cancel(os.ErrDeadlineExceeded)
		return
	} else if d.timer == nil {
		d.timer = time.AfterFunc(left, d.check)
	} else {
		d.timer.Reset(left)
	}
	if d.context().Err() != nil {
		d.renew()
	}
}

func (d *deadline) stopTimer() {
	if d.timer != nil {
		d.timer.Stop()
	}
}

// end fails the calls under way, and all later ones, with cause.
func (d *deadline) end(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended = true
	d.stopTimer()
	d.cancel(cause)
	d.renew()
	d.cancel(cause)
}
