//go:build race

package shared

import "sync/atomic"

// Race says that the race detector is built in.
const Race = true

// edge stands for all mapped memory, which the detector cannot see.
var edge atomic.Uint64

// Released tells the race detector that what this goroutine has done is about to be published.
func Released() { edge.Add(1) }

// Acquired tells it that this goroutine has seen what was published.
func Acquired() { edge.Load() }
