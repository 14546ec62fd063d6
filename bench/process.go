//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// command returns one that is asked to end before it is killed, so that it can remove its shared memory,
// and that does not outlive this program.
func command(ctx context.Context, argv []string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 2 * time.Second
	return cmd
}

// A process is one end of a run.
type process struct {
	stdout, stderr transcript
	done           chan struct{}
	err            error
}

// A site is where a process runs. The zero value is wherever this one does.
type site struct {
	cpus    []int
	network *os.File
}

func launch(cmd *exec.Cmd, at site) (*process, error) {
	p := &process{done: make(chan struct{})}
	p.stdout.spoke, p.stderr.spoke = make(chan struct{}), make(chan struct{})
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	if err := at.start(cmd); err != nil {
		return nil, err
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

func (s site) start(cmd *exec.Cmd) error {
	if s.network == nil {
		return startOn(cmd, s.cpus)
	}
	return inNetwork(s.network, func() error { return startOn(cmd, s.cpus) })
}

// startOn confines this thread for a moment, since a child inherits its thread's affinity.
func startOn(cmd *exec.Cmd, cpus []int) error {
	if len(cpus) == 0 {
		return cmd.Start()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	if err := cmp.Or(unix.SchedGetaffinity(0, &before), unix.SchedSetaffinity(0, &set)); err != nil {
		return fmt.Errorf("pinning to CPUs %v: %w", cpus, err)
	}
	return cmp.Or(cmd.Start(), unix.SchedSetaffinity(0, &before))
}

func (p *process) wait(role string) error {
	<-p.done
	if p.err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w%s", role, p.err, lastWords(p.stdout.String()+p.stderr.String()))
}

// await returns once a server is ready, since the C clients do not wait for a late one.
func (p *process) await(ready func(*process) bool) error {
	for !ready(p) {
		select {
		case <-p.done:
			if !ready(p) {
				return errors.Join(errors.New("the server was never ready"), p.wait("server"))
			}
			return nil
		case <-time.After(2 * time.Millisecond):
		}
	}
	return nil
}

func hasSpoken(p *process) bool { return p.stdout.String()+p.stderr.String() != "" }

func listensOn(port int) func(*process) bool {
	listening := regexp.MustCompile(fmt.Sprintf(":%04X 0+:0000 0A ", port))
	return func(*process) bool {
		v4, _ := os.ReadFile("/proc/self/net/tcp")
		v6, _ := os.ReadFile("/proc/self/net/tcp6")
		return listening.Match(v4) || listening.Match(v6)
	}
}

func fileExists(name string) func(*process) bool {
	return func(*process) bool {
		info, err := os.Stat(name)
		return err == nil && info.Size() > 0
	}
}

func freePort() (int, error) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

// A transcript is output that can be read while it is written.
type transcript struct {
	mu    sync.Mutex
	text  strings.Builder
	spoke chan struct{} // closed by the first write
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text.Len() == 0 && len(b) > 0 {
		close(t.spoke)
	}
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// lastWords is the end of a program's output, to follow an error on the same line.
func lastWords(output string) string {
	const limit = 400
	words := strings.Join(strings.Fields(output), " ")
	if words == "" {
		return ""
	}
	return fmt.Sprintf(": %q", words[max(0, len(words)-limit):])
}
