// Package harness is the paired benchmark programs: their flags, start-up, timed loops and results.
//
// On tcp and udp the two ends exchange exactly what libfabric's C programs do, so either may be one of
// those. Nothing is negotiated. On other providers, names and regions travel as text.
package harness

import (
	"io"

	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all" // a program runs on whichever FI_PROVIDER names
)

// pattern is a program's traffic.
type pattern int

const (
	utility pattern = iota // fi_pingpong, whose flags and start-up are unlike the rest
	pingPong
	bandwidth
	rmaPingPong
	rmaBandwidth
	threaded
)

func (p pattern) rma() bool      { return p == rmaPingPong || p == rmaBandwidth }
func (p pattern) windowed() bool { return p == bandwidth || p == rmaBandwidth }

// Program is one of the benchmarks.
type Program struct {
	name, about      string
	pattern          pattern
	endpoint         fabric.EndpointType
	tagged, counters bool
}

// The programs.
var (
	PingPong = Program{name: "fi_pingpong", pattern: utility,
		about: "Round trips of messages, as a first test of a provider."}
	MsgPingPong = Program{name: "fi_msg_pingpong", pattern: pingPong, endpoint: fabric.MSG,
		about: "Latency of messages on a connected endpoint."}
	RDMPingPong = Program{name: "fi_rdm_pingpong", pattern: pingPong,
		about: "Latency of messages on an RDM endpoint."}
	RDMTaggedPingPong = Program{name: "fi_rdm_tagged_pingpong", pattern: pingPong, tagged: true,
		about: "Latency of tagged messages on an RDM endpoint."}
	RDMCounterPingPong = Program{name: "fi_rdm_cntr_pingpong", pattern: pingPong, counters: true,
		about: "Latency of messages on an RDM endpoint, completed through counters."}
	DgramPingPong = Program{name: "fi_dgram_pingpong", pattern: pingPong, endpoint: fabric.DGRAM,
		about: "Latency of datagrams."}
	MsgBandwidth = Program{name: "fi_msg_bw", pattern: bandwidth, endpoint: fabric.MSG,
		about: "Bandwidth of messages on a connected endpoint."}
	RDMBandwidth = Program{name: "fi_rdm_bw", pattern: bandwidth,
		about: "Bandwidth of messages on an RDM endpoint."}
	RDMTaggedBandwidth = Program{name: "fi_rdm_tagged_bw", pattern: bandwidth, tagged: true,
		about: "Bandwidth of tagged messages on an RDM endpoint."}
	RDMThreadedBandwidth = Program{name: "fi_rdm_bw_mt", pattern: threaded,
		about: "Bandwidth of messages between several threads, each with its own domain."}
	RMAPingPong = Program{name: "fi_rma_pingpong", pattern: rmaPingPong,
		about: "Latency of remote writes or reads."}
	RMABandwidth = Program{name: "fi_rma_bw", pattern: rmaBandwidth,
		about: "Bandwidth of remote writes or reads. Both ends run write and read at once; only the client runs writedata."}
)

// All lists the programs.
func All() []Program {
	return []Program{
		PingPong, MsgPingPong, RDMPingPong, RDMTaggedPingPong, RDMCounterPingPong, DgramPingPong,
		MsgBandwidth, RDMBandwidth, RDMTaggedBandwidth, RDMThreadedBandwidth, RMAPingPong, RMABandwidth,
	}
}

// Name returns the name of the program's command.
func (p Program) Name() string { return p.name }

// Needs returns the endpoint type and the capabilities that the program asks for, given these arguments.
func (p Program) Needs(args []string) (fabric.EndpointType, fabric.Caps, error) {
	o, err := p.parse(args, io.Discard)
	return o.endpoint, o.caps(), err
}
