package harness

import (
	"bytes"
	"context"
	"flag"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/testenv"
)

// programVariable makes the test binary be the program that it names.
const programVariable = "GOFABRIC_TEST_PROGRAM"

// processLimit is far beyond what any process here needs. It turns a hang into a failure.
const processLimit = 90 * time.Second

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

// output is a stream that can be read while it is written.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	label          string
	stdout, stderr output
	ended          chan struct{}
}

// command prepares a process. The words of args are split at spaces.
func command(t *testing.T, path, args string, env ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), processLimit)
	t.Cleanup(cancel)
	p := &process{t: t, cmd: exec.CommandContext(ctx, path, strings.Fields(args)...), label: path + " " + args, ended: make(chan struct{})}
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "FI_") })
	p.cmd.Env = append(append(p.cmd.Env, "GORACE=atexit_sleep_ms=0"), env...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = &p.stdout, &p.stderr, time.Second
	return p
}

// ours prepares one of our programs, from a line that starts with its name.
func ours(t *testing.T, line string, env ...string) *process {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	name, args, _ := strings.Cut(line, " ")
	p := command(t, self, args, append(env, programVariable+"="+name)...)
	p.label = line
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	if err := p.cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // exits looks at the status
		close(p.ended)
	}()
	p.t.Cleanup(func() { <-p.ended }) // the test's context has killed it
	return p
}

func (p *process) String() string {
	return p.label + "\nstdout:\n" + p.stdout.String() + "stderr:\n" + p.stderr.String()
}

// exits waits for the process, which must end with one of the statuses.
func (p *process) exits(statuses ...int) *process {
	p.t.Helper()
	<-p.ended
	if got := p.cmd.ProcessState.ExitCode(); !slices.Contains(statuses, got) {
		p.t.Fatalf("status %d, want one of %v: %v", got, statuses, p)
	}
	return p
}

// says checks the stderr of a process that has ended.
func (p *process) says(parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		if !strings.Contains(p.stderr.String(), part) {
			p.t.Errorf("stderr lacks %q: %v", part, p)
		}
	}
}

// await returns the first submatch of pattern, once the stream has it.
func (p *process) await(stream *output, pattern string) string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	for ended := false; ; {
		if match := re.FindStringSubmatch(stream.String()); match != nil {
			return match[len(match)-1]
		}
		if ended {
			p.t.Fatalf("it ended without printing %q: %v", pattern, p)
		}
		select {
		case <-p.ended:
			ended = true
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func (p *process) address() string {
	p.t.Helper()
	return p.await(&p.stderr, `listening on ([^\s,]+)[,\n]`)
}

// prints checks the first column of the table.
func (p *process) prints(sizes string) {
	p.t.Helper()
	var got []string
	for line := range strings.Lines(p.stdout.String()) {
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
