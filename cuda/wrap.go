package cuda

import (
	"fmt"

	"github.com/go-ofi/gofabric/cuda/internal/libcuda"
)

// Wrap returns size bytes of device memory that another library has allocated, such as a tensor's. It finds the device
// and the context itself. The bytes must lie in one allocation, or be mapped in one reserved range.
//
// The memory stays its owner's, who must keep it and its context until the result and its regions are closed.
func Wrap(pointer uintptr, size int64) (*Memory, error) {
	if _, err := Count(); err != nil {
		return nil, err
	}
	op, start := fmt.Sprintf("wrap %d bytes at %#x", size, pointer), libcuda.Pointer(pointer)
	at, err := locate(op, start, size)
	if err != nil {
		return nil, err
	}
	var c *context
	if at.Context != 0 {
		c = holdForeign(at.Context)
	} else if c, err = holdPrimary(at.Ordinal); err != nil {
		return nil, failed(op, err)
	}
	m, err := newMemory(c, size)
	if err != nil {
		return nil, failed(op, err)
	}
	m.pointer = start
	return m, nil
}

// locate looks at both ends of a range. A hole between them fails the copies that touch it.
func locate(op string, start libcuda.Pointer, size int64) (libcuda.Placement, error) {
	first, err := libcuda.Locate(start)
	switch {
	case size <= 0:
		return first, invalid(op, "the size must be positive")
	case err != nil:
		return first, failed(op, err)
	case !first.OnDevice:
		return first, invalid(op, "it is not device memory; host memory needs no wrapping")
	case libcuda.Pointer(size) > first.End-start:
		return first, invalid(op, "its allocation ends after %d", first.End-start)
	}
	last, err := libcuda.Locate(start + libcuda.Pointer(size) - 1)
	if err == nil && !last.OnDevice {
		return first, invalid(op, "its end is not mapped")
	}
	return first, failed(op, err)
}
