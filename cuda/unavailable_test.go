package cuda_test

import (
	"testing"

	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/internal/testenv/gpu"
)

func unavailable(t *testing.T, parts ...string) {
	t.Helper()
	fails(t, errorOf(cuda.Count()), cuda.ErrUnavailable, parts...)
	fails(t, errorOf(cuda.Open(0)), cuda.ErrUnavailable, parts...)
	fails(t, errorOf(cuda.Wrap(4096, 1)), cuda.ErrUnavailable, parts...)
}

func TestNoDriver(t *testing.T) {
	switch {
	case !inChild():
		passes(t, again(t, t.Name(), gpu.Absent(t).Env...), t.Name())
	case gpu.Loadable:
		unavailable(t, "libcuda.so.1", "install NVIDIA's driver")
	default:
		unavailable(t)
	}
}

func TestDriverThatDoesNotStart(t *testing.T) {
	for name, c := range map[string]struct {
		code int
		says string
	}{
		"stub":     {34, "stub"},
		"nothing":  {100, "CUDA_VISIBLE_DEVICES"},
		"mismatch": {803, "differ in version"},
		"other":    {999, "cuInit: error 999"},
	} {
		t.Run(name, func(t *testing.T) {
			if !delegatedToStandIn(t) {
				failNext(t, "cuInit", c.code)
				unavailable(t, c.says)
			}
		})
	}
}

func TestOldDriver(t *testing.T) {
	if !delegatedToStandIn(t, "STANDIN_VERSION=10020") {
		unavailable(t, "CUDA 10.2", "update")
	}
}

func TestNoDevice(t *testing.T) {
	if !delegatedToStandIn(t, "STANDIN_DEVICES=0") {
		unavailable(t, "sees no device")
	}
}
