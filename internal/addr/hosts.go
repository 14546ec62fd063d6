package addr

import "context"

// A record that was inserted by a host name follows it. It has the name of that host's first address, so that it is
// the same peer as one which dials from there. Once the host is found elsewhere, the address is free for its next owner.

// Hosts knows about host names. Its methods run without the lock.
type Hosts interface {
	// Followed returns the host name and port in a name that has resolved to canonical, or "" if there is none to follow.
	Followed(name, canonical string) string
	// HasLeft reports whether host is known to stand for canonical no more.
	HasLeft(ctx context.Context, host, canonical string) bool
}

// Follow has a new table follow host names.
func (t *Table) Follow(h Hosts) { t.hosts = h }

// Recheck takes a canonical name from the host name that has it, if that has moved. It runs without the lock.
func (t *Table) Recheck(ctx context.Context, canonical string) { t.recheck(ctx, canonical, "") }

func (t *Table) recheck(ctx context.Context, canonical, except string) {
	t.loop.Lock()
	r, host := t.byName[canonical], ""
	if r != nil {
		host = r.host
	}
	t.loop.Unlock()
	if host != "" && host != except && t.hosts.HasLeft(ctx, host, canonical) {
		t.loop.Lock()
		defer t.loop.Unlock()
		t.Reached(r, "")
	}
}

// Reached says that a dial of r's host name was answered at a canonical name.
func (t *Table) Reached(r *Record, canonical string) {
	if r.host != "" && canonical != r.name && t.byName[r.name] == r {
		delete(t.byName, r.name)
		r.moved.Store(true)
	}
}

// inserted returns the record for a user's name. Of several names for one address, the first decides what is followed.
func (t *Table) inserted(canonical, host string) *Record {
	r := t.byName[host]
	if r == nil {
		r = t.named(canonical)
	}
	if host != "" && r.inserts == 0 {
		r.host, t.byName[host] = host, r
	}
	return r
}
