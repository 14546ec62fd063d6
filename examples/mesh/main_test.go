package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) { jobs.Main(m, main) }

func TestMesh(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		size := 24
		if jobs.Emulated() {
			size = 4
		} else if testenv.Long() {
			size = 64
		}
		got := ""
		// The workers may share two cores with each other and with other packages' tests.
		for _, worker := range jobs.StartRanks(t, size, "-listen", jobs.AnyPort(), "-messages", "8", "-peer-timeout", "1m") {
			stdout, stderr, err := worker.Wait()
			if got += stdout; err != nil || stderr != "" {
				t.Errorf("a worker ended with %v: %s", err, stderr)
			}
		}
		want := fmt.Sprintf("%d workers exchanged %d messages over %s\n", size, size*(size-1)*8, os.Getenv("FI_PROVIDER"))
		if got != want {
			t.Errorf("the workers printed %q, want %q", got, want)
		}
	})
}
