package harness

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/child"
)

// programVariable makes the test binary be the program that it names.
const programVariable = "GOFABRIC_TEST_PROGRAM"

func TestMain(m *testing.M) {
	for _, p := range All() {
		if p.name == os.Getenv(programVariable) {
			p.Main()
		}
	}
	// Most of these tests wait for a timeout, and need no core. -parallel still overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	testenv.Main(m)
}

type process struct {
	*child.Process
	t *testing.T
}

// command prepares a process, without the FI_ variables of the test's own. The words of args are split at spaces.
func command(t *testing.T, path, args string, env ...string) *process {
	p := child.New(t, nil, append([]string{path}, strings.Fields(args)...)...)
	p.Cmd.Env = append(slices.DeleteFunc(p.Cmd.Env, func(v string) bool { return strings.HasPrefix(v, "FI_") }), env...)
	return &process{p, t}
}

// ours prepares one of our programs, from a line that starts with its name.
func ours(t *testing.T, line string, env ...string) *process {
	t.Helper()
	name, args, _ := strings.Cut(line, " ")
	p := command(t, child.Self(t), args, append(env, programVariable+"="+name)...)
	p.Cmd.Args[0] = name
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	p.Start()
	return p
}

// exits waits for the process, which must end with one of the statuses.
func (p *process) exits(statuses ...int) *process {
	p.t.Helper()
	if _, _, err := p.Wait(); !slices.Contains(statuses, p.Cmd.ProcessState.ExitCode()) {
		p.t.Fatalf("it ended with %v, want one of the statuses %v: %v", err, statuses, p)
	}
	return p
}

// says checks the stderr of a process that has ended.
func (p *process) says(parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		if !strings.Contains(p.Stderr.String(), part) {
			p.t.Errorf("stderr lacks %q: %v", part, p)
		}
	}
}

func (p *process) address() string {
	p.t.Helper()
	return p.Await(&p.Stderr, `listening on ([^\s,]+)[,\n]`)
}

// prints checks the first column of the table.
func (p *process) prints(sizes string) {
	p.t.Helper()
	var got []string
	for line := range strings.Lines(p.Stdout.String()) {
		got = append(got, strings.Split(line, " ")[0])
	}
	if diff := cmp.Diff(strings.Fields("bytes "+sizes), got); diff != "" {
		p.t.Errorf("rows (-want +got):\n%s%v", diff, p)
	}
}

// blocking keeps processes from spinning, which is slow on a busy machine.
func blocking(line string) string { return line + " --wait sread" }

// serve starts a server on a free port of loopback, and returns it with its address.
func serve(t *testing.T, line string) (server *process, address string) {
	t.Helper()
	server = ours(t, blocking(line+" -s 127.0.0.1 -B 0")).start()
	return server, server.address()
}
