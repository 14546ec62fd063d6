//go:build !race && !purego

package shared

import (
	"sync/atomic"
	"unsafe"
)

// Publish stores v after all earlier accesses. Later loads may pass it, unless a Fence comes between.
//
// On amd64 a plain store does that. An atomic one would first wait for the earlier stores, and so give
// a polling reader the time to take the cache line away in between.
func Publish(w *atomic.Uint64, v uint64) { *(*uint64)(unsafe.Pointer(w)) = v }

// OrderStores keeps earlier stores before later ones, as amd64 always does.
func OrderStores() {}

// Fence keeps all earlier accesses before all later ones.
func Fence() {
	var private atomic.Uint32
	private.Store(0)
}
