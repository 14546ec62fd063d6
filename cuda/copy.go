package cuda

import (
	"errors"
	"io"
	"sync"

	"github.com/go-ofi/gofabric/cuda/internal/libcuda"
	"github.com/go-ofi/gofabric/fabric"
)

// direction is a copy's, in the words of its errors.
type direction string

const (
	toHost   direction = "copy from the device"
	toDevice direction = "copy to the device"
)

// ReadAt copies from the device. As [io.ReaderAt] has it, a read past the end is cut short and gives [io.EOF].
func (m *Memory) ReadAt(p []byte, offset int64) (int, error) {
	start := min(offset, m.size)
	n := min(int64(len(p)), m.size-max(start, 0))
	if err := m.start(toHost, p[:n], start, false)(); err != nil {
		return 0, err
	}
	if n < int64(len(p)) {
		return int(n), io.EOF
	}
	return len(p), nil
}

// WriteAt returns when p is on the device. If p does not fit, it writes nothing.
func (m *Memory) WriteAt(p []byte, offset int64) (int, error) {
	if err := m.start(toDevice, p, offset, false)(); err != nil {
		return 0, err
	}
	return len(p), nil
}

// StartReadAt starts to fill all of p. Leave p alone until wait has returned, and always call it.
// The copy runs in the background only if p is from [Memory.HostAllocator].
func (m *Memory) StartReadAt(p []byte, offset int64) (wait func() error) {
	return m.start(toHost, p, offset, m.context.staging.owns(p))
}

// StartWriteAt is [Memory.StartReadAt] the other way.
func (m *Memory) StartWriteAt(p []byte, offset int64) (wait func() error) {
	return m.start(toDevice, p, offset, m.context.staging.owns(p))
}

// start finishes the copy too unless p is pinned, since the driver may not keep Go's memory after a call.
func (m *Memory) start(d direction, p []byte, offset int64, pinned bool) (wait func() error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	op := string(d)
	switch {
	case m.closed:
		return finished(failed(op, fabric.ErrClosed))
	case offset < 0 || int64(len(p)) > m.size-offset:
		return finished(invalid(op, "%d bytes at offset %d do not fit in %d", len(p), offset, m.size))
	case len(p) == 0:
		return finished(nil)
	}
	y := libcuda.Copy{Stream: m.stream, ToDevice: d == toDevice, Device: m.pointer + libcuda.Pointer(offset), Host: p}
	if !pinned {
		return finished(failed(op, m.context.Copy(y)))
	}
	event, err := m.context.StartCopy(y)
	if err != nil {
		return finished(failed(op, err))
	}
	c := m.context.hold()
	return sync.OnceValue(func() error { return failed(op, errors.Join(c.FinishCopy(event), c.release())) })
}

func finished(err error) func() error { return func() error { return err } }
