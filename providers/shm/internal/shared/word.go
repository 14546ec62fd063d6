// Package shared is memory that another process maps too: making it, checking it, and ordering the
// accesses to it. The other process may write anything there at any time.
package shared

import (
	"sync/atomic"
	"unsafe"
)

// As returns the start of mem, which must be aligned, as a T that holds no pointers.
func As[T any](mem []byte) *T {
	var p *T
	return (*T)(unsafe.Pointer(unsafe.SliceData(mem[:unsafe.Sizeof(*p):len(mem)])))
}

// Word returns the eight bytes of mem at offset.
func Word(mem []byte, offset int) *atomic.Uint64 { return As[atomic.Uint64](mem[offset:]) }

// pieceLen is below the length at which copy bypasses the cache, which halves its speed.
const pieceLen = 256 << 10

// Copy is copy for slices of one length, which may be long.
func Copy(dst, src []byte) {
	for len(src) > pieceLen {
		copy(dst, src[:pieceLen])
		dst, src = dst[pieceLen:], src[pieceLen:]
	}
	copy(dst, src)
}
