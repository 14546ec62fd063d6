package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

// The endpoints of a domain share one timer, which the hastier sets again each time that it is used.
func TestSilenceIsTimedBesideAShorterPeerTimeout(t *testing.T) {
	const timeout, step = 10 * time.Second, 250 * time.Millisecond
	onRig(t, memlink.Faults{}, func(r *rig) {
		ctx := r.Context()
		_, patient := r.connect(fabric.EndpointAttr{PeerTimeout: timeout})
		hasty := must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "hasty", PeerTimeout: timeout / 100}))
		self := must(hasty.AV().Insert(ctx, hasty.Name()))
		must(0, patient.Send(ctx, nil, av.Any))
		r.hosts[0].Silence(time.Hour)
		must(0, patient.PostRecv(nil, av.Any, nil))
		start := time.Now()
		var got [1]cq.Entry
		for must(patient.RxCQ().Poll(got[:])) == 0 {
			must(0, hasty.Send(ctx, nil, self))
			time.Sleep(step)
		}
		if took := time.Since(start); !errors.Is(got[0].Err, fabric.ErrUnreachable) || took < timeout/2 || took > timeout {
			r.Errorf("the receive ended after %v, with %v", took, got[0].Err)
		}
	})
}

// Where a name cannot be verified, only a ping shows that its earlier owner is gone.
func TestNamePassesToASuccessorWhileNothingIsSent(t *testing.T) {
	onRig(t, memlink.Faults{Unverified: true}, func(r *rig) {
		ctx := r.Context()
		server := must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "server"}))
		greet := func(d *fabric.Domain) *fabric.Endpoint {
			client := must(d.OpenEndpoint(fabric.EndpointAttr{Source: "client"}))
			must(0, client.Send(ctx, nil, must(client.AV().Insert(ctx, server.Name()))))
			must(server.Recv(ctx, nil, av.Any))
			time.Sleep(time.Second)
			return client
		}
		greet(r.domains[1])
		r.hosts[1].Kill(true)
		successor := greet(r.domains[2])
		time.Sleep(time.Minute)
		op := fabric.Op{Kind: fabric.OpSend, Flags: fabric.Delivery, Peer: must(server.AV().Insert(ctx, successor.Name()))}
		if _, err := server.Do(ctx, &op); err != nil {
			r.Error(err)
		}
	})
}
