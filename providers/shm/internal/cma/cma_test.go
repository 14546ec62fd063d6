//go:build linux

package cma

import (
	"os"
	"os/exec"
	"testing"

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
	if err := peer.Write(Address(target), []byte("hello")); err != nil {
		t.Error(err)
	}
	if err := peer.Read(first, second, Address(target)); err != nil || string(first)+string(second) != "hello" {
		t.Errorf("read %q and %q, %v", first, second, err)
	}
	gate.Close()
	next, _ := attachToSelf(t) // which must not take the closed one's place
	defer next.Close()
	if err := peer.Write(Address(target), []byte("later")); err == nil || string(target) != "hello" {
		t.Errorf("a write through the closed gate gave %v, and left %q", err, target)
	}
	clear(first)
	if err := peer.Read(first, nil, Address(target)); err == nil || first[0] != 0 {
		t.Errorf("a read through the closed gate gave %q, %v", first, err)
	}
}

func TestAnotherProcessIsNotTakenForThePeer(t *testing.T) {
	gate, _ := attachToSelf(t)
	defer gate.Close()
	child := exec.CommandContext(t.Context(), "sleep", "60")
	if err := child.Start(); err != nil {
		testenv.Missing(t, "sleep: %v", err)
	}
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	pid := child.Process.Pid
	if err := child.Process.Signal(unix.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	if err := unix.Waitid(unix.P_PID, pid, nil, unix.WSTOPPED, nil); err != nil {
		t.Fatal(err)
	}
	if _, err := Attach(pid, gate.Pass()); err == nil {
		t.Error("attached to a process that has no such gate")
	}
	if stopped, running := Halted(pid), Halted(os.Getpid()); !stopped || running {
		t.Errorf("Halted is %v for a stopped process, and %v for this one", stopped, running)
	}
}
