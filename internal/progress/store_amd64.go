//go:build !race && !purego

package progress

import (
	"sync/atomic"
	"unsafe"
)

// storeZero follows all earlier accesses, as any store does on amd64. Go's compiler keeps stores in order.
func storeZero(word *atomic.Uint32) { *(*uint32)(unsafe.Pointer(word)) = 0 }
