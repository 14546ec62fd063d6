// Package eq is the event queue (fid_eq), which tells of connections: requests for them, and
// their start and end.
//
// Reading it is optional, and an unread queue never holds up data. Every method is safe for
// concurrent use.
package eq

import (
	"context"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/bitnames"
	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/queue"
)

// Kind says what an [Event] reports.
type Kind uint8

// The kinds of [Event].
const (
	// ConnRequest is a dial that reached a listener (FI_CONNREQ). Accept or reject its Request.
	ConnRequest Kind = iota + 1
	// Connected says that a MSG endpoint is connected (FI_CONNECTED).
	Connected
	// Shutdown says that the peer of a MSG endpoint is gone (FI_SHUTDOWN). Err is nil if it
	// closed cleanly.
	Shutdown
	// PeerLost says that an RDM endpoint's session with a peer has ended. Err says why, and
	// matches io.EOF if the peer closed cleanly. The next send dials again.
	// A peer that was never inserted, and has sent no operation, raises none.
	PeerLost
	// Overrun marks the place where a full queue dropped events. Requests are never dropped.
	Overrun
)

func (k Kind) String() string {
	return bitnames.Pick(k, "", "ConnRequest", "Connected", "Shutdown", "PeerLost", "Overrun")
}

// Event is one change in a connection, or a request for one (fi_eq_cm_entry and fi_eq_err_entry).
type Event struct {
	Kind Kind
	// Token is that of the endpoint or listener concerned.
	Token any
	// Addr is the peer's handle, as in its completions. A request has none.
	Addr av.Addr
	// Peer is the peer's name.
	Peer string
	// Request is set for ConnRequest.
	Request *Request
	Err     error
}

// Attr configures a [Queue] (fi_eq_attr).
type Attr struct {
	// Size is the number of unread events at which further ones are dropped. Zero means 1024.
	Size int
}

// Queue is an event queue, for any number of endpoints and listeners. Get one from
// Fabric.OpenEQ, Endpoint.EQ or Listener.EQ.
type Queue queue.Waitable[Event]

// Poll returns the oldest event, if there is one (fi_eq_read). It never blocks.
func (q *Queue) Poll() (Event, bool) {
	var out [1]Event
	n, _ := (*queue.Waitable[Event])(q).Poll(out[:])
	return out[0], n == 1
}

// Wait blocks until there is an event (fi_eq_sread). Its error is ctx's own, or fabric.ErrClosed
// once a closed queue has given all its events.
func (q *Queue) Wait(ctx context.Context) (Event, error) {
	var out [1]Event
	_, err := (*queue.Waitable[Event])(q).Wait(ctx, out[:])
	return out[0], err
}

// Close ends waits on the queue, which takes no more events (fi_close).
func (q *Queue) Close() error { return (*queue.Waitable[Event])(q).Close() }

// Request is a dial that waits for an answer: Domain.Accept, or [Request.Reject].
type Request connreq.Request

// Peer names the dialler.
func (r *Request) Peer() string { return (*connreq.Request)(r).Peer() }

// Data returns the private data that was given to Dial. The slice is the caller's.
func (r *Request) Data() []byte { return (*connreq.Request)(r).Data() }

// Reject turns the dialler away (fi_reject). Its Dial returns data and fabric.ErrRejected.
func (r *Request) Reject(data []byte) error { return (*connreq.Request)(r).Reject(data) }
