package link

import (
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
)

// Opener is a driver.Provider whose transport can serve in another provider's domain.
type Opener interface {
	OpenTransport(info driver.Info, a driver.DomainAttr, host Host) (Transport, error)
}

// As finds a transport of one type, which is t or one of its Members.
func As[T Transport](t Transport) (own T, ok bool) {
	if own, ok = t.(T); ok {
		return own, true
	}
	if several, is := t.(interface{ Members() []Transport }); is {
		for _, member := range several.Members() {
			if own, ok = member.(T); ok {
				break
			}
		}
	}
	return own, ok
}

// Router is a Transport that may have several paths to an RDM peer.
type Router interface {
	// Paths returns the other names of one of its listeners, for its hellos. It needs no lock.
	Paths(own driver.Listener) []string
	// Route takes charge of the paths of a new session, whose peer has listed some.
	Route(s Session, own driver.Listener, theirs []string) Route
}

// Route chooses the links of one session. It runs under the domain's lock.
type Route interface {
	// Watch says that the session has opened, or has become Busy.
	Watch()
	// Joined takes a link that the peer's Session.Join has made, and returns its sink, or nil if it has
	// no use for it. It must not write to it yet. A stranger who had that name could repeat the proof, so the link
	// must be one that the name leads to.
	Joined(l Link, name string, purpose uint64) (Sink, error)
	// Others returns the names that have been proved to reach the peer, for a dial that resumes the session.
	Others() []string
	// Paths describes the paths, those in use first, given what the session knows of its link.
	Paths(current Path) []Path
	// Close follows the session's end.
	Close()
}

// Session is what a Route may do, outside any sink.
type Session interface {
	// Link returns the one that is written to, or nil while there is none.
	Link() Link
	// Dialled reports whether this end has opened the session, and Peer names the other.
	Dialled() bool
	Peer() string
	// Busy reports whether anything depends on the peer, or lately did.
	Busy() bool
	// ChunkBytes counts the bytes of long payloads, both ways.
	ChunkBytes() uint64
	// Join dials a name, and has both ends prove that the link is between them. Unless the session ends first it
	// calls done, with a link that is started or with an error. done returns its sink, or nil to close it.
	Join(name string, purpose uint64, done func(Link, error) Sink)
	// Move has the session go on over l, once the peer has done the same, and returns l's sink for now. It returns
	// nil if the session cannot move at the moment. Unless l is Resumable, the session stays there.
	Move(l Link) Sink
	// Moving reports whether a move is under way.
	Moving() bool
	// Down is Sink.Down, for a link that does not know it.
	Down(cause error)
	// After calls work under the lock.
	After(d time.Duration, work func()) *time.Timer
}

// Flow is a Link over a network, of which several can be bound together.
type Flow interface {
	Link
	// Pause stops reading, or goes on. A sink may call it.
	Pause(paused bool)
	// Awaited reports whether the peer's host owes an answer, and how many bytes it has acknowledged so far.
	Awaited() (awaited bool, acknowledged uint64)
	// Nudge has the kernel try again to send what it holds.
	Nudge()
}
