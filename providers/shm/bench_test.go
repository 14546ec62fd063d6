//go:build linux

package shm

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

// One goroutine plays both ends, so this is the processor's time for a message, with no wait for the other core.
func BenchmarkMessageCost(b *testing.B) {
	from, to := open(b, ""), open(b, "")
	carry(b, from, to.Name(), to, 1)
	peer, sent, got := insert(b, from, to.Name()), make([]byte, 64), make([]byte, 64)
	var entry [1]cq.Entry
	b.ReportAllocs()
	for b.Loop() {
		if to.PostRecv(got, av.Any, nil) != nil || from.TryInject(sent, peer) != nil {
			b.Fatal("a post failed")
		}
		_, _ = from.TxCQ().Poll(entry[:])
		for n := 0; n == 0; {
			n, _ = to.RxCQ().Poll(entry[:])
		}
	}
}

func BenchmarkWriteAmongRegions(b *testing.B) {
	for _, count := range []int{1000, 10000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			from, to := open(b, ""), open(b, "")
			remotes := make([]fabric.Remote, count)
			for _, i := range rand.Perm(count) {
				region, err := to.Domain().Alloc(4096, fabric.RegionAttr{RemoteWrite: true})
				check(b, err)
				b.Cleanup(func() { check(b, region.Close()) })
				remotes[i] = region.Remote()
			}
			op, next := fabric.Op{Kind: fabric.OpWrite, Peer: insert(b, from, to.Name()), Buf: make([]byte, 64)}, 0
			write := func() {
				op.Remote, next = remotes[next], (next+1)%count
				if _, err := from.Do(b.Context(), &op); err != nil {
					b.Fatal(err)
				}
			}
			for range 3 * count { // to ask for each mapping, and to fault it in
				write()
			}
			b.ReportAllocs()
			for b.Loop() {
				write()
			}
		})
	}
}
