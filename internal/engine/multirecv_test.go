package engine_test

import (
	"testing"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

// They take no room, so they could grow the queue of a sleeping program without end.
func TestEmptyMessagesUseUpAMultiRecvBuffer(t *testing.T) {
	const size, sent = 100, 1000
	onRig(t, memlink.Faults{}, func(r *rig) {
		from, to := r.connect(fabric.EndpointAttr{})
		must(0, to.Post(&fabric.Op{Kind: fabric.OpRecv, Flags: fabric.MultiRecv, Buf: make([]byte, size)}))
		for range sent {
			must(from.Do(r.Context(), &fabric.Op{Kind: fabric.OpSend, Flags: fabric.Delivery}))
		}
		got := make([]cq.Entry, sent)
		got = got[:must(to.RxCQ().Poll(got))]
		if kept := to.Stats().KeptMessages; len(got) != size || got[size-1].Flags != cq.Recv|cq.Released || kept != sent-size {
			r.Errorf("a buffer of %d bytes took %d messages, and %d are kept", size, len(got), kept)
		}
	})
}
