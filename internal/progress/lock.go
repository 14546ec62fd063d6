package progress

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// holderLooks is how often a contender looks at the lock before it sleeps.
	holderLooks = 2000
	// lookAgain bounds that sleep, since a holder may look for contenders before its release can be seen. By the
	// last of holderLooks it has been, on any real processor.
	lookAgain = time.Millisecond
)

// lock is a mutex whose release is a plain store where that is enough. An atomic instruction takes a tenth of a small
// message's time, and each message has three calls. Goroutines that contend pass through a sync.Mutex, and have its fairness.
type lock struct {
	held       atomic.Uint32 // 0, alone or withQueue
	contenders atomic.Int32  // goroutines blocked in contend
	queue      sync.Mutex
	freed      chan struct{}
	timer      *time.Timer // under queue
}

const (
	alone = 1 + iota
	withQueue
)

// take has its slow path as an argument, which the compiler counts as cheap enough to inline it.
func (l *lock) take(contend func(*lock)) {
	if l.contenders.Load() != 0 || !l.held.CompareAndSwap(0, alone) {
		contend(l)
	}
}

func (l *lock) contend() {
	l.contenders.Add(1)
	l.queue.Lock()
	for looks := 0; l.held.Load() != 0 || !l.held.CompareAndSwap(0, withQueue); looks++ {
		if looks >= holderLooks {
			l.awaitHolder()
		}
	}
	l.contenders.Add(-1)
}

func (l *lock) awaitHolder() {
	if l.timer == nil {
		l.timer = time.NewTimer(lookAgain)
	}
	l.timer.Reset(lookAgain)
	select {
	case <-l.freed:
	case <-l.timer.C:
	}
	l.timer.Stop()
}

func (l *lock) release() { l.give((*lock).handOn) }

func (l *lock) give(handOn func(*lock, uint32)) {
	how := l.held.Load()
	if storeZero(&l.held); how != alone || l.contenders.Load() != 0 {
		handOn(l, how)
	}
}

func (l *lock) handOn(how uint32) {
	if how != alone {
		l.queue.Unlock()
		return
	}
	select {
	case l.freed <- struct{}{}:
	default:
	}
}
