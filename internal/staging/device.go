// Package staging moves the bytes of operations between device memory and the host, through a bounded pool of chunks.
// Each operation has a goroutine for its copies, so they overlap with the network and never run under a domain's lock.
package staging

import (
	"errors"
	"io"
	"sync"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Memory is fabric.DeviceMemory.
type Memory interface {
	io.ReaderAt
	io.WriterAt
}

type asyncMemory interface {
	StartReadAt(p []byte, offset int64) (wait func() error)
	StartWriteAt(p []byte, offset int64) (wait func() error)
}

// Device is the memory of one region.
type Device struct {
	memory Memory
	pool   *pool

	mu     sync.Mutex
	closed bool
	copies sync.WaitGroup
}

// Extent is a range of a device.
type Extent struct {
	Device      *Device
	Offset, Len int
}

// start begins a copy. Only one that is pinned may still be under way when it returns.
func (d *Device) start(host []byte, offset int, toDevice, pinned bool) (wait func() error) {
	if !d.enter() {
		return func() error { return fault.Closed("region") }
	}
	var copied func() error
	memory, async := d.memory.(asyncMemory)
	switch async = async && pinned; {
	case async && toDevice:
		copied = memory.StartWriteAt(host, int64(offset))
	case async:
		copied = memory.StartReadAt(host, int64(offset))
	default:
		err := d.copy(host, int64(offset), toDevice)
		copied = func() error { return err }
	}
	return func() error {
		defer d.copies.Done()
		return copied()
	}
}

func (d *Device) copy(host []byte, offset int64, toDevice bool) error {
	move, short := d.memory.ReadAt, io.ErrUnexpectedEOF
	if toDevice {
		move, short = d.memory.WriteAt, io.ErrShortWrite
	}
	switch n, err := move(host, offset); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case n < len(host):
		return short
	}
	return nil
}

// chunk counts as a copy, so that the allocator is asked for nothing once its regions have closed.
func (d *Device) chunk() ([]byte, error) {
	if !d.enter() {
		return nil, fault.Closed("region")
	}
	defer d.copies.Done()
	return d.pool.get()
}

func (d *Device) enter() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		d.copies.Add(1)
	}
	return !d.closed
}

// Close waits for the copies that are under way, and fails later ones. It may be called again.
func (d *Device) Close() error {
	d.mu.Lock()
	first := !d.closed
	d.closed = true
	d.mu.Unlock()
	if d.copies.Wait(); !first {
		return nil
	}
	return d.pool.leave()
}
