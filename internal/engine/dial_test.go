package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

func TestClosingADomainEndsItsDials(t *testing.T) {
	onRig(t, memlink.Faults{}, func(r *rig) {
		l := must(r.domains[1].Fabric().Listen(fabric.ListenAttr{Source: "listener"}))
		dialled := make(chan error)
		go func() {
			_, _, err := r.domains[0].Dial(r.Context(), l.Name(), nil, fabric.EndpointAttr{})
			dialled <- err
		}()
		must(l.Next(r.Context()))
		start := time.Now()
		must(0, r.domains[0].Close())
		if err := <-dialled; !errors.Is(err, fabric.ErrClosed) || time.Since(start) > time.Second {
			r.Errorf("the dial ended %v after Close, with %v", time.Since(start), err)
		}
	})
}

// The inject dials, which forgets the loss, and has no result of its own to end the exchange.
func TestAReplyFromALostPeerIsNotAwaitedForEver(t *testing.T) {
	onRig(t, memlink.Faults{}, func(r *rig) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		client := must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "client"}))
		server := must(client.AV().Insert(ctx, must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "server"})).Name()))
		must(client.Do(ctx, &fabric.Op{Kind: fabric.OpSend, Flags: fabric.Delivery, Peer: server}))
		r.hosts[1].Kill(false)
		must(client.EQ().Wait(ctx))
		for range 2 {
			must(0, client.Inject(ctx, nil, server))
			if _, err := client.Recv(ctx, nil, server); !errors.Is(err, fabric.ErrUnreachable) {
				r.Errorf("the receive ended with %v", err)
			}
		}
	})
}

// An end that sent before the other had chosen could lose that with the connection which is dropped.
func TestCrossedDialsEndInOneConnectionAndNoLoss(t *testing.T) {
	for seed := range uint64(100) {
		onRig(t, memlink.Faults{Seed: seed, Delay: time.Millisecond}, func(r *rig) {
			ends := []*fabric.Endpoint{
				must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "a"})),
				must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "b"})),
			}
			for i, ep := range ends {
				must(0, ep.TryInject(nil, must(ep.AV().Insert(r.Context(), ends[1-i].Name()))))
			}
			pause(time.Second)
			for _, ep := range ends {
				if s := ep.Stats(); s.KeptMessages != 1 || s.Connections != 1 || s.Connects != 1 || s.Losses != 0 {
					r.Fatalf("with seed %d, %s has %+v", seed, ep.Name(), s)
				}
			}
		})
	}
}
