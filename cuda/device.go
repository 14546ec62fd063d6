package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/go-ofi/gofabric/cuda/internal/libcuda"
	"github.com/go-ofi/gofabric/fabric"
)

// Device is an open GPU. It uses the primary context, as the CUDA runtime does, so the two share their pointers.
type Device struct {
	mu      sync.Mutex
	context *context // nil once closed
}

// Count returns the number of GPUs that the process may use. If there is none, the error says why.
func Count() (int, error) {
	if err := libcuda.Load(); err != nil {
		return 0, err
	}
	n, err := libcuda.Count()
	if n == 0 && err == nil {
		return 0, fmt.Errorf("%w: the driver sees no device; check nvidia-smi and CUDA_VISIBLE_DEVICES", ErrUnavailable)
	}
	return n, failed("count devices", err)
}

// Open opens a GPU. They are numbered from 0, in the order of CUDA_VISIBLE_DEVICES if that is set.
func Open(index int) (*Device, error) {
	n, err := Count()
	if err != nil {
		return nil, err
	}
	op := fmt.Sprint("open device ", index)
	if index < 0 || index >= n {
		return nil, invalid(op, "the devices are 0 to %d", n-1)
	}
	c, err := holdPrimary(index)
	if err != nil {
		return nil, failed(op, err)
	}
	return &Device{context: c}, nil
}

func (d *Device) hold() (*context, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.context == nil {
		return nil, fabric.ErrClosed
	}
	return d.context.hold(), nil
}

// Alloc allocates size bytes on the device, and does not clear them.
func (d *Device) Alloc(size int64) (*Memory, error) {
	op := fmt.Sprintf("allocate %d bytes", size)
	if size <= 0 {
		return nil, invalid(op, "the size must be positive")
	}
	c, err := d.hold()
	if err != nil {
		return nil, failed(op, err)
	}
	m, err := newMemory(c, size)
	if err != nil {
		return nil, failed(op, err)
	}
	if m.pointer, err = c.Alloc(size); err != nil {
		return nil, errors.Join(failed(op, err), m.Close())
	}
	m.owned = true
	return m, nil
}

// Do runs f on one thread with the device's context current, for launching kernels through cgo. Goroutines that f
// starts do not have the context.
func (d *Device) Do(f func() error) (err error) {
	const op = "switch context"
	c, err := d.hold()
	if err != nil {
		return failed(op, err)
	}
	leave := func(step func() error) {
		if failure := step(); failure != nil {
			err = errors.Join(err, failed(op, failure))
		}
	}
	defer leave(c.release)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := c.Push(); err != nil {
		return failed(op, err)
	}
	defer leave(c.Pop)
	return f()
}

// Close releases the device. Its memory stays usable until that is closed too. A second Close does nothing.
func (d *Device) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.context
	if c == nil {
		return nil
	}
	d.context = nil
	return failed("close device", c.release())
}
