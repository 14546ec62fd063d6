package harness

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

const (
	maxPort    = math.MaxUint16
	maxRounds  = min(1e12, math.MaxInt>>1)
	maxWindow  = 1 << 19
	maxThreads = 1024

	localServerFlag = "local-server"
)

var endpointTypes = map[string]fabric.EndpointType{"rdm": fabric.RDM, "msg": fabric.MSG, "dgram": fabric.DGRAM}

// commandLine holds the flags that do not go straight into an option.
type commandLine struct {
	cli.Flags
	*options
	endpointWord, completions, addressFormat string
	json, machine                            bool
}

// parse reads a command line. The usage, if it is asked for, goes to out.
func (p Program) parse(args []string, out io.Writer) (*options, error) {
	c := commandLine{options: p.defaults(), endpointWord: strings.ToLower(p.endpoint.String())}
	c.Flags = cli.NewFlags(p.name, fmt.Sprintf(`%[2]s

  %[1]s [flags]          the server
  %[1]s [flags] HOST     the client, with the same flags
  %[1]s [flags] --local  both, on this host`, p.name, p.about))
	c.args = args
	c.defineCommon()
	if p.pattern == utility {
		c.defineUtility()
	} else {
		c.defineFabtests()
	}
	c.defineExtras()
	if p.pattern != utility {
		c.defineForScripts()
	}
	if err := c.Parse(args, out); err != nil {
		return c.options, err
	}
	if err := c.apply(); err != nil {
		return c.options, err
	}
	return c.options, c.resolve()
}

func (c *commandLine) defineCommon() {
	c.Providers(&c.provider, "provider, such as tcp, shm or ofi:efa; FI_PROVIDER narrows it")
	c.Text(&c.fabricName, "fabric", "f", "name", "fabric, as fi_info shows it")
	c.Text(&c.domain, "domain", "d", "name", "interface, device or subnet")
	c.Text(&c.source, "source", "s", "address", "this end's address")
	c.Text(&c.sideHost, "side-address", "O", "address", "the server's address for the side socket")
	c.Count(&c.ownPort, "own-port", "B", fmt.Sprintf("this end's port (default %d on the server)", c.peerPort), 0, maxPort)
	c.Count(&c.peerPort, "port", "P", "the port that the client dials", 1, maxPort)
	endpointUsage := "endpoint type: rdm, msg or dgram"
	if !c.choosesEndpoint() {
		endpointUsage = "no effect: the program's name gives its endpoint type"
	}
	c.Choice(&c.endpointWord, "endpoint", "e", endpointUsage, "rdm", "msg", "dgram")
	cli.Parsed(c.Flags, &c.sizes, "size", "S", "sizes",
		"a size such as 4k or 1MiB; l:a,b,c; r:start,step,end; or all (default l:64,256,1k,4k,64k,1m)", c.pattern.parseSizes)
}

func (c *commandLine) choosesEndpoint() bool { return c.pattern == utility || c.pattern.rma() }

func (c *commandLine) defineUtility() {
	c.Count(&c.iterations, "iterations", "I", "round trips for each size; --local otherwise chooses them by time", 0, 1e9-1) // the count travels in nine digits
	c.Choice(&c.operation, "mode", "m", "msg or tagged (default msg)", opMsg, opTagged)
	c.BoolVarP(&c.verify, "check", "c", false, "check the data")
	c.BoolVarP(&c.debug, "verbose", "v", false, "describe each step on stderr")
	c.BoolVarP(&c.ipv6, "ipv6", "6", false, "use IPv6")
	c.Choice(&c.wait, "wait", "", "spin polls for completions, and sread blocks (default spin)", waitSpin, waitBlock)
}

func (c *commandLine) defineFabtests() {
	c.Count(&c.iterations, "iterations", "I", "timed iterations for each size; --local otherwise chooses them by time", 1, maxRounds)
	c.Count(&c.warmup, "warmup", "w", "untimed iterations before each size", 0, maxRounds)
	c.Count(&c.window, "window", "W", "transfers in flight in a bandwidth test", 1, maxWindow)
	switch {
	case c.pattern.rma():
		c.Choice(&c.operation, "op", "o", "write, writedata or read", opWrite, opWriteData, opRead)
	case c.endpoint == fabric.MSG:
		c.Choice(&c.operation, "op", "o", "msg or tagged (default msg)", opMsg, opTagged)
	case c.endpoint == fabric.DGRAM:
		cli.Parsed(c.Flags, &c.timeout, "receive-timeout", "T", "seconds", "the same as --timeout", cli.ParseTimeout)
	case c.pattern == threaded:
		c.Count(&c.threads, "threads", "n", "threads, each with its own domain and endpoint", 1, maxThreads)
		c.BoolVarP(&c.bothWays, "both-ways", "g", false, "answer each message")
		c.Choice(&c.operation, "op", "o", "msg", opMsg)
	}
	c.Choice(&c.wait, "wait", "c", "spin polls for completions; sread, fd and yield block", waitSpin, waitBlock, "fd", "yield")
	c.Choice(&c.completions, "completions", "t", "queue or counter", "queue", "counter")
	c.BoolVarP(&c.verify, "verify", "v", false, "check the data")
	c.BoolVarP(&c.delivery, "delivery", "U", false, "complete a transmit only when the peer has it")
	c.BoolVarP(&c.lateReceives, "late-receives", "r", c.lateReceives, "in a ping-pong, post each receive just before it is needed")
	cli.Parsed(c.Flags, &c.injectSize, "inject", "j", "size", "the largest size to inject (default: the provider's)", cli.ParseSize)
	c.BoolVar(&c.more, "use-fi-more", false, "set the More flag on all but the last transmit of a window")
	c.BoolVarP(&c.pageAlign, "page-align", "l", false, "align the buffers to a page")
	c.BoolVarP(&c.machine, "machine", "m", false, "print YAML")
	c.defineSide("side-sync", "b", "exchange names and syncs over a side socket", true)
	c.defineSide("side-names", "E", "exchange only names over a side socket", false)
	c.Choice(&c.addressFormat, "address-format", "F", "fi_sockaddr, fi_sockaddr_in, fi_sockaddr_in6 or fi_addr_str",
		"fi_sockaddr", "fi_sockaddr_in", "fi_sockaddr_in6", "fi_addr_str", "fi_sockaddr_ib")
	c.Count(&c.expectError, "expect-error", "", "exit with 0 only if the status would have been this", 0, math.MaxInt32)
}

