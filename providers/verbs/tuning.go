//go:build verbs && cgo && linux

package verbs

import (
	"cmp"
	"math/bits"
	"time"

	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// What a link would like, if the device allows.
const (
	wantedRecvDepth   = 32
	wantedSendDepth   = 63
	wantedSharedDepth = 2048
	wantedReads       = 16
	// leastDepth keeps packets that only return credits from causing as many again.
	leastDepth = 8
)

const (
	maxChunk = 1 << 20
	// maxCoalesced is the size up to which a second copy costs less than a post of its own.
	maxCoalesced = 4 << 10
	// batchSize lets the frame that fills a batch still fit its second packet.
	batchSize = 2*(packet.Size-packet.HeaderLen) - maxCoalesced - wire.MaxHeaderLen
)

// tuning is what the settings and the device's limits come to.
type tuning struct {
	recvDepth   int // credits: the packets that a peer may send unanswered
	sendDepth   int // requests on a send queue, which has one more place for draining it
	sharedDepth int // 0 gives each link its own receive buffers
	readsIn     int
	readsOut    int
	inline      int
	retryDelay  int
	ackTimeout  int // 0 follows PeerTimeout
	tos         int // or -1
	// iWARP differs in three ways. A send that finds no buffer ends the connection, so buffers cannot
	// be shared. A request completes before it arrives. The sink of a read must allow remote writes.
	iWARP bool
}

func newTuning(d rdma.Device) (tuning, error) {
	inline, inlineErr := inlineSetting.Int(256, 0, 1<<16)
	retryDelay, delayErr := retryDelaySetting.Int(12, 0, 31)
	shares, sharesErr := sharedSetting.Bool(true)
	ackTimeout, ackErr := ackTimeoutSetting.Int(0, 1, 31)
	tos, tosErr := tosSetting.Int(-1, 0, 255)
	t := tuning{
		recvDepth: min(wantedRecvDepth, d.MaxWork, d.MaxCompletions/4),
		sendDepth: min(wantedSendDepth, d.MaxWork-1, d.MaxCompletions/4-1),
		readsIn:   min(wantedReads, d.MaxReadsIn), readsOut: min(wantedReads, d.MaxReadsOut),
		inline: inline, retryDelay: retryDelay, ackTimeout: ackTimeout, tos: tos, iWARP: d.IWARP,
	}
	if depth := min(wantedSharedDepth, d.MaxShared, d.MaxCompletions/2); shares && !d.IWARP && depth >= 2*slabBuffers {
		t.sharedDepth = depth
	}
	return t, cmp.Or(inlineErr, delayErr, sharesErr, ackErr, tosErr)
}

// ackTimeoutFor keeps the adapter, which tries 8 times, from giving up on a peer before the engine does. The least is
// the kernel's usual 0.5 s. The most is 17 s, since a lost packet can stall a connection for that long.
func (t tuning) ackTimeoutFor(peerTimeout time.Duration) int {
	const unit, least, most = 4096 * time.Nanosecond, 17, 22
	return cmp.Or(t.ackTimeout, min(max(bits.Len64(uint64(peerTimeout/10/unit)), least), most))
}

// suffices is false for a device without reliable connections or RDMA reads.
func (t tuning) suffices() bool {
	return min(t.recvDepth, t.sendDepth) >= leastDepth && min(t.readsIn, t.readsOut) > 0
}

// completionsPerLink counts every request, since all complete when a link fails.
func (t tuning) completionsPerLink() int {
	if t.sharedDepth > 0 {
		return t.sendDepth + 1
	}
	return t.sendDepth + 1 + t.recvDepth
}

// sinkAccess is what memory needs to be the destination of a read.
func (t tuning) sinkAccess() rdma.Access {
	if t.iWARP {
		return rdma.LocalWrite | rdma.RemoteWrite
	}
	return rdma.LocalWrite
}
