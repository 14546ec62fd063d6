package pages

import (
	"os"
	"runtime/debug"
	"syscall"
	"unsafe"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Go's heap never faults, but a program's own mapping does if it is read-only, or its file has shrunk.

// heapReach is how far the heap is taken to extend on either side of its first objects. Systems put mappings further
// away. A wrong guess costs only a needless check, or a missed one.
const heapReach = uintptr(1) << (unsafe.Sizeof(uintptr(0))*4 + 7) & (^uintptr(0) >> 1)

var (
	onHeap    = make([]byte, os.Getpagesize()) // no constant, or the compiler could lay it out in the program's data
	heapStart = address(onHeap) - heapReach
)

// ErrFaults is the error for memory that is not Usable.
var ErrFaults = fault.Invalid("the memory cannot be accessed (%w); it may be mapped read-only, or from a file that has shrunk", syscall.EFAULT)

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// OffHeap reports whether b may fault at all. It costs one comparison.
func OffHeap(b []byte) bool { return address(b)-heapStart >= 2*heapReach }

// Within reports whether b lies in whole.
func Within(b, whole []byte) bool {
	return len(b) <= len(whole) && address(b)-address(whole) <= uintptr(len(whole)-len(b))
}

// Usable reports whether both ends of a buffer can be read, or written. For writing, the caller must own it.
func Usable(b []byte, write bool) bool { return len(b) == 0 || !OffHeap(b) || touch(b, write) }

func touch(b []byte, write bool) (ok bool) {
	before := debug.SetPanicOnFault(true)
	defer func() {
		if debug.SetPanicOnFault(before); !ok {
			_ = recover()
		}
	}()
	rewrite(&b[0], load(&b[0]), write)
	rewrite(&b[len(b)-1], load(&b[len(b)-1]), write)
	return true
}

//go:noinline
//go:norace
func load(p *byte) byte { return *p }

//go:noinline
//go:norace
func rewrite(p *byte, v byte, write bool) {
	if write {
		*p = v
	}
}
