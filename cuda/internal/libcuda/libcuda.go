// Package libcuda loads the CUDA driver and calls it. Nothing else may be used until [Load] has succeeded.
package libcuda

import "errors"

// Package cuda exports these.
var (
	ErrUnavailable = errors.New("cuda: no GPU is available")
	ErrNoMemory    = errors.New("out of memory")
)

// Context is a CUcontext.
type Context uint64

// Stream is a CUstream.
type Stream uint64

// Event is a CUevent.
type Event uint64

// Pointer is a CUdeviceptr.
type Pointer uint64

// Copy is a transfer between a device and Host, which is not empty.
type Copy struct {
	Stream   Stream
	ToDevice bool
	Device   Pointer
	Host     []byte
}

// Placement is what the driver knows of an address.
type Placement struct {
	OnDevice bool
	Ordinal  int
	// Context is zero for memory that belongs to the device alone: a stream-ordered pool's, or from cuMemMap.
	Context Context
	// End is that of the allocation, or of the reserved addresses, which need not all be mapped.
	End Pointer
}
