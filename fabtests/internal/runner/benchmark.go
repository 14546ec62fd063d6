package runner

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/go-ofi/gofabric/fabtests/internal/harness"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

const (
	// programMark, as the first argument, makes this process the benchmark that the second names.
	programMark = "--as-program"

	// These are before scaling.
	peerLimit      = 20 * time.Second
	benchmarkLimit = time.Minute
)

// benchmark is a program, with the flags that pick one of its modes.
type benchmark struct {
	program harness.Program
	mode    string
}

func benchmarks() (all []benchmark) {
	modes := map[harness.Program][]string{
		harness.PingPong:     {"-e rdm", "-e rdm -m tagged", "-e msg", "-e dgram"},
		harness.RMAPingPong:  {"-e rdm -o writedata", "-e rdm -o read", "-e msg -o writedata"},
		harness.RMABandwidth: {"-e rdm -o write", "-e rdm -o writedata", "-e rdm -o read", "-e msg -o write"},
	}
	for _, p := range harness.All() {
		if modes[p] == nil {
			all = append(all, benchmark{program: p})
		}
		for _, mode := range modes[p] {
			all = append(all, benchmark{p, mode})
		}
	}
	return all
}

func findBenchmark(name string) (benchmark, bool) {
	all := benchmarks()
	if i := slices.IndexFunc(all, func(b benchmark) bool { return b.String() == name }); i >= 0 {
		return all[i], true
	}
	return benchmark{}, false
}

func runIfProgram(args []string) (status int, ok bool) {
	for _, p := range harness.All() {
		if len(args) > 1 && args[0] == programMark && args[1] == p.Name() {
			return p.Run(args[2:]), true
		}
	}
	return 0, false
}

func (b benchmark) String() string { return strings.TrimSpace(b.program.Name() + " " + b.mode) }

// flags are those of both ends: data checks, blocking waits, and few iterations of the default sizes.
func (b benchmark) flags() []string {
	flags := " -v -c sread -I 16 -w 1 -W 8"
	if b.program == harness.PingPong {
		flags = " -c --wait sread -I 16"
	}
	return strings.Fields(b.mode + flags)
}

// portFlag returns the flag for the port of the side socket, or "" if the ends meet over the fabric.
func (b benchmark) portFlag(server bool) string {
	switch {
	case b.program == harness.RDMThreadedBandwidth || b.program == harness.DgramPingPong:
		return "-b="
	case server:
		return "-B="
	case b.program == harness.PingPong:
		return "-P="
	}
	return ""
}

func (b benchmark) command(ctx context.Context, c stage.Config, more ...string) (*exec.Cmd, context.CancelFunc) {
	scale := func(d time.Duration) time.Duration { return time.Duration(float64(d) * c.TimeScale) }
	ctx, cancel := context.WithTimeout(ctx, scale(benchmarkLimit))
	self, err := os.Executable()
	if err != nil {
		self = os.Args[0]
	}
	args := []string{programMark, b.program.Name(), "-p", c.Provider, "-s", c.Host, "--timeout", scale(peerLimit).String()}
	return exec.CommandContext(ctx, self, slices.Concat(args, b.flags(), more)...), cancel
}

// runServer runs the server to its end, and tells listening where it listens.
func (b benchmark) runServer(ctx context.Context, c stage.Config, listening func(at string)) error {
	cmd, cancel := b.command(ctx, c, "-O", c.Host, b.portFlag(true)+"0")
	defer cancel()
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var said bytes.Buffer
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if words := strings.Fields(lines.Text()); len(words) > 3 && words[1] == "listening" {
			listening(words[len(words)-1])
		} else {
			fmt.Fprintln(&said, lines.Text())
		}
	}
	return explain("server", cmd, cmd.Wait(), &said)
}

func (b benchmark) runClient(ctx context.Context, c stage.Config, serverHost, listensAt string) error {
	where := []string{"--", listensAt}
	if flag := b.portFlag(false); flag != "" {
		_, port, err := net.SplitHostPort(listensAt)
		if err != nil {
			return err
		}
		where = []string{flag + port, "--", serverHost}
	}
	cmd, cancel := b.command(ctx, c, where...)
	defer cancel()
	var said bytes.Buffer
	cmd.Stderr = &said
	return explain("client", cmd, cmd.Run(), &said)
}

func explain(who string, cmd *exec.Cmd, err error, said *bytes.Buffer) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the %s (%s) ended with %w\n%s", who, strings.Join(cmd.Args[2:], " "), err, bytes.TrimSpace(said.Bytes()))
}
