//go:build !amd64 || race || purego

package progress

import "sync/atomic"

func storeZero(word *atomic.Uint32) { word.Store(0) }
