package engine_test

import (
	"errors"
	"testing"
	"testing/synctest"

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
