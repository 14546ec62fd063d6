//go:build linux

package workload

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// A lane is one end of one ping-pong.
type lane struct {
	channel
	server, touch bool
	out, in       []byte
	round         uint64
	heap          *churn
	times         []time.Duration
}

func pingPong(s Spec, channels []channel) (Result, error) {
	lanes := make([]*lane, len(channels))
	for i, c := range channels {
		lanes[i] = &lane{channel: c, server: s.Server, touch: s.Touch, out: buffer(s.Size), in: buffer(s.Size)}
		if s.Garbage {
			lanes[i].heap = newChurn()
		}
	}
	r, err := timed(s, 2, func(n int) error { return inParallel(lanes, n, (*lane).run) })
	if err != nil || !s.Percentiles {
		return r, err
	}
	if s.Server {
		return r, inParallel(lanes, s.Iterations, (*lane).run)
	}
	if err := inParallel(lanes, s.Iterations, (*lane).runTimingEach); err != nil {
		return r, err
	}
	var times []time.Duration
	for _, l := range lanes {
		times = append(times, l.times...)
	}
	r.P50, r.P99 = percentiles(times)
	return r, nil
}

// percentiles returns the 50th and 99th of round trips, as times for one transfer.
func percentiles(roundTrips []time.Duration) (p50, p99 float64) {
	slices.Sort(roundTrips)
	n := len(roundTrips)
	return microseconds(roundTrips[n/2]) / 2, microseconds(roundTrips[n*99/100]) / 2
}

func inParallel(lanes []*lane, n int, run func(*lane, int) error) error {
	if len(lanes) == 1 {
		return run(lanes[0], n)
	}
	var group errgroup.Group
	for _, l := range lanes {
		group.Go(func() error { return run(l, n) })
	}
	return group.Wait()
}

func (l *lane) run(n int) error {
	for range n {
		if err := l.roundTrip(); err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) runTimingEach(n int) error {
	l.times = make([]time.Duration, n)
	start := time.Now()
	var previous time.Duration
	for i := range l.times {
		if err := l.roundTrip(); err != nil {
			return err
		}
		now := time.Since(start)
		l.times[i], previous = now-previous, now
	}
	return nil
}

func (l *lane) roundTrip() error {
	l.round++
	first, second := (*lane).put, (*lane).take
	if l.server {
		first, second = second, first
	}
	if err := first(l); err != nil {
		return err
	}
	return second(l)
}

func (l *lane) put() error {
	if l.touch {
		fill(l.out, l.round)
	}
	if l.heap != nil {
		l.heap.allocate()
	}
	return l.send(l.out)
}

func (l *lane) take() error {
	err := l.recv(l.in)
	if err == nil && l.touch && !holds(l.in, l.round) {
		err = fmt.Errorf("message %d arrived damaged", l.round)
	}
	return err
}

// fill and holds take buffers of whole cache lines, and use the first word of each. That moves every line
// to the core, at a cost that does not depend on the compiler.
const cacheLine = 64

func fill(buf []byte, word uint64) {
	for ; len(buf) >= cacheLine; buf = buf[cacheLine:] {
		binary.NativeEndian.PutUint64(buf, word)
	}
}

func holds(buf []byte, word uint64) bool {
	var wrong uint64
	for ; len(buf) >= cacheLine; buf = buf[cacheLine:] {
		wrong |= binary.NativeEndian.Uint64(buf) ^ word
	}
	return wrong == 0
}
