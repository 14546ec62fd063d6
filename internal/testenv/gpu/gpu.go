// Package gpu gives the processes of a test a CUDA driver: the stand-in in testdata, and the real one if there is a GPU.
package gpu

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
)

//go:embed testdata/standin.c
var source string

// Driver is a CUDA driver for child processes.
type Driver struct {
	// Env is what they need in their environment.
	Env     []string
	ledgers string // empty for the real one
}

// OnEachDriver runs test on the stand-in, and then on the real driver if the host has a GPU.
func OnEachDriver(t *testing.T, test func(t *testing.T, d Driver)) {
	t.Helper()
	t.Run("stand-in", func(t *testing.T) { test(t, StandIn(t)) })
	if _, err := os.Stat("/dev/nvidiactl"); err == nil && Loadable {
		t.Run("real", func(t *testing.T) { test(t, Driver{}) })
	}
}

// StandIn returns the stand-in. The test fails if a process has not given back all that it took, when the test ends.
func StandIn(t testing.TB) Driver {
	t.Helper()
	if _, err := exec.LookPath("cc"); err != nil || !Loadable {
		testenv.Missing(t, "the stand-in for the CUDA driver needs Linux, cgo and cc")
	}
	library, err := build()
	if err != nil {
		t.Fatal(err)
	}
	d := withLibrary(t, library)
	d.ledgers = t.TempDir()
	d.Env = append(d.Env, "STANDIN_LEDGERS="+d.ledgers)
	t.Cleanup(func() {
		if leaked := d.tally(t).held; leaked != (held{}) && !t.Failed() {
			t.Errorf("the processes leaked %+v", leaked)
		}
	})
	return d
}

// Absent returns a driver that cannot be loaded, and hides the real one.
func Absent(t testing.TB) Driver { return withLibrary(t, nil) }

func withLibrary(t testing.TB, library []byte) Driver {
	t.Helper()
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "libcuda.so.1"), library, 0o700); err != nil {
		t.Fatal(err)
	}
	path := append([]string{folder}, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))...)
	return Driver{Env: []string{"LD_LIBRARY_PATH=" + strings.Join(path, ":")}}
}

var build = sync.OnceValues(func() ([]byte, error) {
	folder, err := os.MkdirTemp("", "standin")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	path := filepath.Join(folder, "libcuda.so.1")
	cc := exec.Command("cc", "-shared", "-fPIC", "-pthread", "-o", path, "-x", "c", "-")
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("cannot build the stand-in: %w\n%s", err, out)
	}
	return os.ReadFile(path)
})

// Ran fails the test unless its processes have run at least this many copies and kernels. Only the stand-in counts.
func (d Driver) Ran(t testing.TB, copies, kernels int) {
	t.Helper()
	if d.ledgers == "" {
		return
	}
	if got := d.tally(t); got.copies < copies || got.kernels < kernels {
		t.Errorf("the device ran %d copies and %d kernels, want at least %d and %d", got.copies, got.kernels, copies, kernels)
	}
}

type held struct{ contexts, memory, pinned, streams, events, modules int }

type tally struct {
	held
	copies, kernels int
}

func (d Driver) tally(t testing.TB) (sum tally) {
	t.Helper()
	files, err := os.ReadDir(d.ledgers)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		line, err := os.ReadFile(filepath.Join(d.ledgers, file.Name()))
		if err != nil {
			t.Fatal(err)
		}
		r := bytes.NewReader(line)
		for _, total := range []*int{&sum.contexts, &sum.memory, &sum.pinned, &sum.streams, &sum.events, &sum.modules, &sum.copies, &sum.kernels} {
			var name string
			var n int
			if _, err := fmt.Fscan(r, &name, &n); err != nil {
				t.Fatalf("the ledger %q: %v", line, err)
			}
			*total += n
		}
	}
	return sum
}
