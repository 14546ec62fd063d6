package group

import "sync"

const (
	// maxLead is how many calls a rank can be ahead of another. That many rooted calls in a row take a barrier.
	maxLead = 256
	// logLen is how many calls are remembered, so that any rank's current one can be compared.
	logLen = 2 * maxLead
)

// callLog is a group's latest calls. Calls are numbered from 1.
type callLog struct {
	mu      sync.Mutex
	begun   uint64
	rooted  int // how many of the latest were
	entries []loggedCall
}

type loggedCall struct {
	call
	Digest uint32 `json:"digest"`
}

// add reports whether the ranks must catch up with each other before this call.
func (l *callLog) add(c call, digest uint32) (catchUp bool) {
	l.mu.Lock()
	if len(l.entries) < logLen {
		l.entries = append(l.entries, loggedCall{c, digest})
	} else {
		l.entries[l.begun%logLen] = loggedCall{c, digest}
	}
	l.begun++
	if l.rooted++; !c.Kind.rooted() {
		l.rooted = 0
	}
	catchUp = l.rooted > 0 && l.rooted%maxLead == 0
	l.mu.Unlock()
	return catchUp
}

func (l *callLog) count() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.begun
}

func (l *callLog) find(number uint64) (c loggedCall, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if number < 1 || number > l.begun || l.begun-number >= logLen {
		return c, false
	}
	return l.entries[(number-1)%logLen], true
}

// latest returns the number of the last call, and up to n calls that end with it.
func (l *callLog) latest(n int) (number uint64, calls []loggedCall) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := l.begun - min(l.begun, uint64(n)); i < l.begun; i++ {
		calls = append(calls, l.entries[i%logLen])
	}
	return l.begun, calls
}
