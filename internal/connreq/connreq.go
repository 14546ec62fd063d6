// Package connreq is the inside of a connection request, which is answered exactly once.
package connreq

import (
	"sync/atomic"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Pending is a provider's unanswered connection. Its methods run without any lock.
type Pending interface {
	// Peer names the dialler.
	Peer() string
	// Data returns the dialler's private data.
	Data() []byte
	// Reject answers with private data, and releases the connection whatever it returns.
	Reject(data []byte) error
	// Refuse is Reject on the library's behalf, with a reason for the dialler if that can be sent.
	Refuse(reason string)
}

// Origin is what a request knows of the listener that took it.
type Origin struct {
	Provider string
	MaxData  int
	Secure   bool // the listener demands TLS
	// Answered runs when the request is accepted or rejected.
	Answered func(*Request)
}

// Request is a Pending connection on its way through an event queue.
type Request struct {
	pending  Pending
	origin   *Origin
	answered atomic.Bool
}

// New wraps p.
func New(p Pending, origin *Origin) *Request { return &Request{pending: p, origin: origin} }

// Origin returns the listener's side, or nil for a request that no listener made.
func (r *Request) Origin() *Origin {
	if r == nil {
		return nil
	}
	return r.origin
}

// Peer names the dialler.
func (r *Request) Peer() string {
	if r.Origin() == nil {
		return ""
	}
	return r.pending.Peer()
}

// Data returns the dialler's private data.
func (r *Request) Data() []byte {
	if r.Origin() == nil {
		return nil
	}
	return r.pending.Data()
}

// Claim hands the connection to the one caller that will answer it with data.
func (r *Request) Claim(data []byte) (Pending, error) {
	if r.Origin() == nil {
		return nil, fault.Invalid("the request did not come from a listener")
	}
	if err := CheckData(data, r.origin.MaxData); err != nil {
		return nil, err
	}
	if r.answered.Swap(true) {
		return nil, fault.New(fault.ErrInvalid, "the request was answered already, or %w", fault.Closed("listener"))
	}
	r.origin.Answered(r)
	return r.pending, nil
}

// Reject turns the dialler away.
func (r *Request) Reject(data []byte) error {
	p, err := r.Claim(data)
	if err == nil {
		err = p.Reject(data)
	}
	if r.Origin() == nil {
		return err
	}
	return fault.Wrap(r.origin.Provider, "reject", r.Peer(), err)
}

// CheckData refuses private data above a provider's limit.
func CheckData(data []byte, limit int) error {
	if len(data) > limit {
		return fault.Invalid("%d bytes of private data exceed Info.MaxPrivateData (%d)", len(data), limit)
	}
	return nil
}
