// Package child runs processes for tests. It imports nothing of the library, so any package's tests can use it.
package child

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// limit is far beyond what any process needs. It turns a hang into a failure.
const limit = 3 * time.Minute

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
	// Cmd and Limit may be adjusted until the process starts.
	Cmd   *exec.Cmd
	Limit time.Duration

	Stdout, Stderr Stream

	t     testing.TB
	input io.Writer
	ended chan struct{}
	err   error
}

// New prepares command, with env added to the environment.
func New(t testing.TB, env []string, command ...string) *Process {
	p := &Process{Cmd: exec.Command(command[0], command[1:]...), Limit: limit, t: t, ended: make(chan struct{})}
	// The race detector otherwise sleeps for a second at exit.
	p.Cmd.Env = append(append(os.Environ(), "GORACE=atexit_sleep_ms=0"), env...)
	p.Cmd.Stdout, p.Cmd.Stderr = &p.Stdout, &p.Stderr
	p.Cmd.WaitDelay = time.Second // a launcher's children may hold the pipes
	return p
}

// WithInput gives the process a standard input for [Process.Send], which ends if the test's process does.
func (p *Process) WithInput() *Process {
	p.t.Helper()
	input, err := p.Cmd.StdinPipe()
	p.must(err)
	p.input = input
	return p
}

// Start starts the process, or fails the test.
func (p *Process) Start() *Process {
	p.t.Helper()
	p.must(p.TryStart())
	return p
}

// TryStart is Start for a process that this machine may refuse, such as one in new namespaces.
func (p *Process) TryStart() error {
	if err := p.Cmd.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), p.Limit)
	context.AfterFunc(ctx, func() { _ = p.Cmd.Process.Kill() })
	go func() {
		defer cancel()
		p.err = p.Cmd.Wait()
		p.Stdout.end()
		p.Stderr.end()
		close(p.ended)
	}()
	ended := p.ended // so that a test of thousands of processes does not hold on to their output
	p.t.Cleanup(func() {
		cancel()
		<-ended
	})
	return nil
}

func (p *Process) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("%v: %v", err, p)
	}
}

// String returns the command and all that it has printed.
func (p *Process) String() string {
	return fmt.Sprintf("%s\nstdout:\n%sstderr:\n%s", strings.Join(p.Cmd.Args, " "), &p.Stdout, &p.Stderr)
}

// Send writes v to the process's input, as a line of JSON.
func (p *Process) Send(v any) {
	p.t.Helper()
	p.must(json.NewEncoder(p.input).Encode(v))
}

// Receive reads the next line of the process's output as JSON. It returns io.EOF once the process has ended.
func (p *Process) Receive(v any) error {
	line, ok := p.Stdout.line()
	if !ok {
		return io.EOF
	}
	return json.Unmarshal([]byte(line), v)
}

// Line returns the next line of the process's output.
func (p *Process) Line() string {
	p.t.Helper()
	line, ok := p.Stdout.line()
	if !ok {
		p.t.Fatalf("it ended without a line (%v): %v", p.err, p)
	}
	return strings.TrimSpace(line)
}

// Await returns the last submatch of pattern, once one of the process's streams has it.
func (p *Process) Await(s *Stream, pattern string) string {
	p.t.Helper()
	match, ok := s.match(pattern)
	if !ok {
		p.t.Fatalf("it ended without printing %q (%v): %v", pattern, p.err, p)
	}
	return match
}

// Wait returns the output that has not been read as lines, once the process has ended.
func (p *Process) Wait() (stdout, stderr string, err error) {
	<-p.ended
	return p.Stdout.unread(), p.Stderr.String(), p.err
}

// Output is Wait for a process that must succeed, and print nothing on its standard error.
func (p *Process) Output() string {
	p.t.Helper()
	stdout, stderr, err := p.Wait()
	if err != nil || stderr != "" {
		p.t.Fatalf("%v: %v", err, p)
	}
	return stdout
}

// Signal sends s to the process. After SIGSTOP, it returns once all threads have stopped.
func (p *Process) Signal(s os.Signal) {
	p.t.Helper()
	p.must(p.Cmd.Process.Signal(s))
	p.awaitEffect(s)
}

// Kill ends the process if it still runs, and waits for that.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill()
	<-p.ended
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.Cmd.Process.Pid }
