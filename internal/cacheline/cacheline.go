// Package cacheline asks for memory before it is used, so that the wait for another core overlaps other work.
// Nothing here changes or even reads memory.
package cacheline

import "unsafe"

// Hint is memory that is likely to be written soon. It holds no pointer, and is harmless once that is unmapped.
type Hint struct{ at, size uintptr }

// HintOf returns the hint for mem.
func HintOf(mem []byte) Hint {
	return Hint{uintptr(unsafe.Pointer(unsafe.SliceData(mem))), uintptr(len(mem))}
}

// Use starts to take the hint's lines from other cores, once.
func Use(h *Hint) {
	if h.size != 0 {
		own(h.at, h.size)
		h.size = 0
	}
}

// Own starts to take mem's lines from other cores, ahead of a write.
func Own(mem []byte) { own(uintptr(unsafe.Pointer(unsafe.SliceData(mem))), uintptr(len(mem))) }

// Fetch starts to bring mem's lines to this core, ahead of a read.
func Fetch(mem []byte) { fetch(uintptr(unsafe.Pointer(unsafe.SliceData(mem))), uintptr(len(mem))) }
