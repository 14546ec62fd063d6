//go:build linux

package shm

import (
	"testing"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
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
