//go:build ofi && linux && cgo

package ofi

import (
	"encoding/binary"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// bell is an eventfd, which ends a wait from another goroutine.
type bell int

func newBell() (bell, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return bell(fd), os.NewSyscallError("eventfd", err)
}

func (b bell) ring() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(int(b), one[:]) // it fails only if the bell has rung for ages
}

func (b bell) close() { _ = unix.Close(int(b)) }

func readable(fd int) unix.PollFd { return unix.PollFd{Fd: int32(fd), Events: unix.POLLIN} }

// wait returns when one of fds is ready, the first of which is the bell, or the timeout passes, if there is
// one. It holds a thread: C's wait objects are nested epolls already, and inside Go's poller they would exceed
// the kernel's limits on that.
func (b bell) wait(fds []unix.PollFd, timeout time.Duration) {
	var limit *unix.Timespec
	if timeout > 0 {
		spec := unix.NsecToTimespec(int64(timeout))
		limit = &spec
	}
	if n, _ := unix.Ppoll(fds, limit, nil); n > 0 && fds[0].Revents != 0 { // an interruption is an early return
		var count [8]byte
		_, _ = unix.Read(int(b), count[:])
	}
}

// waiter sleeps in a domain's place. Its methods need the domain's lock, except close.
type waiter struct {
	bell    bell
	start   chan time.Duration
	ended   chan struct{}
	waiting atomic.Bool
	slept   atomic.Bool // a wait without a timeout has lasted a while

	// These describe the current wait. Only arm changes them, between waits.
	watched  []int
	fds      []unix.PollFd
	deadline time.Time
}

func newWaiter(wake func()) (*waiter, error) {
	b, err := newBell()
	if err != nil {
		return nil, err
	}
	w := &waiter{bell: b, start: make(chan time.Duration, 1), ended: make(chan struct{})}
	go func() {
		defer close(w.ended)
		for timeout := range w.start {
			began := time.Now()
			if b.wait(w.fds, timeout); timeout == 0 && time.Since(began) > shortestTick {
				w.slept.Store(true)
			}
			w.waiting.Store(false)
			wake()
		}
	}()
	return w, nil
}

// arm asks for a call of wake when one of fds is readable, or after the timeout, if there is one.
func (w *waiter) arm(fds []int, timeout time.Duration) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	if w.waiting.Load() {
		sooner := timeout > 0 && (w.deadline.IsZero() || deadline.Before(w.deadline))
		if sooner || !slices.Equal(fds, w.watched) {
			w.interrupt()
		}
		return
	}
	w.watched, w.deadline = append(w.watched[:0], fds...), deadline
	w.fds = append(w.fds[:0], readable(int(w.bell)))
	for _, fd := range fds {
		w.fds = append(w.fds, readable(fd))
	}
	w.waiting.Store(true)
	w.start <- timeout
}

// interrupt brings the call of wake forward.
func (w *waiter) interrupt() {
	if w.waiting.Load() {
		w.bell.ring()
	}
}

func (w *waiter) close() {
	close(w.start)
	w.interrupt()
	<-w.ended
	w.bell.close()
}
