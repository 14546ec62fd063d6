// Package addr is the inside of an address vector.
package addr

import (
	"context"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/progress"
)

// Resolver turns what a user typed into a provider's canonical name. It runs without the lock.
type Resolver func(ctx context.Context, name string) (string, error)

// User is an endpoint that keeps state for a table's records.
type User interface {
	// Removed says, under the lock, that the user has removed r. Its index is free afterwards.
	Removed(r *Record)
}

// EagerUser is a User that must know of a peer before anything is addressed to it.
type EagerUser interface {
	User
	// Inserted says, under the lock, that the user has inserted r, or had done so before Join.
	Inserted(r *Record)
}

// Table maps names to records. Insert, Remove, Lookup and Close take the loop's lock; the
// other methods need it.
type Table struct {
	loop     *progress.Loop
	provider string
	resolve  Resolver
	hosts    Hosts              // or nil
	byName   map[string]*Record // by canonical name, and by host name
	indexes  int
	spare    []int
	users    map[User]struct{}
	closed   bool
}

var errNotOpened = fault.Invalid("this address vector was never opened; get one from a Domain")

// New returns an empty table with room for about size names.
func New(loop *progress.Loop, provider string, resolve Resolver, size int) *Table {
	const mostReserved = 1 << 16
	return &Table{
		loop: loop, provider: provider, resolve: resolve,
		byName: make(map[string]*Record, min(size, mostReserved)),
		users:  make(map[User]struct{}),
	}
}

// Loop returns the loop whose lock guards the table, and needs no lock itself.
func (t *Table) Loop() *progress.Loop { return t.loop }

// Closed reports whether the table or its domain is closed.
func (t *Table) Closed() bool { return t.closed || t.loop.Closed() }

// Join subscribes u to removals, and an EagerUser to insertions too.
func (t *Table) Join(u User) {
	t.users[u] = struct{}{}
	if eager, ok := u.(EagerUser); ok {
		for name, r := range t.byName {
			if r.Inserted() && name == r.Name() {
				eager.Inserted(r)
			}
		}
	}
}

// Leave undoes Join.
func (t *Table) Leave(u User) { delete(t.users, u) }

// Insert resolves name and counts one more insertion of it.
func (t *Table) Insert(ctx context.Context, name string) (Handle, error) {
	if t == nil || t.loop == nil {
		return Handle{}, errNotOpened
	}
	if ctx == nil {
		return Handle{}, fault.Invalid("Insert needs a context")
	}
	canonical, err := t.resolve(ctx, name)
	if err != nil {
		return Handle{}, fault.Wrap(t.provider, "insert", name, err)
	}
	host := ""
	if t.hosts != nil {
		host = t.hosts.Followed(name, canonical)
		t.recheck(ctx, canonical, host)
	}
	t.loop.Lock()
	defer t.loop.Unlock()
	if t.Closed() {
		return Handle{}, fault.Wrap(t.provider, "insert", name, fault.Closed("address vector"))
	}
	r := t.inserted(canonical, host)
	if r.inserts++; r.inserts == 1 {
		for u := range t.users {
			if eager, ok := u.(EagerUser); ok {
				eager.Inserted(r)
			}
		}
	}
	return r.Handle(), nil
}

// Remove undoes one Insert.
func (t *Table) Remove(h Handle) error {
	if t == nil || t.loop == nil {
		return errNotOpened
	}
	t.loop.Lock()
	defer t.loop.Unlock()
	r := h.record
	if err := t.check(r); err != nil {
		return fault.Wrap(t.provider, "remove", "", err)
	}
	if r.inserts == 0 {
		return fault.Wrap(t.provider, "remove", r.Name(), fault.Invalid("the address was never inserted"))
	}
	if r.inserts--; r.inserts == 0 {
		t.unname(r, removed)
		for u := range t.users {
			u.Removed(r)
		}
		t.spare = append(t.spare, r.index)
	}
	return nil
}

// Lookup returns the name of h, even if it is the source of a connection that has ended.
func (t *Table) Lookup(h Handle) (string, error) {
	if t == nil || t.loop == nil {
		return "", errNotOpened
	}
	t.loop.Lock()
	defer t.loop.Unlock()
	r := h.record
	if r == nil || r.table != t || r.state != expired || t.Closed() {
		if err := t.check(r); err != nil {
			return "", fault.Wrap(t.provider, "look up", "", err)
		}
	}
	return r.Name(), nil
}

func (t *Table) check(r *Record) error {
	switch {
	case t.Closed():
		return fault.Closed("address vector")
	case r == nil:
		return fault.Invalid("av.Any names no peer")
	case !r.In(t):
		return r.Why(t)
	}
	return nil
}

// Close ends insertions and look-ups. Endpoints go on using the addresses that they have.
func (t *Table) Close() error {
	if t == nil || t.loop == nil {
		return errNotOpened
	}
	t.loop.Lock()
	defer t.loop.Unlock()
	t.closed = true
	return nil
}

// Find returns the live record of a canonical name, or nil.
func (t *Table) Find(name string) *Record { return t.byName[name] }

// Hold returns the record of a canonical name, and keeps it live until Release, unless the
// user inserts and removes it. A later Insert of the name gives the same record.
func (t *Table) Hold(name string) *Record {
	r := t.named(name)
	r.holds++
	return r
}

// HoldApart is Hold for a second peer that claims a name in use. Insert never finds the record.
func (t *Table) HoldApart(name string) *Record {
	r := t.newRecord(name)
	r.holds++
	return r
}

// Release undoes one Hold.
func (t *Table) Release(r *Record) {
	if r.holds--; r.holds == 0 && r.inserts == 0 && r.state == live {
		t.unname(r, expired)
		t.spare = append(t.spare, r.index)
	}
}

func (t *Table) named(name string) *Record {
	r := t.byName[name]
	if r == nil {
		r = t.newRecord(name)
		t.byName[name] = r
	}
	return r
}

func (t *Table) newRecord(name string) *Record {
	r := &Record{name: name, table: t, index: t.indexes}
	if n := len(t.spare); n > 0 {
		r.index, t.spare = t.spare[n-1], t.spare[:n-1]
	} else {
		t.indexes++
	}
	return r
}

func (t *Table) unname(r *Record, s state) {
	r.state = s
	for _, name := range [...]string{r.name, r.host} {
		if t.byName[name] == r {
			delete(t.byName, name)
		}
	}
}