func (c *commandLine) defineSide(name, short, usage string, syncs bool) {
	cli.Parsed(c.Flags, &c.sidePort, name, short, "port", usage, func(text string) (int, error) {
		c.sideNames, c.sideSync = true, c.sideSync || syncs
		return cli.ParseCount(text, 0, maxPort)
	}).NoOptDefVal = strconv.Itoa(defaultSidePort)
}

func (c *commandLine) defineExtras() {
	c.BoolVar(&c.local, "local", false, "run both ends on this host, on free ports, and print the client's results")
	c.BoolVar(&c.localServer, localServerFlag, false, "")
	c.Lookup(localServerFlag).Hidden = true
	cli.Parsed(c.Flags, &c.timeout, "timeout", "", "seconds", "give up on a peer that is absent or silent; 0 never does",
		cli.ParseTimeout).DefValue = c.timeout.String()
	cli.Parsed(c.Flags, &c.cores, "pin-core", "", "list", "run on these cores, such as 2 or 0,4-7; --local gives each end half", cli.ParseCores)
	c.BoolVar(&c.json, "json", false, "print a JSON object for each size")
	c.BoolVar(&c.percentiles, "percentiles", false, "add p50, p99 and p99.9 of usec/xfer")
	c.Text(&c.plot, "plot", "", "file.svg", "draw latency and bandwidth against size")
	c.BoolVar(&c.heap, "heap", false, "use an ordinary Go slice, which only the RMA programs register (the default)")
	c.BoolVar(&c.register, "register", false, "use a Go slice with Domain.Register")
	c.BoolVar(&c.alloc, "alloc", false, "use memory from Domain.Alloc, the provider's fastest")
	c.Choice(&c.device, "device", "D", "cuda puts this end's buffers on a GPU", "cuda")
	c.Count(&c.deviceIndex, "device-index", "i", "the GPU for -D (default 0)", 0, math.MaxInt32)
}

// defineForScripts accepts the rest of the C programs' flags.
func (c *commandLine) defineForScripts() {
	const noEffect = "no effect"
	var word string
	var number int
	cli.Parsed(c.Flags, &c.minMsgSize, "max-msg-size", "", "size", "demand a provider that can send this much", cli.ParseSize)
	c.Text(&word, "av-name", "a", "name", noEffect)
	c.Count(&number, "connections", "C", noEffect, 0, math.MaxInt32)
	c.Text(&word, "disable-mr-mode", "M", "mode", noEffect)
	c.BoolP("domain-eq", "Q", false, noEffect)
	c.Choice(&word, "threading", "", noEffect, "safe", "completion", "domain", "fid", "endpoint", "unspec")
	for _, name := range []string{"data-progress", "control-progress"} {
		c.Choice(&word, name, "", noEffect, "manual", "auto", "unified")
	}
	c.Bool("no-rx-cq-data", false, noEffect)
	c.Bool("debug-assert", false, noEffect)
	c.BoolP("hmem", "H", false, noEffect)
	c.Refused("dmabuf", "R", "", "device memory through dmabuf")
	c.Refused("prefix", "k", "", "message prefixes (FI_MSG_PREFIX)")
	c.Refused("fork", "K", "", "forking a child")
}

func (c *commandLine) apply() (err error) {
	if c.choosesEndpoint() {
		c.endpoint = endpointTypes[c.endpointWord]
	}
	c.anyEndpoint = c.pattern == utility && !c.Changed("endpoint")
	c.calibrates = c.local && !c.Changed("iterations")
	c.counters = c.counters || c.completions == "counter"
	c.ipv6 = c.ipv6 || c.addressFormat == "fi_sockaddr_in6"
	switch c.host, err = c.Host(); {
	case err != nil:
		return err
	case c.addressFormat == "fi_sockaddr_ib":
		return cli.Fail(cli.StatusUsage, "gofabric does not support -F fi_sockaddr_ib; verbs takes IP addresses")
	case c.json && c.machine:
		return cli.Fail(cli.StatusUsage, "--json and -m exclude each other")
	case c.json:
		c.format = report.JSON
	case c.machine:
		c.format = report.Machine
	}
	return nil
}
