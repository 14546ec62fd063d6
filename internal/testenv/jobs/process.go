package jobs

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv"
)

const (
	asProgram = "GOFABRIC_TEST_PROGRAM"
	// limit ends a process that hangs.
	limit = 3 * time.Minute
)

// Main is testenv.Main, except in a process from [Start], where it runs program.
func Main(m *testing.M, program func()) {
	if os.Getenv(asProgram) != "" {
		program()
		os.Exit(0)
	}
	testenv.Main(m)
}

// Self returns the path of the test's binary.
func Self(t testing.TB) string {
	t.Helper()
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Process is a command that runs until it ends, or the test does.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	stdout *bufio.Reader
	stderr strings.Builder
	wait   func() (string, error)
}

// Start runs command with env added to the environment. The command is [Self], or one that runs it.
func Start(t testing.TB, env []string, command ...string) *Process {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	p := &Process{t: t, cmd: exec.CommandContext(ctx, command[0], command[1:]...)}
	// The race detector otherwise sleeps for a second at exit.
	p.cmd.Env = append(append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0"), env...)
	p.cmd.Stderr, p.cmd.WaitDelay = &p.stderr, time.Second
	stdout, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		cancel()
		t.Fatal(err)
	}
	context.AfterFunc(ctx, func() { _ = stdout.Close() }) // a launcher's children may hold the other end
	p.stdout = bufio.NewReader(stdout)
	p.wait = sync.OnceValues(func() (string, error) {
		rest, _ := io.ReadAll(p.stdout)
		return string(rest), p.cmd.Wait()
	})
	t.Cleanup(func() {
		cancel()
		_, _ = p.wait()
	})
	return p
}

// StartRanks starts size processes of [Self], which meet at a root.
func StartRanks(t testing.TB, size int, args ...string) []*Process {
	t.Helper()
	root := FreeAddress(t)
	ranks := make([]*Process, size)
	for rank := range ranks {
		env := []string{"GOFABRIC_ROOT=" + root, fmt.Sprint("GOFABRIC_RANK=", rank), fmt.Sprint("GOFABRIC_SIZE=", size)}
		ranks[rank] = Start(t, env, append([]string{Self(t)}, args...)...)
	}
	return ranks
}

// Line returns the next line of the process's output.
func (p *Process) Line() string {
	p.t.Helper()
	line, err := p.stdout.ReadString('\n')
	if err != nil {
		_, stderr, err := p.Wait()
		p.t.Fatalf("%v ended without a line: %v\n%s", p.cmd.Args, err, stderr)
	}
	return strings.TrimSpace(line)
}

// Wait returns the output that [Process.Line] has not, once the process has ended.
func (p *Process) Wait() (stdout, stderr string, err error) {
	stdout, err = p.wait()
	return stdout, p.stderr.String(), err
}

// Output is Wait for a process that must succeed, and print nothing on its standard error.
func (p *Process) Output() string {
	p.t.Helper()
	stdout, stderr, err := p.Wait()
	if err != nil || stderr != "" {
		p.t.Fatalf("%v: %v\n%s%s", p.cmd.Args, err, stdout, stderr)
	}
	return stdout
}

// Signal sends s to the process.
func (p *Process) Signal(s os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Need returns the path of a program that is not Go's, or skips the test as testenv.Missing does.
func Need(t testing.TB, program, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		testenv.Missing(t, "%s is not installed (Debian: %s)", program, debianPackage)
	}
	return path
}
