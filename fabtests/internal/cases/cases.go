// Package cases holds the conformance cases, a file for each group. Package stage says how they run.
package cases

import (
	"slices"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

// All returns every case.
func All() []stage.Case {
	return slices.Concat(
		discoveryCases, addressCases, connectCases, peerCases,
		messageCases, taggedCases, multiRecvCases, recvQueueCases, flowCases, queueCases, cancelCases,
		rmaCases, regionCases, atomicCases, deviceCases,
		closeCases, failureCases, operatorCases, silenceCases, stoppedCases, misuseCases, resourceCases, systemCases,
	)
}

type (
	side = stage.Side
	end  = stage.End
	op   = fabric.Op
	attr = fabric.EndpointAttr
)

// The sets of endpoint types.
var (
	rdm         = []fabric.EndpointType{fabric.RDM}
	msg         = []fabric.EndpointType{fabric.MSG}
	dgram       = []fabric.EndpointType{fabric.DGRAM}
	reliable    = []fabric.EndpointType{fabric.RDM, fabric.MSG}
	unconnected = []fabric.EndpointType{fabric.RDM, fabric.DGRAM}
	everyType   = []fabric.EndpointType{fabric.RDM, fabric.MSG, fabric.DGRAM}
)

// The capabilities that most cases start from.
const (
	ordered   = fabric.CapMsg | fabric.CapReliable
	tagged    = ordered | fabric.CapTagged
	sendFirst = ordered | fabric.CapSendFirst
	rma       = ordered | fabric.CapRMA
)

const (
	kib = 1 << 10
	mib = 1 << 20

	// moment is how long a case waits to see that something does not happen. On a loaded machine that
	// can miss a fault, but cannot fail a provider that has none.
	moment = 50 * time.Millisecond
)

// sizes lists sizes on both sides of each threshold at which a provider may change its protocol.
func sizes(s *side) []int {
	all := []int{0, 1, 63, 64, 65, 1000, s.Info.InjectSize, s.Info.InjectSize + 1, 5*mib + 3}
	for _, threshold := range []int{4 * kib, 8 * kib, 16 * kib, 32 * kib, 64 * kib, 256 * kib, 4 * mib} {
		all = append(all, threshold-1, threshold, threshold+1)
	}
	return fitted(s, all...)
}

// someSizes has one size for each protocol.
func someSizes(s *side) []int { return fitted(s, 8, 5*kib, 40*kib, 600*kib) }

func fitted(s *side, sizes ...int) []int {
	for i := range sizes {
		sizes[i] = s.Fit(sizes[i])
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

func pattern(seed, size int) []byte { return stage.Pattern(seed, size) }
func room(size int) []byte          { return make([]byte, size) }

func send(buf []byte) op { return op{Kind: fabric.OpSend, Buf: buf} }
func recv(buf []byte) op { return op{Kind: fabric.OpRecv, Buf: buf} }

func sendTagged(tag uint64, buf []byte) op { return op{Kind: fabric.OpSendTagged, Tag: tag, Buf: buf} }
func recvTagged(tag uint64, buf []byte) op { return op{Kind: fabric.OpRecvTagged, Tag: tag, Buf: buf} }

func write(r fabric.Remote, offset int, buf []byte) op {
	return op{Kind: fabric.OpWrite, Remote: r, Offset: uint64(offset), Buf: buf}
}

func read(r fabric.Remote, offset int, buf []byte) op {
	return op{Kind: fabric.OpRead, Remote: r, Offset: uint64(offset), Buf: buf}
}

func with(flags fabric.Flags, o op) op {
	o.Flags |= flags
	return o
}

func via(peer av.Addr, o op) op {
	o.Peer = peer
	return o
}

// expect runs a receive into a buffer that just fits, and checks what it got.
func expect(s *side, e *end, o op, want []byte) {
	o.Buf = room(len(want))
	s.Bytes("the message", e.Run(o).Buf, want)
}

// greet is a few steps that pass one message each way.
func greet(s *side, e *end) {
	hello := []byte("hello")
	e.Start(recv(room(len(hello))), "greeting")
	s.Sync()
	s.A(func() { e.Run(send(hello)) })
	s.B(func() { e.Run(send(hello)) })
	entry := e.Rx()
	s.Ended(entry, "greeting", nil)
	s.Bytes("the greeting", entry.Buf, hello)
	s.Sync()
}

// acknowledged is a step after which the sides are connected, and A knows that all it sent has arrived.
func acknowledged(s *side, e *end) {
	s.Both(func() { e.Run(with(fabric.Delivery, send(nil))) }, func() { e.Run(recv(nil)) })
}
