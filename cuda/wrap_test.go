package cuda_test

import (
	"bytes"
	"math"
	"reflect"
	"runtime"
	"testing"

	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/gpu"
)

// These tests are the other library, on the last device.

func lastDevice() int { return must(cuda.Count()) - 1 }

func call(t *testing.T, function string, args ...any) {
	t.Helper()
	ok(t, gpu.Call(function, args...))
}

func callAtEnd(t *testing.T, function string, args ...any) {
	t.Cleanup(func() { call(t, function, args...) })
}

// ownContext creates a context that is not a primary one, and is current until the test ends.
func ownContext(t *testing.T) (context uint64) {
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	var device uint64
	call(t, "cuDeviceGet", &device, lastDevice())
	call(t, "cuCtxCreate_v2", &context, 0, device)
	callAtEnd(t, "cuCtxDestroy_v2", context)
	return context
}

func ownStream(t *testing.T) (stream uint64) {
	call(t, "cuStreamCreate", &stream, 1)
	callAtEnd(t, "cuStreamDestroy_v2", stream)
	return stream
}

// wraps checks that the owner sees what is written to a part of its memory, even after Close.
func wraps(t *testing.T, pointer uint64, size int) {
	t.Helper()
	const skipped = 100
	context, data := currentContext(t), random(size-skipped)
	onOtherThread(t, func() error {
		m := must(cuda.Wrap(uintptr(pointer+skipped), int64(len(data))))
		chunk := must(m.HostAllocator().AllocHost(len(data)))
		copy(chunk, data)
		must(0, m.StartWriteAt(chunk, 0)())
		must(0, m.HostAllocator().FreeHost(chunk))
		return m.Close()
	})
	roundTrip(t, closing(t, must(cuda.Wrap(uintptr(pointer), skipped))))
	if currentContext(t) != context {
		t.Error("the thread's context has changed")
	}
	got, stream := make([]byte, len(data)), ownStream(t)
	call(t, "cuMemcpyDtoHAsync_v2", got, pointer+skipped, len(got), stream)
	call(t, "cuStreamSynchronize", stream)
	if !bytes.Equal(got, data) {
		t.Error("the owner does not see what was written")
	}
}

func TestWrapFromAnotherContext(t *testing.T) {
	if delegated(t) {
		return
	}
	ownContext(t)
	var pointer uint64
	call(t, "cuMemAlloc_v2", &pointer, 4096)
	callAtEnd(t, "cuMemFree_v2", pointer)
	wraps(t, pointer, 4096)
}

func TestWrapFromAPool(t *testing.T) {
	if delegated(t) {
		return
	}
	ownContext(t)
	var pointer uint64
	stream := ownStream(t)
	call(t, "cuMemAllocAsync", &pointer, 4096, stream)
	callAtEnd(t, "cuMemFree_v2", pointer)
	call(t, "cuStreamSynchronize", stream)
	wraps(t, pointer, 4096)
}

func TestWrapVirtualMemory(t *testing.T) {
	if delegated(t) {
		return
	}
	const (
		page                             = 2 << 20
		typePinned, onDevice, readWrites = 1, 1, 3
	)
	ownContext(t)
	var pointer, physical uint64
	device := int32(lastDevice())
	call(t, "cuMemAddressReserve", &pointer, 2*page, 0, 0, 0)
	callAtEnd(t, "cuMemAddressFree", pointer, 2*page)
	call(t, "cuMemCreate", &physical, page, []int32{typePinned, 0, onDevice, device, 0, 0, 0, 0}, 0)
	callAtEnd(t, "cuMemRelease", physical)
	call(t, "cuMemMap", pointer, page, 0, physical, 0)
	callAtEnd(t, "cuMemUnmap", pointer, page)
	call(t, "cuMemSetAccess", pointer, page, []int32{onDevice, device, readWrites}, 1)
	wraps(t, pointer, page)
	fails(t, errorOf(cuda.Wrap(uintptr(pointer), page+1)), fabric.ErrInvalid, "not mapped")
	fails(t, errorOf(cuda.Wrap(uintptr(pointer+page), 1)), fabric.ErrInvalid)
}

func TestWrapRefuses(t *testing.T) {
	if delegated(t) {
		return
	}
	m := alloc(t, 0, 4096)
	for _, size := range []int64{-1, 0, 4096, math.MaxInt64} {
		fails(t, errorOf(cuda.Wrap(m.DevicePointer()+1, size)), fabric.ErrInvalid)
	}
	for _, host := range [][]byte{nil, random(8), pinned(t, m, 8)} {
		fails(t, errorOf(cuda.Wrap(reflect.ValueOf(host).Pointer(), 8)), fabric.ErrInvalid, "not device memory")
	}
}
