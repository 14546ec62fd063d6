package session

import (
	"cmp"
	"fmt"
	"time"

	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/uptime"
)

// Silence is measured in ticks of a tenth of the timeout, not by the clock, so that a process which was itself
// stopped does not blame its peers.
const (
	ticksPerTimeout = 10
	ticksToPing     = 3
	ticksToFail     = 8
)

// ticker runs only while a session is watched, so an idle domain has no timer.
type ticker struct {
	watched  map[*Session]struct{}
	timer    *time.Timer
	interval time.Duration // zero while it is stopped
	setAt    time.Time
	carried  time.Duration // the part of a longer interval that had passed when a shorter one replaced it
}

// life is what a session knows of its peer's health.
type life struct {
	timeout  time.Duration
	watched  bool
	probing  bool
	silence  time.Duration
	lastDown error         // why it is suspended
	openBy   *uptime.Timer // or nil

	remote    link.Remote // the link, if it is one
	roundTrip time.Duration
	path      *link.Path // of the last link
}

// SetRoundTrip gives s an estimate, for a link that has none.
func (s *Session) SetRoundTrip(d time.Duration) { s.roundTrip = d }

// RoundTrip returns that estimate.
func (s *Session) RoundTrip() time.Duration { return s.roundTrip }

// Path describes the link, or the last one.
func (s *Session) Path() link.Path {
	if s.link == nil {
		return *s.path
	}
	path := s.link.Path()
	if path.RTT = cmp.Or(path.RTT, s.roundTrip); path.Certificates == nil && s.path != nil {
		path.Certificates = s.path.Certificates // which have admitted the peer
	}
	return path
}

// LastDown returns why s is suspended, or nil.
func (s *Session) LastDown() error { return s.lastDown }

// OpenBy gives up on s at a time, unless it has opened.
func (s *Session) OpenBy(deadline *uptime.Timer) { s.openBy = deadline }

// Watch starts to time the peer's silence, until nothing depends on it.
func (s *Session) Watch() {
	if !s.watched {
		s.startWatching()
	}
}

// Busy reports whether it is being timed.
func (s *Session) Busy() bool { return s.watched }

func (s *Session) startWatching() {
	if s.ended {
		return
	}
	s.watched, s.heard, s.probing, s.silence = true, true, false, 0
	k := &s.group.ticker
	k.watched[s] = struct{}{}
	s.owner.Watched()
	if interval := s.tickInterval(); k.interval == 0 || interval < k.interval {
		k.carried += min(time.Since(k.setAt), k.interval)
		s.group.setTicker(interval)
	}
}

func (s *Session) tickInterval() time.Duration {
	return max(s.timeout/ticksPerTimeout, time.Millisecond)
}

func (g *Group) setTicker(interval time.Duration) {
	k := &g.ticker
	if k.interval, k.setAt = interval, time.Now(); k.timer == nil {
		k.timer = g.After(interval, g.tick)
	} else {
		k.timer.Reset(interval)
	}
}

func (g *Group) tick() {
	k := &g.ticker
	passed, next := k.interval+k.carried, time.Duration(0)
	g.acks.Start() // even in a domain that never falls idle
	for s := range k.watched {
		if s.limits.Patient || !s.isNeeded() {
			s.shrink()
			s.watched, s.blocked = false, true
			delete(k.watched, s)
			continue
		}
		s.listen(passed)
		if interval := s.tickInterval(); next == 0 || interval < next {
			next = interval
		}
	}
	if k.interval, k.carried = 0, 0; next != 0 {
		g.setTicker(next)
	}
}

// isNeeded reports whether anything waits for the peer.
func (s *Session) isNeeded() bool {
	work := s.handler.Work()
	if !s.current {
		work &^= Pending
	}
	return work != 0 || !s.opened || s.gotClosing || s.closing || s.probing || s.stalled ||
		s.borrowed.Len() > 0 || s.Carrying() || s.Unconfirmed() > 0 || s.remote != nil && !s.remote.Arrived()
}

func (s *Session) listen(passed time.Duration) {
	if s.silence += passed; s.heard {
		s.heard, s.silence, s.probing = false, 0, false
	}
	interval := s.tickInterval()
	switch expired := s.silence >= ticksToFail*interval; {
	case expired && s.lastDown != nil:
		s.Fail(fmt.Errorf("its connection broke (%s), and was not made again within %v (PeerTimeout)", s.lastDown.Error(), s.timeout))
	case expired, !s.opened && s.openBy != nil && s.openBy.Left() <= 0:
		s.Fail(fmt.Errorf("it has not answered within %v (PeerTimeout); it may be stopped or cut off", s.timeout))
	case s.silence >= ticksToPing*interval && !s.probing:
		s.Probe()
	}
}

// Probe asks for a sign of life.
func (s *Session) Probe() {
	if !s.opened || s.limits.Patient {
		return
	}
	if s.Watch(); s.heard { // before the ping, so it is no answer
		s.heard, s.silence = false, -s.tickInterval()
	}
	s.probing = true
	s.ping()
}

func (s *Session) stopTimers() {
	delete(s.group.ticker.watched, s)
	s.group.acks.Start() // which lets go of s, even in a domain that never falls idle
	if s.grace != nil {
		s.grace.Stop()
	}
}
