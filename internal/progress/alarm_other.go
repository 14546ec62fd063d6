//go:build !linux

package progress

import "time"

type alarm struct{ timer *time.Timer }

func (a *alarm) set(l *Loop, delay time.Duration) {
	if a.timer == nil {
		a.timer = time.AfterFunc(delay, l.flushLate)
	} else {
		a.timer.Reset(delay)
	}
}

func (a *alarm) close() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
