package engine_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
	"github.com/go-ofi/gofabric/internal/wire"
)

func TestAFullQueueAloneRunsNoTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		*mock = mockPeer{}
		f := must(fabric.OpenFabric(must(fabric.GetInfo(t.Context(), fabric.Hints{Provider: mockProvider, Type: fabric.MSG}))[0]))
		defer f.Close() //nolint:errcheck // the mock says no goodbye
		d := must(f.OpenDomain(fabric.DomainAttr{}))
		rx := must(d.OpenCQ(cq.Attr{Size: 1}))
		ep, _, err := d.Dial(t.Context(), "mock://peer", nil, fabric.EndpointAttr{RxCQ: rx, PeerEnvelopes: 1})
		must(0, must(ep, err).PostRecv(nil, av.Any, nil))
		mock.say(wire.Header{Kind: wire.Credit})
		synctest.Wait()
		mock.say(wire.Header{Kind: wire.Message})
		time.Sleep(time.Second)
		before := mock.flushes.Load()
		time.Sleep(time.Second)
		if n := mock.flushes.Load() - before; n != 0 || must(rx.Poll(make([]cq.Entry, 2))) != 1 {
			t.Errorf("an idle connection was served %d times in a second", n)
		}
	})
}

// Each message takes all of the default credit, so unless that grows the path is empty for a round trip after each.
func TestCreditGrowsForLongMessages(t *testing.T) {
	onRig(t, memlink.Faults{Delay: 50 * time.Millisecond}, func(r *rig) {
		ctx, buf := r.Context(), make([]byte, 4<<20)
		a, b := must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "a"})), must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "b"}))
		toB := must(a.AV().Insert(ctx, b.Name()))
		must(0, b.Connect(ctx, must(b.AV().Insert(ctx, a.Name())))) // here only a dialler learns the round trip
		for range 4 {
			must(0, b.PostRecv(make([]byte, len(buf)), av.Any, nil))
			must(0, a.Send(ctx, buf, toB))
			time.Sleep(time.Second)
		}
		for range 2 {
			must(0, a.PostSend(buf, toB, nil))
		}
		time.Sleep(time.Second)
		if held := b.Stats().KeptBytes; held != 2*len(buf) {
			r.Errorf("only %d bytes have been sent ahead", held)
		}
	})
}
