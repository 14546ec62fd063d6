package addr

import (
	"sync/atomic"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Record is one name in a table. A handle points at its record, and records are never
// reused, so a stale handle cannot come to mean another peer.
type Record struct {
	name    string
	host    string      // the host name that it follows, or ""
	moved   atomic.Bool // that has left the address in name
	table   *Table
	index   int
	inserts int // by the user
	holds   int // by connections, and by messages that outlive theirs
	state   state
}

type state uint8

const (
	live    state = iota
	removed       // by the user
	expired       // never inserted, and no longer held
)

// Handle is what av.Addr is made of. Its zero value stands for any peer.
type Handle struct{ record *Record }

// Record returns the handle's record, or nil for any peer.
func (h Handle) Record() *Record { return h.record }

// Handle returns the record's handle.
func (r *Record) Handle() Handle { return Handle{r} }

// Name returns the canonical name, or the host name once that has moved. It needs no lock.
func (r *Record) Name() string {
	if r.moved.Load() {
		return r.host
	}
	return r.name
}

// Host returns the host name and port whose addresses are to be dialled, or "".
func (r *Record) Host() string { return r.host }

// Index is small and unique among a table's live records, so that an endpoint can keep
// its peers in a slice.
func (r *Record) Index() int { return r.index }

// Inserted reports whether the user has inserted this name, and so whether it may be dialled.
func (r *Record) Inserted() bool { return r.inserts > 0 }

// In reports whether r is a live record of t.
func (r *Record) In(t *Table) bool { return r.table == t && r.state == live }

// Why explains why r is not a live record of t.
func (r *Record) Why(t *Table) error {
	switch {
	case r.table != t:
		return fault.Invalid("the address belongs to another address vector")
	case r.state == removed:
		return fault.Invalid("the address was removed from its vector")
	}
	return fault.New(fault.ErrUnreachable,
		"its connection has ended and it was never inserted, so the address is now an %w; insert its name to dial it",
		fault.ErrInvalid)
}
