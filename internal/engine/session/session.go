// Package session is the stream of frames between two endpoints: its numbering and acknowledgement, the log that
// replays it over a new link, the peer's liveness, and the goodbye. It knows no tags or regions.
//
// Everything runs under the domain's lock. A method that says so calls the link, and is not for use inside a sink.
package session

import (
	"errors"
	"io"
	"time"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/wire"
)

// Handler is the operations that a session carries. It is the link's sink, and leaves Sent, Writable and Down to
// the session.
type Handler interface {
	link.Sink
	// Pump sends what can go, for a bounded time, and reports whether it stopped only for that bound.
	Pump() (more bool)
	// Work says what is under way.
	Work() Work
	// Opened says that operations may flow.
	Opened()
	// Relinked says that there is another link.
	Relinked()
	// PeerClosing says that the peer takes no new operations.
	PeerClosing()
	// Retired says that the peer has said goodbye, while this was its current session.
	Retired()
	// Ended says that the link is closed, and all that depends on it has failed with err. It calls DropLoans.
	Ended(err error, clean bool)
}

// Work is a set of kinds of work.
type Work uint8

// The kinds of work.
const (
	Sending   Work = 1 << iota // an operation or an answer has yet to leave whole
	Awaiting                   // a transmit on this session has not completed
	Pending                    // a transmit to this peer has not
	Receiving                  // something is half received, or a receive waits for this peer alone
)

// Owner decides which sessions a peer has.
type Owner interface {
	// Heard says that the peer has spoken on a session that is not open.
	Heard()
	// Watched says that the peer's silence is timed from now on.
	Watched()
	// Suspended says that the link has broken, and that the session waits for Resume, or if it has
	// MovedAlone for ReplaceOld.
	Suspended()
	// Retired follows Handler.Retired.
	Retired()
	// Ended follows Handler.Ended.
	Ended(cause error)
}

// Session is one end of such a stream.
type Session struct {
	blocked bool // it sums up whatever stands in the way of a send
	dirty   bool
	serving bool
	output
	input

	group     *Group
	link      link.Link // nil while it is suspended
	handler   Handler
	owner     Owner
	limits    link.Limits
	dirtyNode list.Node[Session]
	move      *move // or nil

	speaking bool  // this end may send frames
	current  bool  // the peer's transmits take it
	opened   bool  // both ends speak
	down     error // of the link; the next service acts on it
	broken   error // the next service ends it
	ended    bool

	life
	goodbye
}

// Init readies a session for links of these limits. The peer may be silent for timeout.
func (s *Session) Init(g *Group, h Handler, limits link.Limits, timeout time.Duration) {
	s.group, s.handler, s.limits, s.timeout, s.blocked = g, h, limits, timeout, true
	s.initOutput()
	s.initInput()
}

// Start gives s its owner and its first link, which is started. The preface is written before the stream.
func (s *Session) Start(owner Owner, l link.Link, preface []byte) {
	s.owner = owner
	s.attach(l, preface)
	s.Watch()
}

func (s *Session) attach(l link.Link, preface []byte) {
	s.link, s.preface, s.stalled, s.behind, s.down = l, preface, false, true, nil
	s.buffered, _ = l.(link.Buffered)
	s.remote, _ = l.(link.Remote)
	switch m := s.move; {
	case m == nil:
		l.Redirect(s.handler)
	case !m.out:
		m.old.link = l
		l.Redirect(m.old)
	}
	s.Wake()
}

// Handler returns what Init was given.
func (s *Session) Handler() Handler { return s.handler }

// Sink returns where the link's bytes go, for those that came before Start or Resume.
func (s *Session) Sink() link.Sink {
	if s.move != nil {
		return s.move.old
	}
	return s.handler
}

// Link returns the link, or nil while s is suspended.
func (s *Session) Link() link.Link { return s.link }

// Limits returns those of the link.
func (s *Session) Limits() *link.Limits { return &s.limits }

// Choose makes s the session that the peer's transmits take. Its first frame tells the peer so.
func (s *Session) Choose() {
	s.current, s.speaking = true, true
	s.Wake()
}

// Open lets operations flow. Unless it is chosen, s only answers the peer's.
func (s *Session) Open() {
	s.opened, s.speaking, s.openBy = true, true, nil
	s.handler.Opened()
	s.Wake()
}

// Speaking reports whether this end may send frames.
func (s *Session) Speaking() bool { return s.speaking }

// Current reports whether s is chosen, and has not been retired.
func (s *Session) Current() bool { return s.current }

// IsOpen reports whether Open was called.
func (s *Session) IsOpen() bool { return s.opened }

// IsSuspended reports whether s waits for another link.
func (s *Session) IsSuspended() bool { return s.link == nil && !s.ended }

// HasEnded reports whether End was called.
func (s *Session) HasEnded() bool { return s.ended }

// TakesWork reports whether the peer's transmits may start on s.
func (s *Session) TakesWork() bool {
	return s.opened && s.current && !s.gotClosing && !s.sentBye && s.broken == nil
}

// Blocked reports whether anything may stand in the way of a send.
func (s *Session) Blocked() bool { return s.blocked }

