package progress

import "time"

// With GOMAXPROCS=1, a caller that polls without pause would keep Go's own poller from running until it is
// preempted, so each step of a handshake, and each timer, would be 10 ms late. It yields to the runtime now and then.
const (
	busyYieldPeriod = 2 * time.Millisecond
	idleYieldPeriod = 100 * time.Microsecond
	// pollsPerYieldCheck spreads the cost of reading the clock.
	pollsPerYieldCheck = 256
)

type runtimeYielder struct {
	oneThread bool
	polls     int
	busy      bool // a poll has worked since the last check
	lastBusy  time.Duration
	lastYield time.Duration
	turn      turn
}

// pace comes before every so many of callers' polls.
func (l *Loop) pace() {
	if l.polls = 0; !l.oneThread {
		return
	}
	l.flushDeferred() // lest it wait through the yield
	t, period := Now(), idleYieldPeriod
	if l.busy {
		l.lastBusy = t
	}
	if t-l.lastBusy < idleYieldPeriod {
		period = busyYieldPeriod
	}
	l.busy = false
	l.yieldToRuntime(t, period)
}

func (l *Loop) yieldToRuntime(t, period time.Duration) {
	if !l.oneThread || l.closed || t-l.lastYield < period || t-l.lastSleep < period {
		return
	}
	l.lastYield = t
	if wait := l.turn.prepare(); wait != nil {
		l.release()
		wait()
		l.Lock()
	}
}
