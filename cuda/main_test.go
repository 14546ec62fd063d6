package cuda_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/child"
	"github.com/go-ofi/gofabric/internal/testenv/gpu"
)

// A process loads one driver for good, so each test runs again in a child that has this variable set.
const childVariable = "GOFABRIC_TEST_CUDA"

func inChild() bool { return os.Getenv(childVariable) != "" }

func TestMain(m *testing.M) {
	if inChild() {
		goleak.VerifyTestMain(m) // the real driver keeps its descriptors
	}
	testenv.Main(m)
}

// again starts the test of this name in a child.
func again(t *testing.T, name string, env ...string) *child.Process {
	t.Helper()
	env = append(env, childVariable+"=1", "GORACE=atexit_sleep_ms=0")
	return child.New(t, env, child.Self(t), "-test.v", "-test.run=^"+strings.ReplaceAll(name, "/", "$/^")+"$").Start()
}

func passes(t *testing.T, p *child.Process, name string) {
	t.Helper()
	if stdout, _, err := p.Wait(); err != nil || !strings.Contains(stdout, "--- PASS: "+name+" ") {
		t.Fatalf("%v: %v", err, p)
	}
}

// delegated runs the test in a child for each driver, and reports whether this is their parent.
func delegated(t *testing.T) bool {
	t.Helper()
	if name := t.Name(); !inChild() {
		gpu.OnEachDriver(t, func(t *testing.T, d gpu.Driver) { passes(t, again(t, name, d.Env...), name) })
	}
	return !inChild()
}

// delegatedToStandIn is delegated for a test that needs the driver to misbehave.
func delegatedToStandIn(t *testing.T, env ...string) bool {
	t.Helper()
	if !inChild() {
		passes(t, again(t, t.Name(), append(gpu.StandIn(t).Env, env...)...), t.Name())
	}
	return !inChild()
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err, want error, parts ...string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) {
		t.Fatalf("the error is %v, want %v", err, want)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

// must panics, so that it can take a call as its arguments.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func closing[T io.Closer](t *testing.T, c T) T {
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

func alloc(t *testing.T, device int, size int64) *cuda.Memory {
	return closing(t, must(closing(t, must(cuda.Open(device))).Alloc(size)))
}

func pinned(t *testing.T, m *cuda.Memory, size int) []byte {
	chunk := must(m.HostAllocator().AllocHost(size))
	t.Cleanup(func() { ok(t, m.HostAllocator().FreeHost(chunk)) })
	return chunk
}

func random(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b)
	return b
}

func holds(t *testing.T, m *cuda.Memory, offset int64, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := m.ReadAt(got, offset); n != len(want) || err != nil || !bytes.Equal(got, want) {
		t.Errorf("at %d, it read %d bytes with error %v, and they are right: %t", offset, n, err, bytes.Equal(got, want))
	}
}

func roundTrip(t *testing.T, m *cuda.Memory) {
	t.Helper()
	data := random(int(m.Size()))
	ok(t, errorOf(m.WriteAt(data, 0)))
	holds(t, m, 0, data)
}
