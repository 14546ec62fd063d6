package session

import (
	"time"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/wire"
)

// An end that shuts down sends Closing at once, so that its peer gives up on what would wait for a receive, and
// Bye once its own transmits have completed. The peer answers with Bye, which acknowledges them all. The end
// that began acknowledges that answer, and hangs up.

// byeGrace is how long to wait for the answer when nothing depends on it.
const byeGrace = 250 * time.Millisecond

type goodbye struct {
	closing, sentClosing, sentBye bool
	gotClosing, gotBye            bool
	refusing                      bool // gotClosing has been acted on
	dismissed                     error
	byeNumber                     uint64
	grace                         *time.Timer
}

// Shutdown starts the goodbye.
func (s *Session) Shutdown() {
	s.closing = true
	s.Watch()
	s.Wake()
}

// Dismiss ends a session that never opened, once its preface is out.
func (s *Session) Dismiss(cause error) {
	s.dismissed = cause
	s.Wake()
}

// Farewell takes the peer's Closing or Bye.
func (s *Session) Farewell(kind wire.Kind) {
	s.gotClosing, s.gotBye, s.blocked = true, s.gotBye || kind == wire.Bye, true
	s.Watch()
	s.Wake()
}

// PeerIsClosing reports whether either has come.
func (s *Session) PeerIsClosing() bool { return s.gotClosing }

// Leaving reports whether either end has begun the goodbye.
func (s *Session) Leaving() bool { return s.closing || s.gotClosing }

// farewellHeard reports whether the peer has no more use for the session.
func (s *Session) farewellHeard() bool { return s.gotBye && s.sentBye && s.acked >= s.byeNumber }

// sayGoodbye takes the steps that are due.
func (s *Session) sayGoodbye() {
	if !s.opened {
		return
	}
	if s.gotClosing && !s.refusing {
		s.refusing = true
		s.handler.PeerClosing()
	}
	if s.gotBye && s.current {
		s.current = false
		s.handler.Retired()
		s.owner.Retired()
	}
	if s.closing && !s.sentClosing {
		s.sentClosing = true
		s.Append(&wire.Header{Kind: wire.Closing}, nil)
	}
	work := s.handler.Work()
	if !s.sentBye && work&Sending == 0 && (s.gotBye || s.closing && (!s.current || work&Pending == 0)) {
		s.Append(&wire.Header{Kind: wire.Bye}, nil)
		s.sentBye, s.byeNumber, s.blocked = true, s.sent, true
	}
}

// endIfDone hangs up once both ends have all that they need.
func (s *Session) endIfDone(gone bool) {
	if !s.closing || s.ended {
		return
	}
	hangUp, work := func() { s.End(fault.Closed("endpoint")) }, s.handler.Work()
	switch {
	case !s.opened:
		if work&Pending == 0 {
			hangUp()
		}
	case !s.sentBye || work&(Sending|Awaiting) != 0 || s.borrowed.Len() > 0 || s.Unconfirmed() > 0:
	case s.gotBye && gone:
		hangUp()
	case s.grace == nil:
		s.grace = s.group.After(min(byeGrace, s.timeout/2), hangUp)
	}
}
