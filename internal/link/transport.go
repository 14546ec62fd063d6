package link

import (
	"context"
	"log/slog"
	"time"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/wire"
)

// Host is what a transport is given by its domain.
type Host struct {
	// Loop has the domain's lock, and the Wake that an armed transport calls.
	Loop   *progress.Loop
	Logger *slog.Logger
	// Wake and Rearm stand for those of Loop.
	Wake, Rearm func()
}

// Transport is the links of one domain. Poll and Arm need the lock. The other methods run without
// it, in ordinary goroutines, and may block.
type Transport interface {
	// Mode says whether spinning on Poll can find input.
	Mode() progress.Mode
	// Poll presents what has arrived to the links' sinks, in a bounded time.
	Poll() (worked bool)
	// Arm is progress.Source's. It calls no sink.
	Arm() (idle bool)

	// Resolve returns the canonical form of a peer's name, which is that of Listener.Name.
	Resolve(ctx context.Context, name string) (string, error)
	// Listen opens an RDM endpoint's listener. It hands each dial to offer, from any goroutine.
	Listen(a driver.ListenAttr, offer func(Request)) (driver.Listener, error)
	// Dial makes one attempt, and returns a link that is not started and the acceptor's answer. If
	// the acceptor refuses, it returns that answer and ErrRejected. If nothing listens there, the error
	// matches syscall.ECONNREFUSED. The engine tries again after any error that matches none of
	// ErrRejected, ErrUnsupported, ErrAccess and ErrInvalid.
	Dial(ctx context.Context, a DialAttr) (Link, Handshake, error)
	// Close releases the transport after its links and listeners, and the loop, have closed.
	Close() error
}

// Lazy is a Transport whose Poll does not always ask the kernel, so that it may hear late of a peer's death.
type Lazy interface {
	// Rouse makes the next Poll ask. It needs the lock.
	Rouse()
}

// DialAttr describes one attempt to connect.
type DialAttr struct {
	Name   string          // canonical
	Host   string          // a host name with its port, whose addresses now count for more than Name, or ""
	Own    wire.Handshake  // to send
	From   driver.Listener // an RDM endpoint's own, or nil
	Source string          // a MSG endpoint's own address as the user wrote it, or ""
	// Timeout bounds the attempt. Patience bounds instead the wait for an answer from a peer that
	// was reached and may be C libfabric, or a listener whose program has yet to accept.
	Timeout, Patience time.Duration
	// Others are further names of the same peer, from its Route. Joining says that the dial is of that Route.
	Others  []string
	Joining bool
	// PeerTimeout is the endpoint's, for a Remote link.
	PeerTimeout time.Duration
}

// Handshake is the other end's half, and what the link has seen of that end.
type Handshake struct {
	wire.Handshake
	// Local names this end of a MSG connection.
	Local string
	// At is the canonical name of the address that has answered a dial, or that an RDM dialler seems to listen on.
	// Only a transport that follows host names sets it.
	At string
	// Adapted is set for an RDM peer that speaks another protocol, and so sends no hello.
	Adapted *Adapted
}

// Adapted is what such a peer's handshake has told. Crossed dials are settled in the handshake too.
type Adapted struct {
	// Name is that of a dialler, verified.
	Name string
	// ID changes when the peer restarts.
	ID uint64
	// Yields says that if dials have crossed, this dialler's is the one to be refused.
	Yields bool
	// Via tells apart the connections that the peer takes to lead to different endpoints.
	Via string
}

// Request is a dial that has sent its handshake and waits for one of Accept, Refuse and Reject, which run
// without the lock and release it whatever they return. A MSG listener's connreq.Pending is a Request too.
type Request interface {
	connreq.Pending
	// Handshake returns the dialler's, checked for form but not for truth.
	Handshake() Handshake
	// Accept answers with h, and returns a link of t that is not started. The transport is of the
	// same provider, but for MSG it need not be of the domain that the listener was found in.
	Accept(t Transport, h wire.Handshake) (Link, error)
}

// Timed is a Request for a Remote link, which is to know the PeerTimeout of the endpoint that accepts it.
type Timed interface {
	SetPeerTimeout(d time.Duration)
}
