// Package progress decides who runs a domain's I/O, and when they sleep.
//
// A caller that polls or waits runs the I/O itself. A waiter spins for a while, then arms
// the source and sleeps. An armed source calls Wake from a goroutine of its own, which then
// serves in the callers' place. A watchdog arms the source when callers have stopped polling.
package progress

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/internal/cacheline"
)

const (
	watchdogPeriod = time.Millisecond
	// flushDelay bounds the wait of coalesced sends in a program that does not poll.
	flushDelay = 100 * time.Microsecond
	// hotPeriod is how long after a waiter fell asleep it is expected to be needed at once.
	hotPeriod = 10 * time.Millisecond
	// skipsPerPoll is how often a caller may find its result ready before it runs I/O anyway.
	skipsPerPoll = 64
)

// Source is the I/O of a domain. Its methods run under the loop's lock and never block.
type Source interface {
	// Poll writes what is coalesced and handles what has arrived.
	Poll() (worked bool)
	// Flush writes what is coalesced.
	Flush()
	// Arm asks for one call of [Loop.Wake] when there is next something to poll, then looks
	// again: false means that there is something now. It may be called while still armed.
	Arm() (idle bool)
}

// Mode says whether spinning can help.
type Mode uint8

const (
	// Spinning is for a source that finds its input by itself when polled.
	Spinning Mode = iota
	// Cooperative is for a source fed by goroutines, which spinning would only starve. They
	// may call Wake at any time. It uses Go's timers alone, and so runs under testing/synctest.
	Cooperative
)

// Loop is a domain's lock, and the schedule of its I/O. Methods need the lock unless they
// say otherwise.
type Loop struct {
	lock
	active atomic.Bool // a caller has polled since the watchdog last looked

	// NextWrite is where the source expects the next transmit to go, in memory that a peer polls. A caller uses
	// it as it starts one. Any sooner, and the peer would have taken the lines back.
	NextWrite cacheline.Hint

	source Source
	mode   Mode
	closed bool
	wake   func() // Wake, bound once: `go l.Wake()` would allocate each time

	armed    bool
	armStale bool // Unlock must look at the arming again
	watching bool
	watchdog *time.Timer
	skips    int

	deferred bool // sends are coalesced
	prompt   bool // the last coalesced sends were flushed by a caller, not by a timer
	alarm    alarm

	spinner
	runtimeYielder
	sleepers
}

// New returns a loop without a source, which is a lock that can be waited on.
func New() *Loop {
	return &Loop{lock: lock{freed: make(chan struct{}, 1)}, source: still{}, mode: Cooperative}
}

// Drive gives the loop its source. It is called once, without the lock, before the loop is shared.
func (l *Loop) Drive(source Source, mode Mode) {
	l.Lock()
	defer l.Unlock()
	l.source, l.mode, l.wake = source, mode, l.Wake
	l.oneThread = runtime.GOMAXPROCS(0) == 1 && mode == Spinning
	l.watch()
}

type still struct{}

func (still) Poll() bool { return false }
func (still) Flush()     {}
func (still) Arm() bool  { return true }

// Lock takes the lock. A spinning waiter gives it up at once.
func (l *Loop) Lock() { l.take((*lock).contend) }

// Unlock releases the lock.
func (l *Loop) Unlock() {
	if l.armStale {
		l.armAgain()
	}
	l.release()
}

// Rearm says that the source has changed in a way that an earlier Arm does not cover: it has
// a new link, or now waits for room. It is armed again, if need be, before the lock is released.
func (l *Loop) Rearm() { l.armStale = true }

func (l *Loop) armAgain() {
	if !l.closed && !l.spinning && (l.armed || l.hot()) {
		if l.armed = l.source.Arm(); !l.armed {
			go l.wake()
		}
	}
	l.armStale = false
}

// Closed reports whether Close was called.
func (l *Loop) Closed() bool { return l.closed }

// Close stops all calls to the source and ends every wait.
func (l *Loop) Close() {
	if l.closed {
		return
	}
	l.closed = true
	l.source = still{}
	if l.watchdog != nil {
		l.watchdog.Stop()
	}
	l.alarm.close()
	l.turn.close()
	l.wakeAll()
}

