package fabnet

import (
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/go-ofi/gofabric/fabric"
)

// maxDomains is the most that the connections on one interface are spread over. Each can keep a core busy.
const maxDomains = 8

// sharedDomain is a domain and the number of connections in it.
type sharedDomain struct {
	*fabric.Domain
	key   fabric.Info
	users int
}

var domains = struct {
	sync.Mutex
	open map[fabric.Info][]*sharedDomain
}{open: make(map[fabric.Info][]*sharedDomain)}

// acquireDomain returns a domain for one more connection: a new one while there are cores for it, and after
// that the least used.
func acquireDomain(info fabric.Info) (*sharedDomain, error) {
	key := info
	key.Source, key.Dest = "", ""
	domains.Lock()
	defer domains.Unlock()
	open := domains.open[key]
	if len(open) >= min(runtime.GOMAXPROCS(0), maxDomains) {
		d := slices.MinFunc(open, func(a, b *sharedDomain) int { return cmp.Compare(a.users, b.users) })
		d.users++
		return d, nil
	}
	f, err := fabric.OpenFabric(info)
	if err != nil {
		return nil, err
	}
	d := &sharedDomain{key: key, users: 1}
	if d.Domain, err = f.OpenDomain(fabric.DomainAttr{}); err != nil {
		_ = f.Close()
		return nil, err
	}
	domains.open[key] = append(open, d)
	return d, nil
}

func (d *sharedDomain) release() {
	if d.leave() {
		_ = d.Fabric().Close() // it has no endpoint left that could fail
	}
}

func (d *sharedDomain) leave() (last bool) {
	domains.Lock()
	defer domains.Unlock()
	if d.users--; d.users > 0 {
		return false
	}
	domains.open[d.key] = slices.DeleteFunc(domains.open[d.key], func(other *sharedDomain) bool { return other == d })
	if len(domains.open[d.key]) == 0 {
		delete(domains.open, d.key)
	}
	return true
}
