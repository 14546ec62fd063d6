//go:build verbs && cgo && linux

package verbs

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

func wantWords(t *testing.T, err error, pattern string) {
	t.Helper()
	if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
		t.Errorf("got %v, want an error like %q", err, pattern)
	}
}

const childMarker = "GOFABRIC_TEST_CHILD"

func isChild() bool { return os.Getenv(childMarker) != "" }

// runInChild runs the test again in a process of its own, as this user if user is nil.
func runInChild(t *testing.T, user *syscall.Credential) {
	// Another user may not be able to follow the binary's own path.
	child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	child.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	child.Env = append(os.Environ(), childMarker+"=1")
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestDiscovery(t *testing.T) {
	first := discover(t, fabric.Hints{})
	for _, domain := range []string{first.Domain, strings.ToUpper(first.Domain), first.Fabric} {
		if got := discover(t, fabric.Hints{Domain: domain}); got.Source != first.Source {
			t.Errorf("Domain %q leads to %s, want %s", domain, got.Source, first.Source)
		}
	}
	wantWords(t, refusal(fabric.Hints{Domain: "lo"}), `"lo" is on no active RDMA device; there is .*`+first.Domain)
	wantWords(t, refusal(fabric.Hints{Type: fabric.DGRAM}), "use udp")
	t.Run("settings", func(t *testing.T) {
		t.Setenv(deviceSetting.Name, "absent0")
		wantWords(t, refusal(fabric.Hints{}), `FI_VERBS_DEVICE_NAME "absent0"`)
		t.Setenv(inlineSetting.Name, "much")
		wantWords(t, refusal(fabric.Hints{}), `FI_VERBS_INLINE_SIZE="much"`)
	})
	if os.Getenv("RDMA_VM") != "" { // anywhere else the network is not the test's to change
		t.Run("second-device", testSecondDevice)
	}
}

func refusal(h fabric.Hints) error {
	h.Provider = "verbs"
	_, err := fabric.GetInfo(context.Background(), h)
	return err
}

func testSecondDevice(t *testing.T) {
	run := func(script string) {
		if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil { //nolint:noctx // it also cleans up
			t.Fatalf("%s: %v: %s", script, err, out)
		}
	}
	const address = "198.18.1.1"
	// Soft-RoCE cannot be removed while a process has it open, so only the child may see it.
	if !isChild() {
		run("ip link add rdma1 type dummy; ip addr add " + address + "/24 dev rdma1")
		t.Cleanup(func() { run("ip link del rdma1") })
		wantWords(t, refusal(fabric.Hints{Source: address}), `Source "198.18.1.1" is on no active RDMA device`)
		run("rdma link add rxe1 type rxe netdev rdma1")
		runInChild(t, nil)
		return
	}
	wantWords(t, refusal(fabric.Hints{Domain: "rxe1"}), "rxe1 port 1 is down, so check its cable")

	run("ip link set rdma1 up")
	awaitUsable(t, fabric.Hints{Domain: "rxe1"})
	if got := discover(t, fabric.Hints{Dest: address + ":1"}); got.Domain != "rxe1" {
		t.Errorf("the way to %s is %s", address, got.Domain)
	}
	open := func(domain string) (*fabric.Fabric, *fabric.Domain) {
		f, err := fabric.OpenFabric(discover(t, fabric.Hints{Domain: domain, Type: fabric.MSG}))
		check(t, err)
		t.Cleanup(func() { check(t, f.Close()) })
		d, err := f.OpenDomain(fabric.DomainAttr{})
		check(t, err)
		return f, d
	}
	f, second := open("rxe1")
	_, other := open("rxe0")
	l, err := f.Listen(fabric.ListenAttr{})
	check(t, err)
	for _, acceptor := range []*fabric.Domain{other, second} {
		dialled := make(chan error)
		go func() {
			_, _, err := second.Dial(t.Context(), l.Name(), nil, fabric.EndpointAttr{})
			dialled <- err
		}()
		r, err := l.Next(t.Context())
		check(t, err)
		_, err = acceptor.Accept(r, nil, fabric.EndpointAttr{})
		if acceptor == second {
			check(t, errors.Join(err, <-dialled))
		} else {
			wantWords(t, err, "came to RDMA device rxe1")
			wantWords(t, <-dialled, "wrong device")
		}
	}

	const address6 = "fd00:18::1"
	run("ip addr add " + address6 + "/64 dev rdma1 nodad")
	awaitUsable(t, fabric.Hints{Source: address6})
	ep, err := fabric.Open(t.Context(), fabric.Hints{Provider: "verbs", Source: address6})
	check(t, err)
	n := node{Endpoint: ep, t: t}
	n.reach(n)
	check(t, ep.Close())

	onPort := func() node {
		ep, err := fabric.Open(t.Context(), fabric.Hints{Provider: "verbs", Source: address})
		check(t, err)
		t.Cleanup(func() { _ = ep.Close() })
		return node{Endpoint: ep, t: t}
	}
	n = onPort()
	n.reach(onPort())
	run("ip link set rdma1 down")
	wantWords(t, n.awaitLoss(), "port 1 of RDMA device rxe1 is down")
	wantWords(t, n.dialOnce(n), "port 1 of RDMA device rxe1 is down")
	run("ip link set rdma1 up")
	awaitUsable(t, fabric.Hints{Source: address})
	// Soft-RoCE carries nothing after this, even between new domains.
	if err := n.dialOnce(n); err != nil && strings.Contains(err.Error(), "is down") {
		t.Errorf("the port is up again, and a dial gives %v", err)
	}
}

// awaitUsable waits for the kernel, which gives a port its addresses in the background.
func awaitUsable(t *testing.T, h fabric.Hints) {
	for deadline := time.Now().Add(patience); refusal(h) != nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	check(t, refusal(h))
}

func TestMemlockLimitIsExplained(t *testing.T) {
	if discover(t, fabric.Hints{}); !isChild() {
		// Root has no limit. The child cannot change its own user: each thread would get credentials of its own,
		// and the kernel lets only those that opened an RDMA descriptor use it.
		var user *syscall.Credential
		if os.Geteuid() == 0 {
			user = &syscall.Credential{Uid: 65534, Gid: 65534}
		}
		runInChild(t, user)
		return
	}
	limit := func(bytes uint64) {
		check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: bytes, Max: bytes}))
	}
	limit(8 << 20) // the default of Linux, within which a domain must work
	a, b := newNode(t, nil), newNode(t, nil)
	a.reach(b)
	_, err := a.Domain().Register(make([]byte, 16<<20), readWrite)
	wantWords(t, err, `memlock limit is 8192 KiB, and this needs \d{5} KiB \(16384 KiB more.*ulimit -l`)
	wantWords(t, pinFailure("creating a queue pair", 64<<10, syscall.ENOMEM), "the adapter or the host has run out")
	limit(64 << 10)
	_, err = fabric.Open(t.Context(), fabric.Hints{Provider: "verbs", Source: "localhost"})
	wantWords(t, err, `memlock limit is 64 KiB, and this needs \d+ KiB`)
}

func TestEveryStatusHasARemedy(t *testing.T) {
	for status := rdma.Success + 1; status <= rdma.General+2; status++ {
		wantWords(t, completionFailure(status, 0x81), `\w+ \w+.*[:;] \w+ \w+.* \(`+regexp.QuoteMeta(status.String())+`, vendor code 0x81\)`)
	}
}

func TestRegionsThatOverlap(t *testing.T) {
	all := make([]byte, 100)
	outer, inner, last := &memory{bytes: all[10:80]}, &memory{bytes: all[20:30]}, &memory{bytes: all[70:90]}
	var r regions
	expect := func(from, to int, want *memory) {
		t.Helper()
		if got := r.find(all[from:to]); got != want {
			t.Errorf("[%d:%d] is found in %p, want %p", from, to, got, want)
		}
	}
	r.add(inner)
	r.add(last)
	r.add(outer)
	expect(9, 11, nil)
	expect(20, 30, inner)
	expect(25, 80, outer)
	expect(69, 81, nil)
	expect(70, 90, last)
	r.withdraw(outer)
	expect(25, 31, nil)
	expect(20, 30, inner)
}
