package engine_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

// rig is three hosts with a domain each, on a fake clock.
type rig struct {
	*testing.T
	hosts   [3]*memlink.Host
	domains [3]*fabric.Domain
}

func onRig(t *testing.T, faults memlink.Faults, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r, network := &rig{T: t}, memlink.New(faults)
		defer network.Close()
		for i := range r.hosts {
			r.hosts[i] = network.NewHost()
			f := must(fabric.OpenFabric(must(fabric.GetInfo(t.Context(), fabric.Hints{Provider: memlink.Provider, Domain: r.hosts[i].Domain()}))[0]))
			defer f.Close() //nolint:errcheck // tests lose messages on purpose
			r.domains[i] = must(f.OpenDomain(fabric.DomainAttr{}))
		}
		test(r)
	})
}

// connect returns the two ends of a MSG connection. The second has the attributes.
func (r *rig) connect(a fabric.EndpointAttr) (dialler, acceptor *fabric.Endpoint) {
	l := must(r.domains[1].Fabric().Listen(fabric.ListenAttr{Source: "listener"}))
	accepted := make(chan *fabric.Endpoint)
	go func() { accepted <- must(r.domains[1].Accept(must(l.Next(r.Context())), nil, a)) }()
	dialler, _, err := r.domains[0].Dial(r.Context(), l.Name(), nil, fabric.EndpointAttr{})
	must(0, errors.Join(err, l.Close()))
	return dialler, <-accepted
}
