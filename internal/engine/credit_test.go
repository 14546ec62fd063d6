package engine_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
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
