package cuda

import (
	"errors"
	"sync"

	"github.com/go-ofi/gofabric/cuda/internal/libcuda"
	"github.com/go-ofi/gofabric/fabric"
)

// Memory is a range of a GPU's memory. Its copies take effect in the order in which they start.
type Memory struct {
	context *context
	stream  libcuda.Stream
	pointer libcuda.Pointer
	size    int64
	owned   bool

	mu     sync.RWMutex // shared by each call that uses the stream
	closed bool
}

var (
	_ fabric.PinnedDeviceMemory    = (*Memory)(nil)
	_ fabric.AsyncDeviceMemory     = (*Memory)(nil)
	_ fabric.AddressedDeviceMemory = (*Memory)(nil)
)

// newMemory takes over the caller's hold on c, even if it fails.
func newMemory(c *context, size int64) (*Memory, error) {
	stream, err := c.OpenStream()
	if err != nil {
		return nil, errors.Join(err, c.release())
	}
	return &Memory{context: c, stream: stream, size: size}, nil
}

// Size returns the length in bytes.
func (m *Memory) Size() int64 { return m.size }

// DevicePointer returns the address for kernels (CUdeviceptr).
func (m *Memory) DevicePointer() uintptr { return uintptr(m.pointer) }

// HostAllocator returns the source of pinned host memory, which is the same for all memory of one context.
func (m *Memory) HostAllocator() fabric.HostAllocator { return &m.context.staging }

// Close waits for the copies under way, and frees the memory unless it is from [Wrap]. Close its regions first, or
// their transfers fail. A second Close does nothing.
func (m *Memory) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil
	}
	m.closed = true
	err := m.context.CloseStream(m.stream)
	if m.owned {
		err = errors.Join(err, m.context.Free(m.pointer))
	}
	return failed("close memory", errors.Join(err, m.context.release()))
}
