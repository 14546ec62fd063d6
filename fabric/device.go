package fabric

import "io"

// DeviceMemory is memory that the CPU cannot address, such as a GPU's (FI_HMEM). Package cuda implements it.
//
// The library calls it from goroutines of its own, several at once, and never under the domain's lock. When WriteAt
// returns, the bytes must be on the device. An error fails the one operation that needed the copy.
type DeviceMemory interface {
	io.ReaderAt
	io.WriterAt
	Size() int64
}

// PinnedDeviceMemory is a [DeviceMemory] whose copies are faster to and from host memory of its own choice.
type PinnedDeviceMemory interface {
	DeviceMemory
	// HostAllocator returns a comparable value. A domain's regions that give the same one share their staging chunks.
	HostAllocator() HostAllocator
}

// HostAllocator supplies staging chunks. They are freed when the last region that uses them is closed.
type HostAllocator interface {
	AllocHost(size int) ([]byte, error)
	FreeHost(chunk []byte) error
}

// AsyncDeviceMemory is a [DeviceMemory] that can take a copy while another is under way. The library uses these methods
// in place of ReadAt and WriteAt, with staging chunks alone. It calls each wait once, and leaves p alone until that has
// returned. Copies that one goroutine starts take effect in that order.
type AsyncDeviceMemory interface {
	DeviceMemory
	StartReadAt(p []byte, offset int64) (wait func() error)
	StartWriteAt(p []byte, offset int64) (wait func() error)
}

// AddressedDeviceMemory is a [DeviceMemory] with an address on its device, for kernels and for network cards that could
// reach it directly. No provider does so: every transfer is staged.
type AddressedDeviceMemory interface {
	DeviceMemory
	DevicePointer() uintptr
}
