package cuda_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/internal/testenv/gpu"
)

const eccError = 214

func failNext(t *testing.T, function string, code int) {
	t.Helper()
	ok(t, gpu.Call("standInFail", function, code))
}

// everyCall uses all of the package, and gives back what it got.
func everyCall() (err error) {
	undo := func(f func() error) { err = errors.Join(err, f()) }
	d, err := cuda.Open(1)
	if err != nil {
		return err
	}
	defer undo(d.Close)
	m, err := d.Alloc(64)
	if err != nil {
		return err
	}
	defer undo(m.Close)
	wrapped, err := cuda.Wrap(m.DevicePointer(), 64)
	if err != nil {
		return err
	}
	defer undo(wrapped.Close)
	chunk, err := m.HostAllocator().AllocHost(64)
	if err != nil {
		return err
	}
	defer undo(func() error { return m.HostAllocator().FreeHost(chunk) })
	if err := m.StartWriteAt(chunk, 0)(); err != nil {
		return err
	}
	return errorOf(wrapped.ReadAt(make([]byte, 64), 0))
}

// The stand-in sees to it that no failure leaks anything, or frees memory under a copy.
func TestEachFailureIsReportedAndPasses(t *testing.T) {
	if delegatedToStandIn(t) {
		return
	}
	for _, function := range []string{
		"cuDeviceGetCount", "cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuCtxPushCurrent_v2", "cuStreamCreate", "cuMemAlloc_v2",
		"cuPointerGetAttributes", "cuMemHostAlloc", "cuEventCreate", "cuMemcpyHtoDAsync_v2", "cuEventRecord",
		"cuEventSynchronize", "cuMemcpyDtoHAsync_v2", "cuStreamSynchronize",
	} {
		t.Run(function, func(t *testing.T) {
			failNext(t, function, eccError)
			fails(t, everyCall(), nil, strings.TrimSuffix(function, "_v2")+":", "damaged memory (CUDA_ERROR_ECC_UNCORRECTABLE)")
			ok(t, everyCall())
		})
	}
}
