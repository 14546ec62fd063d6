package harness

import (
	"net"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

const (
	unset = -1

	defaultPort        = 9228
	defaultSidePort    = 3000
	defaultUtilityPort = 47592
	defaultTimeout     = 10 * time.Second
	defaultDgramLimit  = 5 * time.Second
)

// The words of -o and -c.
const (
	opWrite     = "write"
	opWriteData = "writedata"
	opRead      = "read"
	opMsg       = "msg"
	opTagged    = "tagged"

	waitSpin  = "spin"
	waitBlock = "sread"
)

// options is a program as its command line has adjusted it.
type options struct {
	Program
	args []string

	provider, fabricName, domain string
	// host is the server, and is empty there. source is this end's own address.
	host, source      string
	ownPort, peerPort int
	ipv6              bool
	anyEndpoint       bool // fi_pingpong was given no -e

	// The side socket is a plain TCP connection, for names, syncs or both.
	sideHost            string
	sidePort            int
	sideNames, sideSync bool

	sizes                      sizes
	iterations, warmup, window int
	operation, wait            string
	injectSize, minMsgSize     int
	threads                    int
	bothWays, lateReceives     bool
	verify, delivery, more     bool
	pageAlign                  bool
	heap, register, alloc      bool
	device                     string // empty for host memory
	deviceIndex                int

	timeout     time.Duration
	cores       []int
	expectError int

	local, localServer bool
	calibrates         bool // the iterations of each size are chosen by the time that they take

	format      report.Format
	plot        string
	percentiles bool
	debug       bool
}

func (p Program) defaults() *options {
	o := &options{
		Program: p, ownPort: unset, peerPort: defaultPort, sidePort: defaultSidePort,
		sizes: defaultSizes(), iterations: unset, warmup: 10, window: 64, injectSize: unset, threads: 1,
		timeout: defaultTimeout,
	}
	switch {
	case p.pattern == utility:
		o.iterations, o.warmup, o.peerPort, o.format = 10, 0, defaultUtilityPort, report.AckTable
		o.sideNames, o.sideSync = true, true
	case p.pattern == threaded:
		o.iterations, o.sideNames, o.sideSync, o.lateReceives = 1000, true, true, true
	case p.pattern.rma():
		o.operation = opWrite
	case p.endpoint == fabric.DGRAM:
		o.sideSync, o.timeout = true, defaultDgramLimit
	}
	return o
}

// resolve checks the flags against each other, and fills in what follows from them.
func (o *options) resolve() error {
	if o.wait == "" {
		o.wait = waitSpin
		// Two ends that spin on one core would pass a message only when the scheduler swaps them.
		if o.name == RDMCounterPingPong.name || o.local && (runtime.NumCPU() == 1 || len(o.cores) == 1) {
			o.wait = waitBlock
		}
	}
	o.tagged = o.tagged || o.operation == opTagged
	o.lateReceives = o.lateReceives && (o.pattern == pingPong || o.pattern == threaded)
	if o.pattern == utility {
		o.placeUtilityPorts()
	} else if o.namesOnSide() && (o.sideHost == "" || o.pattern == threaded) {
		o.ownPort = unset // as in C, whose scripts may give both ends the same -B
	}
	if conflict := o.conflict(); conflict != "" {
		return cli.Fail(cli.StatusUsage, "%s", conflict)
	}
	return nil
}

// placeUtilityPorts gives fi_pingpong's -B and -P to the side socket, whose ports they are.
func (o *options) placeUtilityPorts() {
	o.sidePort = o.peerPort
	if !o.client() {
		o.sidePort, o.ownPort = orElse(o.ownPort, defaultUtilityPort), unset
	}
}

func (o *options) conflict() string {
	switch {
	case o.local && o.host != "":
		return "--local runs both ends on this host, so it takes no host; -s chooses the address"
	case !slices.Contains([]string{"", ".svg"}, strings.ToLower(filepath.Ext(o.plot))):
		return "--plot draws only SVG; give the file a name that ends in .svg"
	case o.register && o.heap, o.alloc && (o.heap || o.register), o.device != "" && (o.heap || o.register || o.alloc):
		return "--heap, --register, --alloc and -D exclude each other"
	case o.pattern != rmaPingPong:
		return ""
	case o.counters:
		return "-t counter does not apply: a write completes nothing at its target"
	case o.verify && o.operation == opWrite:
		return "-v needs -o writedata or -o read: -o write watches only the last byte of each write"
	case o.device != "" && o.operation == opWrite:
		return "-D needs -o writedata or -o read: -o write watches a byte of memory, which the CPU cannot do on a GPU"
	case o.sizes.hasZero():
		return "size 0 does not apply: a transfer is seen by its last byte"
	}
	return ""
}

func (o *options) client() bool { return o.host != "" }

func (o *options) hasSide() bool { return o.sideNames || o.sideSync }

// namesOnSide reports whether the client learns the server's name from the side socket, and so needs no port.
func (o *options) namesOnSide() bool {
	return o.sideNames && (o.endpoint != fabric.MSG || o.pattern == utility)
}

// timedRounds is -I, or else fewer for larger sizes.
func (o *options) timedRounds(size int) int {
	rounds := 10000
	switch {
	case o.iterations != unset:
		return o.iterations
	case size >= 1<<20:
		rounds = 100
	case size >= 64<<10:
		rounds = 1000
	}
	if o.pattern.windowed() {
		rounds *= 2
	}
	return rounds
}

// mostRounds is the most rounds that a size may be given without a pause, for which there must be buffers.
func (o *options) mostRounds(size int) int {
	if o.calibrates {
		return maxRounds
	}
	return o.timedRounds(size)
}

func (o *options) caps() fabric.Caps {
	if o.device != "" {
		return o.trafficCaps() | fabric.CapDeviceMemory
	}
	return o.trafficCaps()
}

func (o *options) trafficCaps() fabric.Caps {
	switch {
	case o.tagged:
		return fabric.CapTagged
	case o.operation == opWriteData:
		return fabric.CapMsg | fabric.CapRMA | fabric.CapRemoteData
	case o.pattern.rma():
		return fabric.CapMsg | fabric.CapRMA
	}
	return fabric.CapMsg
}

func orElse(value, fallback int) int {
	if value == unset {
		return fallback
	}
	return value
}

// hostOf drops a name's scheme and port.
func hostOf(name string) string {
	if _, rest, ok := strings.Cut(name, "://"); ok {
		name = rest
	}
	if host, _, err := net.SplitHostPort(name); err == nil {
		return host
	}
	return strings.Trim(name, "[]")
}