// Poll runs the I/O once for a caller. It may let go of the lock meanwhile.
func (l *Loop) Poll() (worked bool) {
	if l.polls++; l.polls >= pollsPerYieldCheck {
		l.pace()
	}
	if l.unmarked() {
		l.takeOver()
	}
	worked = l.poll()
	l.busy = l.busy || worked
	if l.contenders.Load() > 0 || l.mode == Cooperative && !worked {
		l.yield()
	}
	return worked
}

// Skip stands in for Poll when the caller's result is ready. It saves most system calls, and
// never lets go of the lock.
func (l *Loop) Skip() {
	if l.skips++; l.skips >= skipsPerPoll {
		l.markPolled()
		l.poll()
	} else {
		l.flushDeferred()
	}
}

func (l *Loop) flushDeferred() {
	if l.deferred {
		l.deferred, l.prompt = false, true
		l.source.Flush()
	}
}

func (l *Loop) poll() bool {
	l.armed, l.skips = false, 0
	if l.deferred {
		l.deferred, l.prompt = false, true
	}
	return l.source.Poll()
}

// markPolled records that a caller is doing the polling.
func (l *Loop) markPolled() {
	if l.unmarked() {
		l.takeOver()
	}
}

func (l *Loop) unmarked() bool { return !l.active.Load() || !l.watching || l.asleep.Len() > 0 }

func (l *Loop) takeOver() {
	l.active.Store(true)
	if !l.watching {
		l.watch()
	}
	if l.asleep.Len() > 0 {
		l.armStale = true
	}
}

// yield lets other goroutines take the lock.
func (l *Loop) yield() {
	l.release()
	runtime.Gosched()
	l.Lock()
}

// Defer says that output is coalesced, to be written by the next poll or else by a timer.
func (l *Loop) Defer() {
	if !l.deferred {
		l.startDeferral()
	}
}

func (l *Loop) startDeferral() {
	l.deferred = true
	// The precise timer costs a system call and a wake-up, which a prompt caller is spared.
	if !l.prompt && l.mode == Spinning && !l.closed {
		l.alarm.set(l, flushDelay)
	}
	if !l.watching {
		l.watch()
	}
}

// flushLate writes what no caller came back for.
func (l *Loop) flushLate() {
	l.Lock()
	defer l.Unlock()
	if l.deferred {
		l.deferred, l.prompt = false, false
		l.source.Flush()
	}
}

// Wake serves the source in the callers' place. It is called without the lock.
func (l *Loop) Wake() {
	l.Lock()
	defer l.Unlock()
	l.armed = false
	l.serve()
}

// serve polls until the source is armed, or a caller can be expected to take over.
func (l *Loop) serve() {
	for !l.closed && !l.spinning {
		l.armed, l.deferred = false, false // a waiter may have armed it during a yield
		worked := l.source.Poll()
		if l.callerExpected() {
			break
		}
		if !worked && l.source.Arm() {
			l.armed, l.armStale = true, false
			return
		}
		if l.contenders.Load() > 0 || l.woken > 0 || l.oneThread && !worked {
			l.yield()
		}
	}
	if !l.watching {
		l.watch()
	}
}

func (l *Loop) callerExpected() bool {
	if l.mode == Cooperative {
		return false // arming costs nothing there
	}
	if l.asleep.Len() > 0 {
		return l.active.Load() && !l.hot()
	}
	return l.woken > 0 || l.active.Load()
}

func (l *Loop) watch() {
	if _, none := l.source.(still); none {
		return
	}
	l.watching = true
	if l.watchdog == nil {
		l.watchdog = time.AfterFunc(time.Hour, l.check) // check reads the field that this sets
	}
	l.watchdog.Reset(watchdogPeriod)
}

// check takes over once a whole period has passed without a caller's poll.
func (l *Loop) check() {
	if l.active.Swap(false) { // without the lock, so as not to disturb that caller
		l.watchdog.Reset(watchdogPeriod)
		return
	}
	l.Lock()
	defer l.Unlock()
	l.watching = false
	if l.deferred {
		l.prompt = false
	}
	if !l.armed || l.deferred {
		l.serve()
	}
}
