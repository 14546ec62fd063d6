// Package device is device memory in plain Go, which is as slow as a test wants, and can stop and fail.
package device

import (
	"bytes"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// ErrBroken is the error of a copy that was told to fail.
var ErrBroken = errors.New("the test device is broken")

// Memory implements fabric.DeviceMemory.
type Memory struct {
	// Delay, if set, says how long a copy of n bytes takes. Its bytes move at the end.
	Delay func(n int) time.Duration

	mu      sync.Mutex
	bytes   []byte
	broken  int64 // an offset, or -1
	held    chan struct{}
	copying atomic.Int64
}

// New returns memory that starts as a copy of contents.
func New(contents []byte) *Memory { return &Memory{bytes: bytes.Clone(contents), broken: -1} }

// Size implements fabric.DeviceMemory.
func (m *Memory) Size() int64 { return int64(len(m.bytes)) }

// Contents returns a copy of what is on the device now.
func (m *Memory) Contents() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return bytes.Clone(m.bytes)
}

// FailAt makes the next copy of the byte at an offset fail.
func (m *Memory) FailAt(offset int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.broken = int64(offset)
}

// Hold makes copies wait until release is called, which may be more than once.
func (m *Memory) Hold() (release func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	held := make(chan struct{})
	m.held = held
	return sync.OnceFunc(func() { close(held) })
}

// Copying reports whether a copy is under way.
func (m *Memory) Copying() bool { return m.copying.Load() > 0 }

// ReadAt implements fabric.DeviceMemory.
func (m *Memory) ReadAt(p []byte, offset int64) (int, error) {
	return m.copy(p, m.bytes[offset:][:len(p)], offset)
}

// WriteAt implements fabric.DeviceMemory.
func (m *Memory) WriteAt(p []byte, offset int64) (int, error) {
	return m.copy(m.bytes[offset:][:len(p)], p, offset)
}

func (m *Memory) copy(to, from []byte, offset int64) (int, error) {
	m.mu.Lock()
	held := m.held
	m.copying.Add(1)
	m.mu.Unlock()
	defer m.copying.Add(-1)
	if held != nil {
		<-held
	}
	if m.Delay != nil {
		time.Sleep(m.Delay(len(to)))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if offset <= m.broken && m.broken < offset+int64(len(to)) {
		m.broken = -1
		return 0, ErrBroken
	}
	return copy(to, from), nil
}

// Host is a fabric.HostAllocator that counts its chunks.
type Host struct{ Chunks atomic.Int64 }

// AllocHost implements fabric.HostAllocator.
func (h *Host) AllocHost(size int) ([]byte, error) {
	h.Chunks.Add(1)
	return make([]byte, size), nil
}

// FreeHost implements fabric.HostAllocator.
func (h *Host) FreeHost([]byte) error {
	h.Chunks.Add(-1)
	return nil
}

// Async is a Memory with staging chunks of its own, and with copies that happen only when they are waited for.
type Async struct {
	*Memory
	Host *Host
}

// HostAllocator implements fabric.PinnedDeviceMemory.
func (a Async) HostAllocator() fabric.HostAllocator { return a.Host }

// StartReadAt implements fabric.AsyncDeviceMemory.
func (a Async) StartReadAt(p []byte, offset int64) func() error { return later(a.ReadAt, p, offset) }

// StartWriteAt implements fabric.AsyncDeviceMemory.
func (a Async) StartWriteAt(p []byte, offset int64) func() error { return later(a.WriteAt, p, offset) }

func later(move func([]byte, int64) (int, error), p []byte, offset int64) func() error {
	return func() error {
		_, err := move(p, offset)
		return err
	}
}
