package engine_test

import (
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

// The ends leave the old link one after the other, and the first may by then be on one that cannot resume. In half of
// the runs only that end can dial.
func TestOldLinkBreaksAtAnyPointOfALastMove(t *testing.T) {
	for seed := range uint64(400) {
		onRig(t, memlink.Faults{Seed: seed, Delay: time.Millisecond, Resume: true, Moves: 1, Settles: true, Unverified: seed%2 == 1}, func(r *rig) {
			ctx := r.Context()
			a, b := must(r.domains[0].OpenEndpoint(fabric.EndpointAttr{Source: "a"})), must(r.domains[1].OpenEndpoint(fabric.EndpointAttr{Source: "b"}))
			toB := must(a.AV().Insert(ctx, b.Name()))
			must(0, a.Connect(ctx, toB))
			time.AfterFunc(time.Duration(seed)*20*time.Microsecond, func() { r.hosts[0].Cut(r.hosts[1], 0) })
			buf := make([]byte, 1)
			for i := range byte(20) {
				must(0, a.Send(ctx, []byte{i}, toB))
				must(0, b.Send(ctx, buf, must(b.Recv(ctx, buf, av.Any)).Source))
				if e, err := a.Recv(ctx, make([]byte, 1), toB); err != nil || e.Buf[0] != i {
					r.Fatalf("seed %d, message %d: got %v, %v", seed, i, e.Buf, err)
				}
			}
		})
	}
}
