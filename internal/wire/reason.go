package wire

import "github.com/go-ofi/gofabric/internal/fault"

// MaxReads is how many Responses one end may owe the other.
const MaxReads = 4096

// Reason is why an operation is aborted. Zero is none.
type Reason uint64

// The reasons. Those from DeniedKey on are a target's refusal of a remote access.
const (
	Canceled  Reason = iota + 1 // by whoever started it
	Unmatched                   // its receive was taken away, so it waits to be cleared again
	DeniedKey
	DeniedRange
	DeniedWrite
	DeniedRead
	DeniedFault
	DeniedDevice
	DeviceFailed // at either end of any transfer
)

var (
	denials = map[Reason]error{
		DeniedKey:    fault.New(fault.ErrAccess, "the peer has no region with that key; it may have been closed"),
		DeniedRange:  fault.New(fault.ErrAccess, "the range does not lie within the region; offsets count from its start"),
		DeniedWrite:  fault.New(fault.ErrAccess, "the region does not allow RemoteWrite"),
		DeniedRead:   fault.New(fault.ErrAccess, "the region does not allow RemoteRead"),
		DeniedFault:  fault.New(fault.ErrAccess, "that part of the region faults; the file behind it may have shrunk, or have no space"),
		DeniedDevice: fault.New(fault.ErrUnsupported, "the region is device memory, which takes no atomics, and writes only through its marshalled Remote"),
		DeviceFailed: fault.New(fault.ErrAborted, "the peer's device has failed; its log has the cause"),
	}
	errDenied = fault.New(fault.ErrAccess, "the peer gave no reason")
)

// Denial returns the error of an access that its target has aborted.
func (r Reason) Denial() error {
	if err := denials[r]; err != nil {
		return err
	}
	return errDenied
}

// MayRead reports whether an end that is owed so many Responses may ask for one more, of so many pieces.
func MayRead(owed, pieces int) bool { return owed < MaxReads && owed*pieces <= 2*MaxListed }
