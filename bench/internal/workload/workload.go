//go:build linux

// Package workload holds the measurements that no fabtests program makes, and the baselines that use no
// fabric at all. Each runs as two processes, a server and a client.
package workload

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"
)

// Pattern is what the two ends do.
type Pattern string

// The patterns.
const (
	PingPong   Pattern = "pingpong"   // each lane has one message in flight
	Stream     Pattern = "stream"     // one way, with a short answer to every window
	Bulk       Pattern = "bulk"       // one way, with one answer at the end
	Paced      Pattern = "paced"      // a ping-pong at a steady rate
	ManyPeers  Pattern = "manypeers"  // one polling endpoint answers Lanes others
	Collective Pattern = "collective" // a barrier, or with a Size a reduction
	Idle       Pattern = "idle"       // one end waits in a receive, and the other sleeps

	// In these the client stops the server's process, and times one thing.
	Deadline      Pattern = "deadline"      // how long after its deadline a call returns
	RegionClose   Pattern = "regionclose"   // Region.Close under the server's writes
	StoppedSender Pattern = "stoppedsender" // a message's wait for Lanes receives that the server's have matched

	// These time a small round trip, beside Lanes transfers of Size.
	BesideReads  Pattern = "besidereads"
	BesideWrites Pattern = "besidewrites" // with Background
	BesideMapped Pattern = "besidemapped" // plain writes to Alloc memory, from another endpoint of the domain

	// Failover is the longest wait for one of a series of messages of Size, while the client runs Fault.
	Failover Pattern = "failover"

	// These use package rpc.
	Calls      Pattern = "calls"      // Lanes callers of an echo
	Puts       Pattern = "puts"       // calls whose server pulls Size bytes
	BesidePuts Pattern = "besideputs" // a small call, beside Lanes of those

	// These time one access of Size, in Pages pieces.
	WritePages Pattern = "write"
	ReadPages  Pattern = "read"
)

// calls is set by a file that is left out where another checkout lacks package rpc.
var calls = func(context.Context, Spec, func()) (Result, error) { return Result{}, errors.ErrUnsupported }

// Carrier is what moves the messages.
type Carrier string

// The carriers.
const (
	Posted   Carrier = "posted"   // an endpoint: post, then poll
	Blocking Carrier = "blocking" // an endpoint: Send and Recv
	Tagged   Carrier = "tagged"   // an endpoint: Do, with a tag for each lane
	Fabnet   Carrier = "fabnet"   // a net.Conn over a provider
	Socket   Carrier = "socket"   // a TCP socket on which the process spins
	TCP      Carrier = "tcp"      // a net.Conn
	Unix     Carrier = "unix"     // a net.Conn
)

// Window is the number of messages in a stream between answers.
const Window = 64

// Spec describes one run. Both ends get the same, apart from Server.
type Spec struct {
	Pattern    Pattern
	Carrier    Carrier
	Provider   string
	Addr       string // the server's
	ClientHost string // the client's address, without a port
	Server     bool
	AnyCard    bool // the ends are on two hosts, and no address confines them
	Encrypted  bool
	Identity   *Identity `json:",omitempty"` // if it is encrypted

	Size               int
	Warmup, Iterations int  // of each lane; for a stream, multiples of Window
	Lanes              int  // conversations at once; zero means one
	Percentiles        bool // repeat the timed loop, and time each round trip by itself
	Touch              bool // write all of each message before it is sent, and read all that arrives
	Garbage            bool // allocate for each message, over a live heap
	IdlePeers          int  // attached to the server besides the client
	Pages              int  // into which Size is scattered
	Apart              bool // BesideMapped makes its round trips in another domain, so that only the cores are shared

	IdleProvider string   `json:",omitempty"` // of the idle peers, if it is another
	Fault        []string `json:",omitempty"` // a command

	Ranks, Pair int  // of a collective, and which two of them these ends are
	Scatter     bool // a reduce-scatter, not an allreduce
}

// Result is what one end measured. Times are in microseconds for one transfer, which is half a round trip.
type Result struct {
	Usec        float64 // the mean
	P50, P99    float64
	Allocs      float64 // in each iteration
	Collections float64 // of garbage, in each second
	PeerKiB     float64 // resident, for each idle peer
	CPUPercent  float64 // of one core
	Transfer    float64 // the mean time of one of the transfers that a round trip runs beside
}

// Run is one end of a measurement. A server calls ready once a client can reach it.
func Run(ctx context.Context, s Spec, ready func()) (Result, error) {
	s.Lanes = max(s.Lanes, 1)
	switch s.Pattern {
	case PingPong:
		return overChannels(ctx, s, ready, pingPong)
	case Stream, Bulk:
		return overChannels(ctx, s, ready, stream)
	case Paced:
		return overChannels(ctx, s, ready, paced)
	case Idle:
		return overChannels(ctx, s, ready, idle)
	case Collective:
		return collective(ctx, s, ready)
	case ManyPeers:
		return manyPeers(ctx, s, ready)
	case Deadline:
		return withPeer(ctx, s, ready, pastDeadline)
	case RegionClose:
		return withPeer(ctx, s, ready, closeUnderWriter)
	case StoppedSender:
		return withPeer(ctx, s, ready, behindStoppedSender)
	case BesideReads, BesideWrites, BesideMapped:
		return withPeer(ctx, s, ready, beside)
	case Failover:
		return withPeer(ctx, s, ready, failOver)
	case Calls, Puts, BesidePuts:
		return calls(ctx, s, ready)
	case WritePages, ReadPages:
		return withPeer(ctx, s, ready, movePages)
	default:
		return Result{}, fmt.Errorf("unknown pattern %q", s.Pattern)
	}
}

// timed runs loop for the warm-up, and then on the clock. Each of its iterations is that many transfers.
func timed(s Spec, transfers int, loop func(iterations int) error) (Result, error) {
	if err := loop(s.Warmup); err != nil {
		return Result{}, err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	err := loop(s.Iterations)
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	iterations := float64(s.Iterations * s.Lanes)
	return Result{
		Usec:        microseconds(elapsed) / iterations / float64(transfers),
		Allocs:      float64(after.Mallocs-before.Mallocs) / iterations,
		Collections: float64(after.NumGC-before.NumGC) / elapsed.Seconds(),
	}, err
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// buffer returns memory that has been written. Fresh pages all map the kernel's one page of zeros, which
// would flatter a large copy.
func buffer(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i)
	}
	return b
}
