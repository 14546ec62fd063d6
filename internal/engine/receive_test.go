package engine_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

// An unexpected message needs no room among the posted receives, so its arrival ends the wait for some.
func TestAReceiveThatWaitsForRoomTakesItsMessage(t *testing.T) {
	for name, alias := range map[string]string{"when it arrives": "", "when its sender is recognised": "/alias"} {
		onRig(t, memlink.Faults{}, func(r *rig) {
			from := must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "a"}))
			to := must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "b", RxDepth: 1}))
			sender := must(to.AV().Insert(r.Context(), from.Name()+alias))
			must(0, to.Post(&fabric.Op{Kind: fabric.OpRecvTagged}))
			ctx, stop := context.WithCancel(r.Context())
			defer stop()
			ended := make(chan error, 1)
			go func() {
				_, err := to.Recv(ctx, nil, sender)
				ended <- err
			}()
			synctest.Wait()
			must(from.Do(ctx, &fabric.Op{Kind: fabric.OpSend, Flags: fabric.Delivery, Peer: must(from.AV().Insert(ctx, to.Name()))}))
			if synctest.Wait(); alias != "" {
				must(0, from.PostRecv(nil, av.Any, nil))
				must(0, to.Send(ctx, nil, sender))
			}
			if synctest.Wait(); len(ended) == 0 {
				r.Errorf("it is not woken %s", name)
			} else if err := <-ended; err != nil {
				r.Errorf("%s: %v", name, err)
			}
		})
	}
}

func TestANameThatIsRemovedAndInsertedAgainStillMeansItsPeer(t *testing.T) {
	onRig(t, memlink.Faults{Alias: true}, func(r *rig) { // so that the peer has another name left
		ctx := r.Context()
		from := must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "a"}))
		to := must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "b"}))
		must(from.Do(ctx, &fabric.Op{Kind: fabric.OpSend, Flags: fabric.Delivery, Peer: must(from.AV().Insert(ctx, to.Name()))}))
		must(0, to.AV().Remove(must(to.AV().Insert(ctx, from.Name()))))
		must(0, to.PostRecv(nil, must(to.AV().Insert(ctx, from.Name())), nil))
		if s := to.Stats(); s.KeptMessages != 0 || s.Peers != 1 {
			r.Errorf("%d messages are kept, and there are %d peers", s.KeptMessages, s.Peers)
		}
	})
}

func TestAReceiveGivesUpWhatItAllocatedForAMessageThatWasCutOff(t *testing.T) {
	const size = 32 << 20
	message := make([]byte, size)
	inUse := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	onRig(t, memlink.Faults{Delay: time.Millisecond, Capacity: 1}, func(r *rig) {
		from := must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "a"}))
		to := must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "b"}))
		must(0, to.Post(&fabric.Op{Kind: fabric.OpRecv, MaxAlloc: size}))
		before := inUse()
		must(0, from.PostSend(message, must(from.AV().Insert(r.Context(), to.Name())), nil))
		if pause(50 * time.Millisecond); inUse()-before < size/2 || to.Stats().MessagesReceived > 0 {
			r.Fatalf("the message is not half-way: %+v", to.Stats())
		}
		r.hosts[0].Cut(r.hosts[1], 0)
		if pause(time.Second); inUse()-before > size/2 || to.Stats().RxPosted != 1 {
			r.Errorf("%d more bytes are in use, and %d receives are posted", inUse()-before, to.Stats().RxPosted)
		}
	})
	runtime.KeepAlive(message)
}
