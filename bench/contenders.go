//go:build linux

package main

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

const (
	loopback       = "127.0.0.1"
	programsFolder = "fabtests/cmd/"

	ourName       = "gofabric"
	beforeName    = "before"
	libfabricName = "libfabric"
	ucxName       = "UCX"
)

// A contender is one way to do a row's work.
type contender struct {
	name     string
	tool     tool
	plan     func(job) plan
	fallback *contender // for when the tool is missing
	guess    float64    // the least microseconds to expect of a transfer, where the row's guess may be far below
	stretch  int        // how many times longer than the others it runs, if it has no warm-up
}

// A job is what varies between the runs of a contender.
type job struct {
	port, warmup, iterations int
	cores                    []int // for a launcher to pin its processes to
	serverHost, clientHost   string
}

func (j job) addr() string { return j.serverHost + ":" + strconv.Itoa(j.port) }

// A plan is how to make one run. The arguments follow the tool's path.
type plan struct {
	server, client []string // with no server, the client launches both ends
	servesOn       bool     // the server does not end by itself
	env            []string
	ready          func(server *process) bool
	parse          func(server, client string) (workload.Result, error)
}

// before is one of ours, built on the other checkout.
func (c contender) before() contender {
	r := c.tool.recipe
	r.before = true
	c.name, c.tool = beforeName, r.tool()
	return c
}

// words splits strings at spaces, and prints numbers.
func words(parts ...any) []string {
	var all []string
	for _, part := range parts {
		switch part := part.(type) {
		case int:
			all = append(all, strconv.Itoa(part))
		case string:
			all = append(all, strings.Fields(part)...)
		}
	}
	return all
}

func extend(args []string, parts ...any) []string { return slices.Concat(args, words(parts...)) }

// A memory is the flag that picks our programs' buffers. C fabtests always have those of malloc.
type memory string

const (
	ordinary   memory = "--heap"
	registered memory = "--register" // an ordinary slice too
	allocated  memory = "--alloc"
)

// An exercise is a loop that fabtests and ucx_perftest both have.
type exercise struct {
	program, flags string
	memory         memory
	ucx            string
	window         int
	transfers      int  // in one iteration
	pingpong       bool // fi_pingpong can do it too
}

// A ping-pong has no window, but fabtests size their buffers by it.
var (
	taggedPingpong = exercise{"fi_rdm_tagged_pingpong", "", ordinary, "-t tag_lat", 1, 2, true}
	blockingWaits  = exercise{"fi_rdm_tagged_pingpong", "-c sread", ordinary, "-t tag_lat -I -E sleep", 1, 2, false}
	taggedStream   = exercise{"fi_rdm_tagged_bw", "", ordinary, "-t tag_bw", workload.Window, 1, false}
	rmaPingpong    = exercise{"fi_rma_pingpong", "", registered, "-t ucp_put_lat", 1, 2, false}
	rmaRead        = exercise{"fi_rma_pingpong", "-o read", registered, "-t ucp_get", 1, 1, false}
)

func (e exercise) on(m memory) exercise {
	e.memory = m
	return e
}

func (e exercise) with(flags string) exercise {
	e.flags += " " + flags
	return e
}

// fabtestsPlan serves our programs and their C twins alike.
func (e exercise) fabtestsPlan(provider string, size int, j job) plan {
	args := words("-p", provider, "-s", loopback, "-S", size, "-W", e.window, "-w", j.warmup, "-I", j.iterations, "-m", e.flags)
	// ucx_perftest posts each receive after its send, off the timed path. For a large message that could let the
	// answer arrive before its receive.
	if e.pingpong && size <= 4*kib {
		args = extend(args, "-r")
	}
	return plan{server: extend(args, "-B", j.port), client: extend(args, "-P", j.port, loopback), ready: hasSpoken, parse: parseFabtests}
}

func (e exercise) ours(provider string, size int) contender {
	return contender{name: ourName, tool: recipe{folder: programsFolder + e.program}.tool(), plan: func(j job) plan {
		return e.with(string(e.memory)).fabtestsPlan(provider, size, j)
	}}
}

func (e exercise) libfabric(provider string, size int) contender {
	c := contender{name: libfabricName, tool: cFabtest(e.program), plan: func(j job) plan {
		p := e.fabtestsPlan(provider, size, j)
		if p.ready = listensOn(j.port); provider == "shm" {
			p.ready = fileExists("/dev/shm/" + j.addr())
		}
		return p
	}}
	if e.pingpong {
		c.fallback = &contender{name: c.name, tool: cPingpong, stretch: 5, plan: func(j job) plan {
			args := words("-p", provider, "-e rdm -m tagged")
			if provider == "tcp" {
				args = extend(args, "-d lo")
			}
			return pingpongPlan(args, size, j, loopback)
		}}
	}
	return c
}

func pingpongPlan(args []string, size int, j job, server string) plan {
	args = extend(args, "-S", size, "-I", j.iterations)
	return plan{server: extend(args, "-B", j.port), client: extend(args, "-P", j.port, server), ready: listensOn(j.port), parse: parsePingpong(size)}
}

var ucxTransports = map[string][]string{"tcp": {"UCX_TLS=tcp,self", "UCX_NET_DEVICES=lo"}, "shm": {"UCX_TLS=sm,self"}}

func (e exercise) ucxPeer(provider string, size int) contender {
	return contender{name: ucxName, tool: ucxPerftest, plan: func(j job) plan {
		args := words(e.ucx, "-s", size, "-O", e.window, "-w", j.warmup, "-n", j.iterations, "-R 99 -f -v -p", j.port)
		return plan{server: args, client: extend(args, loopback), env: ucxTransports[provider], ready: listensOn(j.port), parse: parseUCX}
	}}
}

func (e exercise) peers(provider string, size int) []contender {
	return []contender{e.libfabric(provider, size), e.ucxPeer(provider, size)}
}

// worker runs one of our own workloads.
func worker(name string, spec workload.Spec) contender {
	return contender{name: name, tool: workerProgram, plan: func(j job) plan {
		spec.Addr, spec.ClientHost, spec.Warmup, spec.Iterations = j.addr(), j.clientHost, j.warmup, j.iterations
		if spec.Encrypted {
			spec.Identity = identity()
		}
		end := func(server bool) []string {
			spec.Server = server
			encoded, _ := json.Marshal(spec) // plain data
			return []string{string(encoded)}
		}
		return plan{server: end(true), client: end(false), ready: hasSpoken, parse: parseWorkers}
	}}
}

var identity = sync.OnceValue(func() *workload.Identity {
	id, err := workload.NewIdentity()
	if err != nil {
		panic(err) // it takes no input
	}
	return id
})

var carrierNames = map[workload.Carrier]string{workload.Socket: "bare socket", workload.TCP: "net.Conn", workload.Unix: "Unix socket"}

// over runs a workload on a carrier that is not ours.
func over(c workload.Carrier, spec workload.Spec) contender {
	spec.Carrier = c
	socket := worker(carrierNames[c], spec)
	switch {
	case c == workload.Socket:
	case spec.Pattern == workload.Stream || spec.Lanes > 1:
		socket.guess = 4
	default:
		socket.guess = 20 // each message wakes a thread
	}
	return socket
}

// withoutLibrary is what a Go program would use in place of the provider.
func withoutLibrary(provider string, spec workload.Spec) contender {
	if provider == "shm" {
		return over(workload.Unix, spec)
	}
	return over(workload.TCP, spec)
}
