//go:build ofi && linux && cgo

package ofi

import (
	"maps"
	"slices"
	"sync"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// C's shm does not map a peer in the same process. It borrows the peer's own mapping, which it finds in a list
// of names that only grows. So it would crash on a peer that has closed, and on the second bearer of a name.
// This file keeps it from meeting either.

// resident is a shared memory endpoint of this process.
type resident struct {
	ep      *endpoint
	name    string
	second  bool // the name is in C's list for an earlier endpoint
	met     map[string]bool
	greeted map[*resident]bool // false while it is under way
	close   func()             // set when it has moved out
}

var residents = struct {
	sync.Mutex
	mapped []*resident     // open in C
	spent  map[string]bool // the names whose first bearers have moved out
	// abandoned is the memory of reads that a peer may yet write to, however much later.
	abandoned [][]byte
}{spent: make(map[string]bool)}

// openResident enters the list before C has the name, so that no neighbour takes it for another process's.
func (e *endpoint) openResident(source []byte) error {
	name, err := wordForm.fromRaw(source)
	if err != nil {
		return err
	}
	residents.Lock()
	r := &resident{ep: e, name: name, second: residents.spent[name], met: make(map[string]bool), greeted: make(map[*resident]bool)}
	residents.mapped = append(residents.mapped, r)
	residents.Unlock()

	if err = e.openAt(source); err == nil && e.name != name { // newer versions make up another
		e.closeC()
		err = explainOpen(libfabric.ErrBusy)
	}
	if err == nil {
		e.resident = r
		return nil
	}
	residents.Lock()
	defer residents.Unlock()
	residents.mapped = slices.DeleteFunc(residents.mapped, func(other *resident) bool { return other == r })
	return err
}

// mayTransmit reports whether C can be given a first transmit to a name. Within a process, C's handshake
// prepares only the way from the side that began it, and large transfers the other way then follow a wild
// pointer. So both sides begin it together.
func (r *resident) mayTransmit(name string) bool {
	residents.Lock()
	defer residents.Unlock()
	i := slices.IndexFunc(residents.mapped, func(other *resident) bool { return other.name == name })
	if i < 0 || residents.mapped[i] == r {
		return true
	}
	other := residents.mapped[i]
	done, begun := r.greeted[other]
	if !begun {
		r.greeted[other], other.greeted[r] = false, false
		go greet(r, other)
	}
	return done
}

// greeting is held by the one goroutine that may have two domains' locks.
var greeting sync.Mutex

func greet(a, b *resident) {
	greeting.Lock()
	defer greeting.Unlock()
	for _, d := range slices.Compact([]*domain{a.ep.domain, b.ep.domain}) {
		d.loop.Lock()
		defer d.loop.Unlock()
	}
	open := a.ep.c != nil && b.ep.c != nil
	if open {
		a.ep.knock(b.name)
		b.ep.knock(a.name)
		a.ep.poll()
		b.ep.poll()
	}
	residents.Lock()
	defer residents.Unlock()
	if !open && b.close != nil { // a's transmits to b time out
		return
	}
	a.greeted[b], b.greeted[a] = true, true
}

// knock begins C's handshake with a send, which C refuses until that is done.
func (e *endpoint) knock(name string) {
	raw, _ := wordForm.toRaw(name) // it is the name of an open endpoint
	if to, err := e.c.Insert(raw); err == nil {
		_ = e.c.Post(&libfabric.Request{Kind: driver.OpSend, Peer: to})
	}
}

// meet must allow a name before C hears of it.
func (r *resident) meet(name string) error {
	residents.Lock()
	defer residents.Unlock()
	here := slices.ContainsFunc(residents.mapped, func(other *resident) bool { return other.name == name })
	if residents.spent[name] || r.second && here {
		return fault.New(fault.ErrUnreachable,
			"C libfabric's shm cannot use a name within a process once an endpoint there has closed it; choose a new name")
	}
	r.met[name] = true
	return nil
}

// moveOut leaves the closing of C's endpoint to closeVacated.
func (r *resident) moveOut(closeC func()) {
	residents.Lock()
	defer residents.Unlock()
	r.close, residents.spent[r.name] = closeC, true
}

// closeVacated closes the endpoints that have moved out, and that no open one can refer to. It runs without
// any domain's lock.
func closeVacated() {
	residents.Lock()
	var vacated []*resident
	for _, r := range residents.mapped {
		if r.close != nil && !slices.ContainsFunc(residents.mapped, r.isKnownTo) {
			vacated = append(vacated, r)
		}
	}
	residents.mapped = slices.DeleteFunc(residents.mapped, func(r *resident) bool { return slices.Contains(vacated, r) })
	for _, r := range residents.mapped {
		maps.DeleteFunc(r.greeted, func(other *resident, _ bool) bool { return slices.Contains(vacated, other) })
	}
	residents.Unlock()
	for _, r := range vacated {
		r.close()
	}
}

func (r *resident) isKnownTo(other *resident) bool {
	return other.close == nil && (other.met[r.name] || r.met[other.name])
}

func abandon(mem []byte) {
	residents.Lock()
	defer residents.Unlock()
	residents.abandoned = append(residents.abandoned, mem)
}
