//go:build linux

package cma

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var target = make([]byte, 5)

func attachToSelf(t *testing.T) (*Gate, *Peer) {
	t.Helper()
	gate, err := OpenGate()
	if err != nil {
		t.Fatal(err)
	}
	peer, err := Attach(os.Getpid(), gate.Pass())
	if err != nil {
		gate.Close()
		testenv.Missing(t, "process_vm_readv: %v", err)
	}
	return gate, peer
}

func TestNothingIsCopiedThroughAClosedGate(t *testing.T) {
	gate, peer := attachToSelf(t)
	first, second := make([]byte, 4), make([]byte, 1)
	if err := peer.Write([]Extent{ExtentOf(target)}, [][]byte{[]byte("hello")}); err != nil {
		t.Error(err)
	}
	if err := peer.Read([][]byte{first, second}, []Extent{ExtentOf(target)}, 0); err != nil || string(first)+string(second) != "hello" {
		t.Errorf("read %q and %q, %v", first, second, err)
	}
	gate.Close()
	next, _ := attachToSelf(t) // which must not take the closed one's place
	defer next.Close()
	if err := peer.Write([]Extent{ExtentOf(target)}, [][]byte{[]byte("later")}); err == nil || string(target) != "hello" {
		t.Errorf("a write through the closed gate gave %v, and left %q", err, target)
	}
	clear(first)
	if err := peer.Read([][]byte{first}, []Extent{ExtentOf(target)}, 0); err == nil || first[0] != 0 {
		t.Errorf("a read through the closed gate gave %q, %v", first, err)
	}
}

func TestAGateCanBeShutToWritesAlone(t *testing.T) {
	gate, peer := attachToSelf(t)
	defer gate.Close()
	copy(target, "first")
	got := make([]byte, len(target))
	gate.AdmitWrites(false)
	if peer.Write([]Extent{ExtentOf(target)}, [][]byte{[]byte("later")}) == nil || peer.Read([][]byte{got}, []Extent{ExtentOf(target)}, 0) != nil || string(got) != "first" {
		t.Errorf("through the shut gate, read %q and left %q", got, target)
	}
	gate.AdmitWrites(true)
	if err := peer.Write([]Extent{ExtentOf(target)}, [][]byte{[]byte("again")}); err != nil || string(target) != "again" {
		t.Errorf("a write through the opened gate gave %v, and left %q", err, target)
	}
}

// busyChild returns a process that never sleeps.
func busyChild(t *testing.T) (*exec.Cmd, *Peer) {
	t.Helper()
	child := exec.CommandContext(t.Context(), "sh", "-c", "echo; while :; do :; done")
	out, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		testenv.Missing(t, "sh: %v", err)
	}
	t.Cleanup(func() { _, _ = child.Process.Kill(), child.Wait() })
	_, _ = out.Read(make([]byte, 1))
	peer := &Peer{pid: child.Process.Pid, tasks: fmt.Sprintf("/proc/%d/task/", child.Process.Pid)}
	if peer.Halted() {
		t.Fatal("a busy process counts as halted")
	}
	return child, peer
}

func wantHalt(t *testing.T, p *Peer) {
	t.Helper()
	for start := time.Now(); !p.Halted(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatal("the process is not seen to halt")
		}
	}
}

func TestAnotherProcessIsNotTakenForThePeer(t *testing.T) {
	gate, _ := attachToSelf(t)
	defer gate.Close()
	_, other := busyChild(t)
	if _, err := Attach(other.pid, gate.Pass()); err == nil {
		t.Error("attached to a process that has no such gate")
	}
}

func TestAStoppedOrDeadProcessIsHalted(t *testing.T) {
	child, peer := busyChild(t)
	if err := child.Process.Signal(unix.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	wantHalt(t, peer)
	_, _ = child.Process.Kill(), child.Wait()
	wantHalt(t, peer)
}

func TestAFrozenProcessIsHalted(t *testing.T) {
	own, _ := os.ReadFile("/proc/self/cgroup")
	tried := false
	for _, c := range []struct{ mount, controller, file, freeze, thaw string }{
		{"freezer", ":freezer:", "freezer.state", "FROZEN", "THAWED"},
		{"unified", "0::", "cgroup.freeze", "1", "0"},
		{"", "0::", "cgroup.freeze", "1", "0"},
	} {
		_, path, found := strings.Cut(string(own), c.controller)
		path, _, _ = strings.Cut(path, "\n")
		parent := filepath.Join("/sys/fs/cgroup", c.mount, path)
		group := filepath.Join(parent, fmt.Sprint("gofabric-test-", os.Getpid()))
		if _, err := os.Stat(filepath.Join(parent, "cgroup.procs")); !found || err != nil || os.Mkdir(group, 0o700) != nil {
			continue
		}
		tried = true
		t.Run(c.file, func(t *testing.T) {
			t.Cleanup(func() { _ = os.Remove(group) })
			set := func(file, value string) {
				if err := os.WriteFile(filepath.Join(group, file), []byte(value), 0); err != nil {
					t.Fatal(err)
				}
			}
			_, peer := busyChild(t)
			set("cgroup.procs", fmt.Sprint(peer.pid))
			set(c.file, c.freeze)
			defer set(c.file, c.thaw)
			wantHalt(t, peer)
		})
	}
	if !tried {
		testenv.Missing(t, "the right to make a cgroup")
	}
}
