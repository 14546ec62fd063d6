package progress

import "time"

// With GOMAXPROCS=1, a caller that polls without pause would keep Go's own poller from running until it is
// preempted, so each step of a handshake, and each timer, would be 10 ms late. It takes a breath now and then.
const (
	busyBreath = 2 * time.Millisecond
	idleBreath = 100 * time.Microsecond
	// pollsPerBreathCheck spreads the cost of reading the clock.
	pollsPerBreathCheck = 256
)

type breather struct {
	oneThread  bool
	polls      int
	busy       bool // a poll has worked since the last check
	lastBusy   time.Duration
	lastBreath time.Duration
	turn       turn
}

// pace comes before every so many of callers' polls.
func (l *Loop) pace() {
	if l.polls = 0; !l.oneThread {
		return
	}
	l.flushDeferred() // lest it wait through the breath
	t, period := now(), idleBreath
	if l.busy {
		l.lastBusy = t
	}
	if t-l.lastBusy < idleBreath {
		period = busyBreath
	}
	l.busy = false
	l.breatheIfDue(t, period)
}

func (l *Loop) breatheIfDue(t, period time.Duration) {
	if !l.oneThread || l.closed || t-l.lastBreath < period || t-l.lastSleep < period {
		return
	}
	l.lastBreath = t
	if wait := l.turn.prepare(); wait != nil {
		l.mu.Unlock()
		wait()
		l.Lock()
	}
}