// Block says that something of the handler's does.
func (s *Session) Block() { s.blocked = true }

// Unblock says that nothing of the handler's does.
func (s *Session) Unblock() { s.blocked = !s.TakesWork() || !s.HasRoom() || !s.watched }

// Wake asks for service: at the end of this poll, or else at the next, or by the loop's timer.
func (s *Session) Wake() {
	if !s.dirty {
		s.markDirty()
	}
}

func (s *Session) markDirty() {
	if s.ended {
		return
	}
	g := s.group
	s.dirty = true
	if g.dirty.Push(&s.dirtyNode, s); !g.polling {
		g.loop.Defer()
	}
}

func (s *Session) markClean() {
	if s.dirty {
		s.dirty = false
		s.group.dirty.Remove(&s.dirtyNode)
	}
}

// Fail ends s at its next service. It returns false, which is what tells a link to stop.
func (s *Session) Fail(cause error) bool {
	if s.broken == nil {
		s.broken, s.blocked = cause, true
		s.Wake()
	}
	return false
}

// Broken reports whether s has failed or ended.
func (s *Session) Broken() bool { return s.broken != nil }

// Down implements link.Sink.
func (s *Session) Down(cause error) {
	if !s.limits.Resumable || !s.speaking || s.farewellHeard() || wire.IsViolation(cause) {
		s.Fail(cause)
		return
	}
	s.down, s.stalled, s.blocked = cause, true, true
	s.Wake()
}

// Serve does all that s has to do now, and writes it out. It calls the link.
func (s *Session) Serve() {
	if s.down != nil && s.broken == nil {
		s.Suspend(s.down)
	}
	if !s.opened && s.received > 0 && s.broken == nil {
		s.owner.Heard()
	}
	if s.markClean(); s.broken != nil {
		s.End(s.broken)
		return
	}
	if s.serving = true; s.behind && !s.stalled { // before the handler adds to it
		s.behind = false
		s.write(nil)
	}
	if s.move != nil {
		s.stepMove()
	}
	if s.speaking && s.handler.Pump() {
		s.Wake()
	}
	leaving := s.closing || s.gotClosing
	if leaving {
		s.sayGoodbye()
	}
	if (s.told < s.mustTell || s.mustSpeak) && s.speaking { // no other frame has carried it
		s.Append(&wire.Header{Kind: wire.Ack}, nil)
	}
	if s.mustSpeak = false; s.remote != nil { // until its host has what was sent, the link's own probes are off
		s.Watch()
	}
	s.serving = false
	if gone := s.Flush(); gone && s.dismissed != nil {
		s.End(s.dismissed)
	} else if leaving {
		s.endIfDone(gone)
	}
}

// Suspend closes the link, and leaves s to wait for Resume for as long as it would for a silent peer.
func (s *Session) Suspend(cause error) {
	if s.link == nil {
		return
	}
	path := s.Path()
	s.path = &path
	stillRead := s.suspendMove()
	s.link.Close()
	s.link, s.buffered, s.down, s.lastDown, s.stalled, s.blocked = nil, nil, nil, cause, true, true
	s.remote = nil
	if !stillRead {
		s.handler.Placed(0)
	}
	s.Watch()
	s.owner.Suspended()
}

// CanResume reports whether s still has all that follows the first received bytes of its stream.
func (s *Session) CanResume(received uint64) bool {
	return s.limits.Resumable && s.broken == nil && s.logStart() <= received && received <= s.Position()
}

// Resume goes on over a new link, from the byte that the peer lacks. It follows Suspend and CanResume.
func (s *Session) Resume(l link.Link, preface []byte, received uint64) {
	s.rewind(received)
	s.heard, s.lastDown = true, nil
	s.attach(l, preface)
	s.handler.Relinked()
}

// Abandon ends a session that cannot be resumed, with the cause of its link's end.
func (s *Session) Abandon() { s.End(s.lastDown) }

// ErrPeerClosed is the error of what a peer's goodbye has cut short.
var ErrPeerClosed = fault.New(fault.ErrUnreachable, "it has closed its endpoint (%w)", io.EOF)

var errHungUp = errors.New("it hung up without closing its endpoint; it may have exited or been killed")

// End closes the link, and fails all that depended on s.
func (s *Session) End(cause error) {
	if s.ended {
		return
	}
	if s.move != nil {
		s.abandonMove()
	}
	if s.link != nil {
		s.link.Close()
	}
	s.markClean()
	s.link, s.buffered, s.ended, s.broken, s.blocked, s.stalled = nil, nil, true, cause, true, true
	s.remote = nil
	s.stopTimers()
	switch {
	case errors.Is(cause, fault.ErrClosed):
		s.handler.Ended(cause, true)
	case s.gotBye:
		s.handler.Ended(ErrPeerClosed, true)
	case errors.Is(cause, io.EOF):
		s.handler.Ended(fault.New(fault.ErrUnreachable, "%w", errHungUp), false)
	default:
		s.handler.Ended(fault.New(fault.ErrUnreachable, "%w", cause), false)
	}
	s.owner.Ended(cause)
}
