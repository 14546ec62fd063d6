package engine_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

func TestClosingARecvQueueUnderATransfer(t *testing.T) {
	for _, c := range []struct {
		name    string
		stalled bool
		want    error
	}{{"that finishes", false, nil}, {"that stalls", true, fabric.ErrClosed}} {
		t.Run(c.name, func(t *testing.T) {
			onRig(t, memlink.Faults{Delay: time.Millisecond, Capacity: 16 << 10}, func(r *rig) {
				shared := must(r.domains[1].OpenRecvQueue(fabric.RecvQueueAttr{}))
				from, to := r.connect(fabric.EndpointAttr{RecvQueue: shared, PeerTimeout: time.Hour})
				message, buf := bytes.Repeat([]byte{1}, 1<<20), make([]byte, 1<<20)
				must(0, shared.PostRecv(buf, nil))
				must(0, from.PostSend(message, av.Any, nil))
				for to.Stats().RxPosted > 0 {
					time.Sleep(time.Millisecond)
				}
				if c.stalled {
					r.hosts[0].Silence(time.Minute)
				}
				start := time.Now()
				must(0, shared.Close())
				if took := time.Since(start); took > 5*time.Second != c.stalled {
					r.Errorf("Close took %v", took)
				}
				var got [1]cq.Entry
				if n, err := shared.CQ().Poll(got[:]); n != 1 || !errors.Is(got[0].Err, c.want) {
					r.Errorf("after Close the queue has %d entries and says %v; the receive ended with %v", n, err, got[0].Err)
				}
			})
		})
	}
}
