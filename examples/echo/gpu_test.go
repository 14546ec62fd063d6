package main

import (
	"os"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv/gpu"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestOnGPU(t *testing.T) {
	gpu.OnEachDriver(t, func(t *testing.T, d gpu.Driver) {
		jobs.OnEachProvider(t, func(t *testing.T) {
			server := jobs.Start(t, d.Env, jobs.Self(t), "-gpu", "-listen", jobs.AnyPort())
			askAtOnce(t, []string{jobs.Self(t)}, server.Line(), "came back inverted")
			server.Signal(os.Interrupt)
			server.Output()
		})
		d.Ran(t, 2*clients, clients)
	})
}

func TestWithoutGPU(t *testing.T) {
	_, stderr, err := jobs.Start(t, gpu.Absent(t).Env, jobs.Self(t), "-gpu", "-listen", jobs.AnyPort()).Wait()
	if err == nil || !strings.Contains(stderr, "no GPU is available") {
		t.Errorf("the server ended with %v:\n%s", err, stderr)
	}
}
