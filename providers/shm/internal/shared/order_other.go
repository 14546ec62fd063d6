//go:build !amd64 || race || purego

package shared

import "sync/atomic"

// Publish stores v after all earlier accesses. Later loads may pass it, unless a Fence comes between.
func Publish(w *atomic.Uint64, v uint64) { w.Store(v) }

// OrderStores keeps earlier stores before later ones.
func OrderStores() { Fence() }

// Fence keeps all earlier accesses before all later ones: nothing earlier passes the store, nothing
// later passes the load, and atomics keep their own order.
func Fence() {
	var private [2]atomic.Uint32
	private[0].Store(0)
	private[1].Load()
}
