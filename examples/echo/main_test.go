package main

import (
	"os"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) { jobs.Main(m, main) }

// echoBetween also shows that the providers which are not in use stay silent.
func echoBetween(t *testing.T, server, client []string) {
	t.Helper()
	name := jobs.Start(t, nil, append(server, "-listen", jobs.AnyPort())...).Line()
	askAtOnce(t, client, name, "came back")
}

const clients = 3

func askAtOnce(t *testing.T, client []string, name, outcome string) {
	t.Helper()
	if jobs.Emulated() {
		client = append(client, "-timeout", "2m")
	}
	var started []*jobs.Process
	for range clients {
		started = append(started, jobs.Start(t, nil, append(client, name)...))
	}
	for _, c := range started {
		if got, want := c.Output(), "1048576 bytes "+outcome+" over "+os.Getenv("FI_PROVIDER")+"\n"; got != want {
			t.Errorf("the client printed %q, want %q", got, want)
		}
	}
}

func TestEcho(t *testing.T) {
	self := []string{jobs.Self(t)}
	jobs.OnEachProvider(t, func(t *testing.T) { echoBetween(t, self, self) })
}

func TestMisspeltSettingDrawsAWarning(t *testing.T) {
	t.Setenv("FI_PROVIDER", "tcp")
	name := jobs.Start(t, nil, jobs.Self(t), "-listen", jobs.AnyPort()).Line()
	_, stderr, err := jobs.Start(t, []string{"FI_TCP_IFCAE=lo"}, jobs.Self(t), name).Wait()
	if err != nil || !strings.Contains(stderr, "FI_TCP_IFCAE") || !strings.Contains(stderr, "FI_TCP_IFACE") {
		t.Errorf("the client ended with %v, and did not name the setting and the nearest one:\n%s", err, stderr)
	}
}
