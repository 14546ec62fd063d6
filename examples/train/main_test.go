package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) { jobs.Main(m, main) }

func start(t *testing.T, size, steps int, more ...string) []*jobs.Process {
	return jobs.StartRanks(t, size, append([]string{"-source", jobs.AnyPort(), "-every", "10", "-steps", fmt.Sprint(steps)}, more...)...)
}

// losses returns them by step.
func losses(t *testing.T, ranks []*jobs.Process) map[int]float64 {
	all := make(map[int]float64)
	for _, p := range ranks {
		for line := range strings.Lines(p.Output()) {
			var step int
			var loss float64
			if _, err := fmt.Sscanf(line, "step %d: loss %f", &step, &loss); err != nil {
				t.Fatalf("%q: %v", line, err)
			}
			all[step] = loss
		}
	}
	return all
}

var withinRounding = cmpopts.EquateApprox(1e-9, 0)

func TestLossIsThatOfOneProcess(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		alone := losses(t, start(t, 1, 150))
		if len(alone) != 15 || alone[150] > alone[10]/2 {
			t.Errorf("the model does not learn: %v", alone)
		}
		if diff := cmp.Diff(alone, losses(t, start(t, 3, 150)), withinRounding); diff != "" {
			t.Error(diff)
		}
	})
}

func TestGoesOnAfterARankIsKilled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.json")
	ranks := start(t, 3, 1e9, "-checkpoint", path)
	ranks[0].Line()
	ranks[1].Signal(os.Kill)
	for _, p := range []*jobs.Process{ranks[0], ranks[2]} {
		if _, stderr, err := p.Wait(); err == nil || !strings.Contains(stderr, "rank 1 is dead") {
			t.Errorf("a rank ended with %v: %s", err, stderr)
		}
	}
	saved, err := load(path)
	if err != nil || saved.Steps == 0 {
		t.Fatalf("the checkpoint has %d steps: %v", saved.Steps, err)
	}
	end := saved.Steps + 10
	want := map[int]float64{end: losses(t, start(t, 1, end))[end]}
	if diff := cmp.Diff(want, losses(t, start(t, 2, end, "-checkpoint", path)), withinRounding); diff != "" {
		t.Error(diff)
	}
}
