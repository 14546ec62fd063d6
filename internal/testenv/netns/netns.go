// Package netns makes hosts for tests: network namespaces, joined by veth pairs and bridges. They
// have no route to anything else, and are removed when the test ends. It needs Linux, root and
// iproute2; Filter also needs nftables.
package netns

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv"
)

// Host is a network namespace.
type Host struct {
	t    testing.TB
	name string
}

var serial atomic.Int64

// NewHost returns a host with only its loopback up. Where none can be made, the test ends as
// testenv.Missing says.
func NewHost(t testing.TB) *Host {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		testenv.Missing(t, "network namespaces need root on Linux")
	}
	h := &Host{t: t, name: fmt.Sprintf("gofabric-%d-%d", os.Getpid(), serial.Add(1))}
	if err := runIP("", "netns", "add", h.name); err != nil {
		testenv.Missing(t, "network namespaces need iproute2 and CAP_SYS_ADMIN: %v", err)
	}
	t.Cleanup(func() {
		if err := runIP("", "netns", "delete", h.name); err != nil {
			t.Error(err)
		}
	})
	h.IP("link", "set", "lo", "up")
	return h
}

// IP runs ip(8) on the host, for instance h.IP("route", "add", "default", "via", "10.1.0.1").
func (h *Host) IP(args ...string) {
	h.t.Helper()
	if err := runIP("", append([]string{"-n", h.name}, args...)...); err != nil {
		h.t.Fatal(err)
	}
}

// Command returns a command that runs on the host. Its process is the program itself, so signals
// reach it. It is killed when the test ends; the caller still waits for it.
func (h *Host) Command(program string, args ...string) *exec.Cmd {
	command := h.Inside(append([]string{program}, args...)...)
	return exec.CommandContext(h.t.Context(), command[0], command[1:]...)
}

// Inside returns the command line that runs command on the host.
func (h *Host) Inside(command ...string) []string {
	return append([]string{"ip", "netns", "exec", h.name}, command...)
}

// Filter replaces the host's nftables rules. An empty script lets everything through again.
func (h *Host) Filter(script string) {
	h.t.Helper()
	if _, err := exec.LookPath("nft"); err != nil {
		testenv.Missing(h.t, "packet filters need nftables: %v", err)
	}
	if err := runIP("flush ruleset\n"+script+"\n", "netns", "exec", h.name, "nft", "-f", "-"); err != nil {
		h.t.Fatal(err)
	}
}

// Forward makes the host a router.
func (h *Host) Forward() {
	h.t.Helper()
	if err := runIP("", "netns", "exec", h.name, "sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward"); err != nil {
		h.t.Fatal(err)
	}
}

// AddBridge gives the host a bridge that leads nowhere, as docker0 does.
func (h *Host) AddBridge(name, cidr string) {
	h.t.Helper()
	h.IP("link", "add", name, "type", "bridge")
	h.IP("address", "add", cidr, "dev", name)
	h.IP("link", "set", name, "up")
}

// Switch joins hosts into one subnet.
type Switch struct{ host *Host }

// NewSwitch returns a switch with nothing plugged in.
func NewSwitch(t testing.TB) *Switch {
	t.Helper()
	h := NewHost(t)
	h.IP("link", "add", "fabric", "type", "bridge")
	h.IP("link", "set", "fabric", "up")
	return &Switch{host: h}
}

// Plug gives h a card on the switch, with an address such as "10.1.0.2/24", and returns once it runs.
func (s *Switch) Plug(h *Host, card, cidr string) {
	h.t.Helper()
	port := fmt.Sprint("port", serial.Add(1))
	s.host.IP("link", "add", port, "type", "veth", "peer", "name", card, "netns", h.name)
	s.host.IP("link", "set", port, "master", "fabric", "up")
	h.IP("address", "add", cidr, "dev", card)
	h.IP("link", "set", card, "up")
	s.host.awaitRunning(port)
	h.awaitRunning(card)
}

// awaitRunning waits until the kernel has noticed a card's carrier, which can take a second.
func (h *Host) awaitRunning(card string) {
	h.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if out, _ := exec.Command("ip", "-n", h.name, "link", "show", card).Output(); strings.Contains(string(out), "state UP") {
			return
		}
	}
	h.t.Fatalf("%s never came up", card)
}

func runIP(input string, args ...string) error {
	cmd := exec.Command("ip", args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return nil
}
