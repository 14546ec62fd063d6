package session

import (
	"time"

	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

// A session moves to another link with nothing replayed, and so with nothing lost if either end exits meanwhile.
// Both ends read both links. Each holds its output until all of it is acknowledged, and then writes to the new one:
// first the end that leads, and the other when it sees that.

const (
	// firstHold is how long output is held for that. A longer try follows once the peer has answered.
	firstHold, longestHold = 50 * time.Millisecond, time.Second
	// lastWords is how long one link is waited for after the other has ended.
	lastWords = 100 * time.Millisecond
)

type move struct {
	next, old *sideSink
	due       bool // it is this end's turn
	in, out   bool // have moved
	ping      uint64
	holding   bool
	holdAt    uint64 // the end of that ping
	hold      time.Duration
}

// sideSink is that of one of the two links.
type sideSink struct {
	link.Sink
	session *Session
	move    *move
	link    link.Link // nil once it is closed
	down    error
}

// Move is link.Session.Move.
func (s *Session) Move(l link.Link, leads bool) link.Sink {
	if s.move != nil || s.link == nil || s.Broken() || !s.limits.Resumable {
		return nil
	}
	m := &move{due: leads, hold: firstHold + 4*s.roundTrip}
	m.next, m.old = &sideSink{s.handler, s, m, l, nil}, &sideSink{s.handler, s, m, s.link, nil}
	l.Redirect(m.next)
	s.link.Redirect(m.old)
	s.move = m
	s.Wake()
	return m.next
}

// Moving reports whether a move is under way.
func (s *Session) Moving() bool { return s.move != nil }

// MovedAlone reports whether s has moved for good, while the peer still needs the old link.
func (s *Session) MovedAlone() bool {
	return s.move != nil && s.move.out && !s.move.in && !s.limits.Resumable
}

// ReplaceOld reads the rest of the peer's old link from l, and returns l's sink. It follows MovedAlone.
func (s *Session) ReplaceOld(l link.Link) link.Sink {
	m := s.move
	m.old.close()
	m.old = &sideSink{s.handler, s, m, l, nil}
	l.Redirect(m.old)
	return m.old
}

func (k *sideSink) Deliver(run []byte) bool {
	if m := k.move; k == m.old && m.in {
		return k.session.Fail(wire.Violation("it wrote to a link that it had left"))
	} else if k == m.next && !m.in {
		m.in, m.due = true, true
		k.session.Wake()
	}
	return k.Sink.Deliver(run)
}

func (k *sideSink) Due() int {
	if k.move.in != (k == k.move.next) {
		return 0
	}
	return k.Sink.Due()
}

func (k *sideSink) Writable() {
	if k.link == k.session.link {
		k.Sink.Writable()
	}
}

func (k *sideSink) Down(cause error) {
	s, m := k.session, k.move
	stillMoving := func(work func()) func() {
		return func() {
			if s.move == m {
				work()
			}
		}
	}
	switch k.down = cause; {
	case m.out && !m.in && m.old.down != nil && m.next.down != nil: // there are no last words to wait for
		s.Down(m.next.down)
	case k == m.old && m.out:
		s.group.Soon(k.close)
		s.group.After(lastWords, func() {
			if s.MovedAlone() && s.move.old == k { // so the peer has not left it, and may be unable to dial
				s.owner.Suspended()
			}
		})
	case k == m.next && !m.in && !m.out:
		s.group.Soon(stillMoving(s.abandonMove))
	case k == m.next && !m.in:
		s.group.After(lastWords, stillMoving(func() { s.Down(cause) }))
	case k == m.next && !k.link.Limits().Resumable:
		s.Fail(cause)
	default:
		s.Down(cause)
	}
}

func (k *sideSink) close() {
	if k.link != nil {
		k.link.Close()
		k.link = nil
	}
}

// stepMove takes the step that is due, before anything new is sent.
func (s *Session) stepMove() {
	m := s.move
	switch {
	case m.holding && s.acked >= m.ping:
		s.leaveOld()
	case m.due && !m.out && !m.holding && s.link != nil && s.opened && s.acked >= m.ping && !s.Leaving():
		s.ping()
		s.seal()
		m.ping, m.holding, m.holdAt = s.sent, true, s.Position()
		s.write(nil)
		ping := m.ping
		s.group.After(m.hold, func() {
			if s.move == m && m.ping == ping {
				m.hold = min(2*m.hold, longestHold)
				s.release()
			}
		})
	}
	if m.in && m.out {
		m.old.close()
		s.link.Redirect(s.handler)
		s.move = nil
	}
}

// held reports whether nothing more is to be written for now.
func (s *Session) held() bool {
	if m := s.move; m == nil || !m.holding || s.written < m.holdAt {
		return false
	}
	s.stalled, s.blocked = true, true
	return true
}

func (s *Session) release() {
	if s.held() {
		s.stalled, s.behind = s.down != nil, true
		s.Wake()
	}
	s.move.holding = false
}

func (s *Session) leaveOld() {
	m, left := s.move, s.Path()
	s.trimLog()
	m.out, m.holding, s.path, s.limits = true, false, &left, m.next.link.Limits()
	s.initOutput()
	s.initInput()
	s.attach(m.next.link, nil)
	s.handler.Relinked()
	s.ping() // for the peer to see
	s.behind = false
	s.write(nil)
}

// abandonMove closes the link that is not written to.
func (s *Session) abandonMove() {
	m := s.move
	if s.release(); m.out {
		m.old.close()
	} else {
		m.next.close()
	}
	if s.move = nil; s.link != nil {
		s.link.Redirect(s.handler)
	}
}

// suspendMove comes before the link is closed. It reports whether the session's input may yet come by another, since
// the peer has moved there for good.
func (s *Session) suspendMove() (stillRead bool) {
	m := s.move
	if m == nil {
		return false
	}
	if m.out || m.next.link.Limits().Resumable {
		s.abandonMove()
		return false
	}
	m.holding, m.old.link = false, nil
	return m.in
}
