package link

import (
	"context"
	"log/slog"
	"time"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/progress"
)

// Host is what a transport is given by its domain.
type Host struct {
	// Loop has the domain's lock, and the Wake that an armed transport calls.
	Loop   *progress.Loop
	Logger *slog.Logger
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
	// Dial makes one attempt, and returns a link that is not started and the acceptor's Hello. If
	// the acceptor refuses, it returns the refusal's Hello and ErrRejected. The engine tries again
	// after any error that matches none of ErrRejected, ErrUnsupported, ErrAccess and ErrInvalid.
	Dial(ctx context.Context, a DialAttr) (Link, Hello, error)
	// Close releases the transport after its links and listeners, and the loop, have closed.
	Close() error
}

// DialAttr describes one attempt to connect.
type DialAttr struct {
	Name   string          // canonical
	Hello  Hello           // to send
	From   driver.Listener // an RDM endpoint's own, or nil
	Source string          // a MSG endpoint's own address as the user wrote it, or ""
	// Timeout bounds the attempt. Patience bounds instead the wait for an answer from a peer that
	// was reached and may be C libfabric, or a listener whose program has yet to accept.
	Timeout, Patience time.Duration
}

// Request is a dial that has sent its Hello and waits for one of Accept, Refuse and Reject, which run
// without the lock and release it whatever they return. A MSG listener's connreq.Pending is a Request too.
type Request interface {
	connreq.Pending
	// Hello returns the dialler's, checked for form but not for truth.
	Hello() Hello
	// Accept answers with h, and returns a link of t that is not started. The transport is of the
	// same provider, but for MSG it need not be of the domain that the listener was found in.
	Accept(t Transport, h Hello) (Link, error)
}
