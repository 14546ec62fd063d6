package driver

import (
	"slices"
	"sync"

	"github.com/go-ofi/gofabric/internal/settings"
)

// Order lists the providers as they are tried by default, which is the same on every host so
// that two unlike hosts agree.
var Order = []string{"tcp", "verbs", "ofi", "shm", "udp", "auto"}

// Bridge is the provider that is asked for names that no other has.
const Bridge = "ofi"

// Registration is what a provider's package says of itself when it is imported.
type Registration struct {
	Name string
	// Provider is nil if it is not built in or not possible on this system. Missing then says
	// why, and what to do.
	Provider Provider
	Missing  error
	Settings []settings.Setting
	// Extends is the provider whose names this one has, or "". Such a provider is used only when it is asked for.
	Extends string
}

var registry struct {
	sync.Mutex
	all []Registration
}

// Register adds a provider.
func Register(r Registration) {
	registry.Lock()
	defer registry.Unlock()
	registry.all = append(registry.all, r)
	slices.SortStableFunc(registry.all, func(a, b Registration) int { return rank(a.Name) - rank(b.Name) })
}

func rank(name string) int {
	if i := slices.Index(Order, name); i >= 0 {
		return i
	}
	return len(Order)
}

// Registered returns the providers in their default order.
func Registered() []Registration {
	registry.Lock()
	defer registry.Unlock()
	return slices.Clone(registry.all)
}

// Lookup finds a provider by its name.
func Lookup(name string) (Registration, bool) {
	for _, r := range Registered() {
		if r.Name == name {
			return r, true
		}
	}
	return Registration{}, false
}
