//go:build ofi && linux && cgo

package ofi

import (
	"slices"
	"sync"

	"github.com/go-ofi/gofabric/internal/fault"
)

// C's shm does not map a peer in the same process. It borrows the peer's own mapping, which it finds in a list
// of names that only grows. So it would crash on a peer that has closed, and on the second bearer of a name.
// This file keeps it from meeting either.

// resident is a shared memory endpoint of this process.
type resident struct {
	name   string
	second bool // the name is in C's list for an earlier endpoint
	met    map[string]bool
	close  func() // set when it has moved out
}

var residents = struct {
	sync.Mutex
	mapped []*resident     // open in C
	spent  map[string]bool // the names whose first bearers have moved out
	// abandoned is the memory of reads that a peer may yet write to, however much later.
	abandoned [][]byte
}{spent: make(map[string]bool)}

func moveIn(name string) *resident {
	residents.Lock()
	defer residents.Unlock()
	r := &resident{name: name, second: residents.spent[name], met: make(map[string]bool)}
	residents.mapped = append(residents.mapped, r)
	return r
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
