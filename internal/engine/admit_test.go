package engine_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

func TestMaxPeersCountsDialsThatAreBeingAnswered(t *testing.T) {
	const limit, dials = 3, 40
	synctest.Test(t, func(t *testing.T) {
		ctx, network := t.Context(), memlink.New(memlink.Faults{Delay: time.Millisecond})
		defer network.Close()
		f := must(fabric.OpenFabric(must(fabric.GetInfo(ctx, fabric.Hints{Provider: memlink.Provider, Domain: network.NewHost().Domain()}))[0]))
		d := must(f.OpenDomain(fabric.DomainAttr{}))
		server := must(d.OpenEndpoint(fabric.EndpointAttr{Source: "server", MaxPeers: limit}))
		var clients sync.WaitGroup
		for i := range dials {
			clients.Go(func() {
				ep := must(d.OpenEndpoint(fabric.EndpointAttr{Source: fmt.Sprint("client", i)}))
				if err := ep.Send(ctx, nil, must(ep.AV().Insert(ctx, server.Name()))); err != nil && !errors.Is(err, fabric.ErrRejected) {
					t.Error(err)
				}
			})
		}
		clients.Wait()
		if peers := server.Stats().Peers; peers != limit {
			t.Errorf("%d peers got in, and MaxPeers is %d", peers, limit)
		}
		must(0, f.Close())
	})
}
