package fabric

import (
	"io"
	"math"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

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

// HostAllocator supplies staging chunks. They are freed when the last region that uses them is closed. One that an
// operation still holds then is freed when that ends, which may be after [Region.Close] has returned.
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

// RegisterDevice makes device memory a region (fi_mr_regattr with FI_HMEM). Its Bytes is nil: operations name parts
// of it in [Op.Spans], and peers read and write it through its marshalled [Remote]. Atomics on it are
// [ErrUnsupported]. It needs [CapDeviceMemory].
//
// A receive, a read or a peer's write completes when its bytes are on the device. If the device fails, the operation
// ends with [ErrAborted] and the device's error, and so does the peer's half if that is waiting.
// [Region.Close], and a call that is canceled, wait for the copies that the device has been given.
func (d *Domain) RegisterDevice(m DeviceMemory, a RegionAttr) (*Region, error) {
	return d.openRegion("register", a, func(attr driver.RegionAttr) (driver.Region, error) {
		inner, ok := d.inner.(driver.DeviceRegistrar)
		switch {
		case !ok:
			return nil, fault.New(ErrUnsupported, "this provider lacks the capability %v; tcp, shm, verbs and auto have it", CapDeviceMemory)
		case m == nil:
			return nil, fault.Invalid("the DeviceMemory is nil")
		}
		var host HostAllocator
		if pinned, ok := m.(PinnedDeviceMemory); ok {
			host = pinned.HostAllocator()
		}
		switch size := m.Size(); {
		case size < 0 || size > math.MaxInt:
			return nil, fault.Invalid("the size is %d", size)
		case !driver.Comparable(host):
			return nil, fault.Invalid("the HostAllocator, a %T, is not comparable; return a pointer", host)
		default:
			return inner.RegisterDevice(m, int(size), host, attr)
		}
	})
}

// Span is a part of a region of this process, for [Op.Spans].
type Span struct {
	region    *Region
	offset, n int64
}

// Slice returns the n bytes from an offset, of any kind of region. An operation that is given a span which does not
// lie within its region is [ErrInvalid].
func (r *Region) Slice(offset, n int64) Span { return Span{r, offset, n} }

func (s Span) check(d *Domain) error {
	switch r := s.region; {
	case r == nil || r.inner == nil:
		return fault.Invalid("a Span is not from an open region's Slice")
	case r.closed.Load():
		return fault.Closed("region")
	case r.domain != d:
		return fault.Invalid("a Span is of another domain's region; register the memory in the endpoint's too")
	}
	if size := s.region.size; s.offset < 0 || s.n < 0 || s.offset > size || s.n > size-s.offset {
		return fault.Invalid("a Span of %d bytes at offset %d does not lie within its region's %d", s.n, s.offset, size)
	}
	return nil
}

// translateSpans gives the provider plain slices, if the spans have them all.
func (e *Endpoint) translateSpans(op *Op) error {
	switch {
	case len(op.Buf)+len(op.Vec) != 0 || op.MaxAlloc != 0:
		return fault.Invalid("Op.Spans stands in place of Buf, Vec and MaxAlloc, but one of them is set too")
	case op.Flags&MultiRecv != 0:
		return fault.Invalid("the flag MultiRecv needs a Buf, not Spans")
	}
	to, onHost := &e.op, true
	for _, s := range op.Spans {
		if err := s.check(e.domain); err != nil {
			return err
		}
		if s.n > int64(math.MaxInt-to.Len) {
			return fault.Invalid("Op.Spans is too long")
		}
		if to.Len += int(s.n); s.n > 0 {
			to.Spans = append(to.Spans, driver.Span{Region: s.region.inner, Offset: int(s.offset), Len: int(s.n)})
			onHost = onHost && s.region.inner.Bytes() != nil
		}
	}
	switch {
	case onHost:
		for _, s := range to.Spans {
			to.Vec = append(to.Vec, s.Region.Bytes()[s.Offset:][:s.Len])
		}
		to.Spans = nil
	case op.Kind >= OpAtomic:
		return fault.New(ErrUnsupported, "an atomic's operand cannot be in device memory")
	case op.Flags&Inject != 0 || op.Flags&(Discard|Peek|Claim) == Discard:
		return fault.Invalid("the flag %v frees the buffer at once, and device memory takes time to copy", op.Flags&(Inject|Discard))
	}
	return nil
}
