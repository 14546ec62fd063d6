package engine_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/memlink"
)

func TestTheShortWaysKeepALoweredMaxMsgSize(t *testing.T) {
	const limit = 16
	onRig(t, memlink.Faults{Direct: true}, func(r *rig) {
		info := must(fabric.GetInfo(r.Context(), fabric.Hints{Provider: memlink.Provider, Domain: r.hosts[0].Domain()}))[0]
		info.MaxMsgSize = limit
		f := must(fabric.OpenFabric(info))
		defer func() { must(0, f.Close()) }()
		from := must(must(f.OpenDomain(fabric.DomainAttr{})).OpenEndpoint(fabric.EndpointAttr{Source: "a"}))
		to := must(from.AV().Insert(r.Context(), must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "b"})).Name()))
		remote := must(r.domains[1].Register(make([]byte, 2*limit), fabric.RegionAttr{RemoteRead: true, RemoteWrite: true})).Remote()
		for _, kind := range []fabric.OpKind{fabric.OpSend, fabric.OpWrite, fabric.OpRead} {
			must(from.Do(r.Context(), &fabric.Op{Kind: kind, Peer: to, Buf: make([]byte, limit), Remote: remote}))
			synctest.Wait()
			if _, err := from.Do(r.Context(), &fabric.Op{Kind: kind, Peer: to, Buf: make([]byte, limit+1), Remote: remote}); !errors.Is(err, fabric.ErrInvalid) {
				r.Errorf("a %v beyond MaxMsgSize: %v", kind, err)
			}
		}
	})
}

func TestATransmitsSourceIsTheAddressThatItWasGiven(t *testing.T) {
	onRig(t, memlink.Faults{Direct: true}, func(r *rig) {
		from := must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "a"}))
		name := must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "b"})).Name()
		remote := must(r.domains[1].Register(make([]byte, 8), fabric.RegionAttr{RemoteWrite: true})).Remote()
		names := []av.Addr{must(from.AV().Insert(r.Context(), name)), must(from.AV().Insert(r.Context(), name+"/alias"))}
		for _, kind := range []fabric.OpKind{fabric.OpSend, fabric.OpWrite} {
			for _, flags := range []fabric.Flags{fabric.Delivery, 0} { // the long way, and the short
				for _, to := range names {
					entry := must(from.Do(r.Context(), &fabric.Op{Kind: kind, Flags: flags, Peer: to, Buf: make([]byte, 8), Remote: remote}))
					if entry.Source != to {
						r.Errorf("a %v to %v, with flags %v, has the source %v", kind, to, flags, entry.Source)
					}
				}
			}
		}
		if peers := from.Stats().Peers; peers != 1 {
			r.Errorf("the two names are %d peers", peers)
		}
	})
}
