//go:build linux

// Package epoll watches a domain's descriptors away from Go's network poller.
//
// A descriptor in Go's poller wakes a thread for each event, even while a caller is spinning on it.
// So Go watches only a gate: a second epoll, which holds the private one for a single event each time
// that it is armed.
package epoll

import (
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/rawsys"
)

// Handler is told, from Poll, of the events on a descriptor. They are level-triggered.
type Handler interface {
	Ready(events uint32)
}

// Set is a private epoll. Its methods need the domain's lock, except Close.
type Set struct {
	fd       int
	handlers map[int32]Handler
	events   [64]unix.EpollEvent
	batch    []unix.EpollEvent // the part of events that Poll has yet to hand out

	gateFD int
	gate   *os.File
	armed  atomic.Bool
	ended  chan struct{}
}

// New returns an empty set. A goroutine of its own calls wake once after each Arm, when a
// descriptor is ready.
func New(wake func()) (*Set, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create: %w", err)
	}
	gateFD, err := openGate(fd)
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	s := &Set{
		fd: fd, handlers: make(map[int32]Handler), ended: make(chan struct{}),
		gateFD: gateFD, gate: os.NewFile(uintptr(gateFD), "epoll gate"),
	}
	go s.keepGate(wake)
	return s, nil
}

func openGate(inner int) (int, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return 0, fmt.Errorf("epoll_create: %w", err)
	}
	// os.NewFile hands a descriptor to Go's poller only if it is non-blocking.
	if err = unix.SetNonblock(fd, true); err == nil {
		err = unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, inner, &unix.EpollEvent{Events: unix.EPOLLONESHOT})
	}
	if err != nil {
		_ = unix.Close(fd)
		return 0, fmt.Errorf("setting up epoll: %w", err)
	}
	return fd, nil
}

func (s *Set) keepGate(wake func()) {
	defer close(s.ended)
	raw, err := s.gate.SyscallConn()
	if err != nil {
		return // closed already
	}
	var event [1]unix.EpollEvent
	// The function never reports success, so Read parks between events and ends only on Close.
	_ = raw.Read(func(fd uintptr) bool {
		// Taking the event disarms the gate. If a caller was quicker and left none, it is still armed.
		if rawsys.EpollPoll(int(fd), event[:]) > 0 {
			s.armed.Store(false)
			wake()
		}
		return false
	})
}

// Add watches fd for events, and always for errors and hang-ups.
func (s *Set) Add(fd int, events uint32, h Handler) error {
	if err := rawsys.EpollCtl(s.fd, unix.EPOLL_CTL_ADD, fd, events); err != nil {
		return fmt.Errorf("epoll_ctl (see fs.epoll.max_user_watches): %w", err)
	}
	s.handlers[int32(fd)] = h
	return nil
}

// Modify changes the events of a descriptor that was added.
func (s *Set) Modify(fd int, events uint32) {
	_ = rawsys.EpollCtl(s.fd, unix.EPOLL_CTL_MOD, fd, events) // it fails only for one that was not
}

// Remove stops watching fd, before it is closed. A handler may call it.
func (s *Set) Remove(fd int) {
	_ = rawsys.EpollCtl(s.fd, unix.EPOLL_CTL_DEL, fd, 0)
	delete(s.handlers, int32(fd))
	for i := range s.batch {
		if s.batch[i].Fd == int32(fd) {
			s.batch[i].Fd = -1
		}
	}
}

// Poll calls the handlers of descriptors that are ready, and returns how many were.
func (s *Set) Poll() int {
	n := rawsys.EpollPoll(s.fd, s.events[:])
	for s.batch = s.events[:n]; len(s.batch) > 0; {
		event := s.batch[0]
		s.batch = s.batch[1:]
		if h := s.handlers[event.Fd]; h != nil {
			h.Ready(event.Events)
		}
	}
	return n
}

// Arm asks for a call of wake, which comes at once if a descriptor is ready now.
func (s *Set) Arm() {
	if !s.armed.Load() {
		s.armed.Store(true)
		_ = rawsys.EpollCtl(s.gateFD, unix.EPOLL_CTL_MOD, s.fd, unix.EPOLLIN|unix.EPOLLONESHOT)
	}
}

// Close runs without the lock, once the loop has closed. It waits for a running call of wake.
func (s *Set) Close() error {
	err := s.gate.Close()
	<-s.ended
	_ = unix.Close(s.fd)
	return err
}
