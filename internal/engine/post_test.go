package engine_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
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

// A burst skips the checks of a send, which must not show. Each message starts with its number.
func TestABurstKeepsOrderCreditAndDestination(t *testing.T) {
	const count, odd = 200, 20
	for name, c := range map[string]struct {
		attr   fabric.EndpointAttr // of the receivers
		change func(op *fabric.Op, other av.Addr)
	}{
		"few messages": {attr: fabric.EndpointAttr{PeerEnvelopes: odd}},
		"few bytes":    {attr: fabric.EndpointAttr{PeerBytes: 8 * odd}},
		"another peer": {change: func(op *fabric.Op, other av.Addr) { op.Peer = other }},
		"another kind": {change: func(op *fabric.Op, _ av.Addr) { op.Kind = fabric.OpSendTagged }},
		"one that waits": {
			attr:   fabric.EndpointAttr{PeerBytes: 4000},
			change: func(op *fabric.Op, _ av.Addr) { op.Buf = append(op.Buf, make([]byte, 5000)...) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, memlink.Faults{Direct: true}, func(r *rig) {
				from := must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "a"}))
				var peers []av.Addr
				receivers := make(map[av.Addr]*fabric.Endpoint)
				for i, source := range []string{"b", "c"} {
					c.attr.Source = source
					ep := must(r.domains[i+1].OpenEndpoint(c.attr))
					peers = append(peers, must(from.AV().Insert(r.Context(), ep.Name())))
					receivers[peers[i]] = ep
					must(0, from.Send(r.Context(), nil, peers[i]))
					must(ep.Recv(r.Context(), nil, av.Any))
				}
				synctest.Wait()
				ops := make([]fabric.Op, count)
				for i := range ops {
					ops[i] = fabric.Op{Kind: fabric.OpSend, Peer: peers[0], Buf: []byte{byte(i), 7: 0}}
					if i == odd && c.change != nil {
						c.change(&ops[i], peers[1])
					}
					must(0, from.Post(&ops[i]))
				}
				pause(time.Second) // so that no credit returns in time to hide a send without it
				for i, op := range ops {
					kind := fabric.OpRecv
					if op.Kind == fabric.OpSendTagged {
						kind = fabric.OpRecvTagged
					}
					ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
					entry, err := receivers[op.Peer].Do(ctx, &fabric.Op{Kind: kind, Buf: make([]byte, len(op.Buf))})
					if cancel(); err != nil || !bytes.Equal(entry.Buf, op.Buf) {
						r.Fatalf("message %d arrived as %v, %v", i, entry.Buf[:min(1, len(entry.Buf))], err)
					}
				}
			})
		})
	}
}
