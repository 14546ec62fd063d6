package harness

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/child"
)

const namespaceVariable = "GOFABRIC_TEST_NAMESPACE"

// isolated runs test in a process with a network of its own, where there is only loopback and the default
// ports are free.
func isolated(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	if os.Getenv(namespaceVariable) != "" {
		raiseLoopback(t)
		test(t)
		return
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	p := child.New(t, []string{namespaceVariable + "=1"}, child.Self(t), "-test.v", "-test.run", pattern)
	p.Cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := p.TryStart(); err != nil {
		testenv.Missing(t, "it needs a network namespace: %v", err)
	}
	switch out, _, err := p.Wait(); {
	case err == nil && strings.Contains(out, "--- SKIP"):
		testenv.Missing(t, "%s", out)
	case err != nil || !strings.Contains(out, "--- PASS: "+t.Name()+" "):
		t.Fatalf("%v: %v", err, p)
	}
}

func raiseLoopback(t *testing.T) {
	t.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		t.Fatal(err)
	}
	request.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request); err != nil {
		testenv.Missing(t, "cannot raise loopback in a namespace: %v", err)
	}
}
