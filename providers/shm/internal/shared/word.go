// Package shared is memory that another process maps too: making it, checking it, and ordering the
// accesses to it. The other process may write anything there at any time.
package shared

import (
	"sync/atomic"
	"unsafe"
)

// Word returns the eight bytes of mem at offset, which must be aligned.
func Word(mem []byte, offset int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer((*[8]byte)(mem[offset:])))
}

// Words returns mem, which must be aligned, as words.
func Words(mem []byte) []atomic.Uint64 { return unsafe.Slice(Word(mem, 0), len(mem)/8) }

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
