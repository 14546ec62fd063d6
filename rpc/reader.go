package rpc

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

// Starting a goroutine on another core costs more than a whole call on shm. So the reader itself runs the methods
// that have been quick of late. If one blocks after all, a watchdog starts another reader.
const (
	quickRun       = 10 * time.Microsecond
	quickStreak    = 16 // quick runs in a row, after which a method counts as quick
	slowRun        = 200 * time.Microsecond
	slowPenalty    = 1024 // more of them, after a slow run
	watchdogPeriod = time.Millisecond
)

type method struct {
	name    string
	handler Handler
	streak  atomic.Int32
}

func (m *method) quick() bool { return m.streak.Load() >= quickStreak }

func (m *method) record(took time.Duration) {
	switch streak := m.streak.Load(); {
	case took > slowRun:
		m.streak.Store(-slowPenalty)
	case took > quickRun:
		m.streak.Store(min(streak, 0))
	case streak < quickStreak:
		m.streak.Add(1)
	}
}

// reader is the state of the one goroutine that reads a server's queue, which it passes on through turn.
type reader struct {
	entries  [batch]cq.Entry
	unread   []cq.Entry
	receives int     // that are posted
	inline   *method // that it ran last

	turn    atomic.Uint64 // odd while it runs a handler; whoever makes it even is the reader
	watched atomic.Bool
	watch   chan struct{} // wakes the watchdog
	done    chan struct{}
}

func (s *Server) startReading() {
	s.reader.watch, s.reader.done = make(chan struct{}, 1), make(chan struct{})
	go s.read()
	go s.watchdog()
}

func (s *Server) read() {
	rd := &s.reader
	for started := false; ; {
		if len(rd.unread) == 0 {
			if started {
				runtime.Gosched() // or the handlers would wait behind the spin for the next request
			}
			s.postReceives()
			n, err := s.ep.RxCQ().Wait(context.Background(), rd.entries[:])
			if err != nil {
				close(rd.done)
				return
			}
			rd.unread, started = rd.entries[:n], false
		}
		entry := &rd.unread[0]
		rd.unread = rd.unread[1:]
		if entry.Token == nil {
			rd.receives--
		}
		r := s.dispatch(entry)
		*entry = cq.Entry{}
		switch {
		case r == nil:
		case r.transfers != nil || !r.method.quick():
			go r.run(0)
			started = true
		case !rd.runInline(r):
			return
		}
	}
}

func (s *Server) postReceives() {
	s.mu.Lock()
	wanted := sharedReceives + longRequests*len(s.clients)
	s.mu.Unlock()
	op := fabric.Op{Kind: fabric.OpRecvTagged, Ignore: ^kindData.tag(0), MaxAlloc: maxHeader + s.limits.args}
	for rd := &s.reader; rd.receives < wanted; rd.receives++ {
		// If a queue is full there are entries to read, and this runs again after them.
		if err := s.ep.Post(&op); err != nil {
			if !errors.Is(err, fabric.ErrAgain) && !errors.Is(err, fabric.ErrClosed) {
				s.log.Error("rpc: cannot receive requests", "cause", err)
			}
			return
		}
	}
}

// runInline reports whether this goroutine is still the reader.
func (rd *reader) runInline(r *Request) bool {
	var flags fabric.Flags
	if len(rd.unread) > 0 {
		flags = fabric.More // the next wait writes it at the latest
	}
	rd.inline = r.method
	turn := rd.turn.Add(1)
	if !rd.watched.Load() && !rd.watched.Swap(true) {
		rd.watch <- struct{}{}
	}
	r.run(flags)
	return rd.turn.CompareAndSwap(turn, turn+1)
}

// watchdog sleeps for good while no handler runs inline, so that an idle server uses no CPU.
func (s *Server) watchdog() {
	rd := &s.reader
	for {
		select {
		case <-rd.watch:
		case <-rd.done:
			return
		}
		for {
			turn := rd.turn.Load()
			time.Sleep(watchdogPeriod)
			if turn%2 == 1 && rd.turn.CompareAndSwap(turn, turn+1) {
				rd.inline.streak.Store(min(rd.inline.streak.Load(), 0)) // no more, since the kernel may be to blame
				go s.read()
			} else if rd.turn.Load() == turn {
				rd.watched.Store(false)
				if rd.turn.Load() == turn || rd.watched.Swap(true) {
					break
				}
			}
		}
	}
}
