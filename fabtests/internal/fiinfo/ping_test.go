package fiinfo

import (
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/internal/testenv/child"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantPing(t *testing.T, args string, status int, pattern string) {
	t.Helper()
	// The default would race with a busy host. Dials of further paths get a twentieth of this.
	if got, out, errs := run(t, "--timeout 5m --ping "+args); got != status || !regexp.MustCompile(pattern).MatchString(out+errs) {
		t.Errorf("--ping %s: want status %d and %s; got %d:\n%s%s", args, status, pattern, got, out, errs)
	}
}

func TestPingDisturbsNobody(t *testing.T) {
	t.Setenv("FI_PROVIDER", "")
	for _, provider := range []string{"tcp", "shm"} {
		if provider == "shm" && runtime.GOOS != "linux" {
			continue
		}
		var warnings child.Stream
		logger := slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
		ep, err := fabric.Open(t.Context(), fabric.Hints{Provider: provider, Source: "127.0.0.1:0", DomainAttr: &fabric.DomainAttr{Logger: logger}})
		must(t, err)
		l, err := ep.Domain().Fabric().Listen(fabric.ListenAttr{Logger: logger, EQ: ep.EQ()})
		must(t, err)

		wantPing(t, ep.Name(), 0, `is alive\n.*RDM.*\n    protocol: gofabric \d+\n    path: `+provider+` from \S+ to \S+\n    round trip: [1-9]`)
		wantPing(t, l.Name(), 0, "MSG listener")
		for deadline := time.Now().Add(time.Minute); ep.Stats().Peers > 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the target still knows the probe")
			}
		}
		must(t, l.Close())
		if event, raised := ep.EQ().Poll(); raised || warnings.String() != "" {
			t.Errorf("%s: the target has the event %+v, and the log %q", provider, event, warnings.String())
		}
		must(t, ep.Close())
		wantPing(t, ep.Name(), cli.StatusPeerGone, "nothing listens")
	}
}

func TestPingNamesThePaths(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("shm needs Linux")
	}
	ep, err := fabric.Open(t.Context(), fabric.Hints{Provider: "auto", Source: "127.0.0.1:0"})
	must(t, err)
	defer func() { must(t, ep.Close()) }()
	args := ep.Name() + " -p auto"
	wantPing(t, args, 0, `path: shm from shm://\S+ to shm://`)
	t.Setenv("FI_SHM_DIR", t.TempDir())
	wantPing(t, args, 0, `path: tcp from .*\n.*\n    not used: shm to shm://\S+: .*nothing listens`)
}

func TestPingSaysWhyNot(t *testing.T) {
	t.Setenv("FI_PROVIDER", "")
	deaf, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, deaf.Close()) }()
	wantPing(t, deaf.Addr().String()+" --timeout 1", cli.StatusPeerGone, "took the connection.*may be stopped")
	wantPing(t, "127.0.0.1", cli.StatusInvalid, "no port")
	if status := Run(t.Context(), []string{"--ping", ""}, new(strings.Builder), new(strings.Builder)); status != cli.StatusUsage {
		t.Errorf("an empty name gives status %d", status)
	}
}

func TestEveryVariableOfTheLibraryIsListed(t *testing.T) {
	_, listed, _ := run(t, "-e")
	files, err := filepath.Glob("../../../group/*.go")
	if must(t, err); len(files) == 0 {
		t.Fatal("package group has moved")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		for _, name := range regexp.MustCompile(`GOFABRIC_[A-Z_]+`).FindAllString(string(text), -1) {
			if !strings.HasSuffix(file, "_test.go") && !strings.Contains(listed, "# "+name+":") {
				t.Errorf("-e lacks %s, which %s reads", name, file)
			}
		}
	}
}
