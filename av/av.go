// Package av is the address vector (fid_av), which turns the names of peers into the
// handles that transfers use.
//
// A name is a string: "tcp://10.0.0.7:4000", "shm://cache", or "host:port" on any provider.
// Every method is safe for concurrent use.
package av

import (
	"context"

	"github.com/go-ofi/gofabric/internal/addr"
)

// Addr stands for one peer in one [Vector] (fi_addr_t). It is opaque and comparable. One that
// was removed, or belongs to another vector, gives fabric.ErrInvalid and never another peer.
type Addr addr.Handle

// Any is the zero Addr (FI_ADDR_UNSPEC). A receive from Any matches every sender. On a MSG
// endpoint it stands for the peer.
var Any Addr

// String returns the peer's name, or "any".
func (a Addr) String() string {
	if r := addr.Handle(a).Record(); r != nil {
		return r.Name()
	}
	return "any"
}

// Equal reports whether a == b, for comparison libraries that cannot see inside an Addr.
func (a Addr) Equal(b Addr) bool { return a == b }

// Attr configures a [Vector] (fi_av_attr).
type Attr struct {
	// Count is the number of names to make room for. It is no limit.
	Count int
}

// Vector holds the names of peers, for any number of endpoints of one domain. Get one from
// Domain.OpenAV or Endpoint.AV.
type Vector addr.Table

// Insert resolves name and returns its handle (fi_av_insert). It does not connect, so the peer
// need not exist yet. Insertions are counted: the same name gives the same handle, and lasts
// until it has been removed as often. A peer that connected before its name was inserted keeps
// its handle, its connection and its messages.
//
// On tcp the handle of a host name follows that name: each dial looks it up again, and tries all its addresses.
func (v *Vector) Insert(ctx context.Context, name string) (Addr, error) {
	h, err := (*addr.Table)(v).Insert(ctx, name)
	return Addr(h), err
}

// Remove undoes one Insert (fi_av_remove). After the last, receives directed at a end with
// fabric.ErrCanceled, and transmits that were accepted still go out.
func (v *Vector) Remove(a Addr) error { return (*addr.Table)(v).Remove(addr.Handle(a)) }

// Lookup returns the full name of a (fi_av_lookup). That has an address, unless a host name has moved from it.
func (v *Vector) Lookup(a Addr) (string, error) { return (*addr.Table)(v).Lookup(addr.Handle(a)) }

// Close ends the use of the vector's methods (fi_close). Endpoints that share it can still use
// the handles that it gave.
func (v *Vector) Close() error { return (*addr.Table)(v).Close() }
