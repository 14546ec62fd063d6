//go:build cgo && linux && (amd64 || arm64)

package libcuda

// #cgo LDFLAGS: -ldl
// #include "calls.h"
import "C"

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"
)

const (
	oldestVersion    = 11000 // CUDA 11.0
	memoryTypeDevice = 2

	errorOutOfMemory    = 2
	errorStubLibrary    = 34
	errorNoDevice       = 100
	errorDriverMismatch = 803
)

// Load loads and initialises the driver, once. Its errors match [ErrUnavailable].
func Load() error { return loadOnce() }

var loadOnce = sync.OnceValue(func() error {
	if err := load(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return nil
})

func load() error {
	runtime.LockOSThread() // the loader's complaint belongs to the thread
	defer runtime.UnlockOSThread()
	if complaint := C.gfcu_open(); complaint != nil {
		return fmt.Errorf("%s; install NVIDIA's driver, or start the container with --gpus", C.GoString(complaint))
	}
	const update = "update NVIDIA's driver to one for CUDA 11.0 or later"
	if name := C.gfcu_lacks(); name != nil {
		return fmt.Errorf("libcuda.so.1 lacks %s; %s", C.GoString(name), update)
	}
	o := C.gfcu_start()
	switch err := failure(o); {
	case o.code == errorStubLibrary:
		return fmt.Errorf("libcuda.so.1 is the toolkit's stub; take its folder out of LD_LIBRARY_PATH (%w)", err)
	case o.code == errorNoDevice:
		return fmt.Errorf("the driver sees no device; check nvidia-smi and CUDA_VISIBLE_DEVICES (%w)", err)
	case o.code == errorDriverMismatch:
		return fmt.Errorf("libcuda.so.1 and the kernel's module differ in version; reboot, or reinstall the driver (%w)", err)
	case err != nil:
		return fmt.Errorf("the driver does not start; check nvidia-smi (%w)", err)
	case o.value < oldestVersion:
		return fmt.Errorf("the driver is for CUDA %d.%d; %s", o.value/1000, o.value%1000/10, update)
	}
	return nil
}

func failure(o C.outcome) error {
	if o.code == 0 {
		return nil
	}
	call := C.GoString(o.call)
	if o.code == errorOutOfMemory {
		return fmt.Errorf("%s: %w", call, ErrNoMemory)
	}
	name, text := C.gfcu_error_name(o.code), C.gfcu_error_text(o.code)
	if name == nil || text == nil {
		return fmt.Errorf("%s: error %d", call, o.code)
	}
	return fmt.Errorf("%s: %s (%s)", call, C.GoString(text), C.GoString(name))
}

// Count returns the number of devices.
func Count() (int, error) {
	o := C.gfcu_count()
	return int(o.value), failure(o)
}

// Retain returns a device's primary context, which lasts until the matching [Release].
func Retain(ordinal int) (Context, error) {
	o := C.gfcu_retain(C.int(ordinal))
	return Context(o.value), failure(o)
}

// Release undoes [Retain].
func Release(ordinal int) error { return failure(C.gfcu_release(C.int(ordinal))) }

// Locate describes any address.
func Locate(pointer Pointer) (Placement, error) {
	var p C.placement
	err := failure(C.gfcu_locate(C.uint64_t(pointer), &p))
	return Placement{
		OnDevice: p._type == memoryTypeDevice && (p.mapped != 0 || p.managed != 0),
		Ordinal:  int(p.ordinal),
		Context:  Context(p.context),
		End:      Pointer(p.start) + Pointer(p.size),
	}, err
}

// Push makes the context current. The goroutine must be locked to its thread until it calls Pop.
func (c Context) Push() error { return failure(C.gfcu_push(C.uint64_t(c))) }

// Pop undoes Push.
func (Context) Pop() error { return failure(C.gfcu_pop()) }

// Alloc allocates device memory.
func (c Context) Alloc(size int64) (Pointer, error) {
	o := C.gfcu_alloc(C.uint64_t(c), C.size_t(size))
	return Pointer(o.value), failure(o)
}

// Free undoes Alloc.
func (c Context) Free(p Pointer) error { return failure(C.gfcu_free(C.uint64_t(c), C.uint64_t(p))) }

// AllocHost allocates pinned host memory.
func (c Context) AllocHost(size int) ([]byte, error) {
	o := C.gfcu_alloc_host(C.uint64_t(c), C.size_t(size))
	if err := failure(o); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(o.host), size), nil
}

// FreeHost undoes AllocHost.
func (c Context) FreeHost(b []byte) error {
	return failure(C.gfcu_free_host(C.uint64_t(c), unsafe.Pointer(&b[0])))
}

// OpenStream returns a stream that waits for no other.
func (c Context) OpenStream() (Stream, error) {
	o := C.gfcu_open_stream(C.uint64_t(c))
	return Stream(o.value), failure(o)
}

// CloseStream waits for the stream's copies, and destroys it.
func (c Context) CloseStream(s Stream) error {
	return failure(C.gfcu_close_stream(C.uint64_t(c), C.uint64_t(s)))
}

// Copy returns when the bytes have arrived, so the host's may be Go's memory.
func (c Context) Copy(y Copy) error {
	return failure(C.gfcu_copy(C.uint64_t(c), C.uint64_t(y.Stream), y.direction(), C.uint64_t(y.Device),
		unsafe.Pointer(&y.Host[0]), C.size_t(len(y.Host))))
}

// StartCopy needs memory from AllocHost. Unless it fails, FinishCopy must follow.
func (c Context) StartCopy(y Copy) (Event, error) {
	o := C.gfcu_start_copy(C.uint64_t(c), C.uint64_t(y.Stream), y.direction(), C.uint64_t(y.Device),
		unsafe.Pointer(&y.Host[0]), C.size_t(len(y.Host)))
	return Event(o.value), failure(o)
}

// FinishCopy waits for the event, and destroys it.
func (c Context) FinishCopy(e Event) error {
	return failure(C.gfcu_finish_copy(C.uint64_t(c), C.uint64_t(e)))
}

func (y Copy) direction() C.int {
	if y.ToDevice {
		return 1
	}
	return 0
}
