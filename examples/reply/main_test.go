package main

import (
	"os"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) { jobs.Main(m, main) }

func startPair(t *testing.T, serverDelay, clientDelay string) (server, client *jobs.Process) {
	t.Helper()
	server = jobs.Start(t, nil, jobs.Self(t), "-delay", serverDelay, "-listen", jobs.AnyPort())
	return server, jobs.Start(t, nil, jobs.Self(t), "-delay", clientDelay, server.Line())
}

func TestLateReceives(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		for _, delays := range [][2]string{{"0s", "0s"}, {"300ms", "0s"}, {"0s", "300ms"}} {
			server, client := startPair(t, delays[0], delays[1])
			client.Output()
			if got, want := server.Output(), "4096 bytes came back over "+os.Getenv("FI_PROVIDER")+"\n"; got != want {
				t.Errorf("with the delays %v the server printed %q, want %q", delays, got, want)
			}
		}
	})
}

func TestFailureInWords(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		server, client := startPair(t, "0s", "1h")
		client.Line()
		client.Signal(os.Kill)
		if _, stderr, err := server.Wait(); err == nil || !strings.Contains(stderr, "peer unreachable") {
			t.Errorf("the server printed %q, and ended with %v", stderr, err)
		}
	})
}
