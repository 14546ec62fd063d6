//go:build !race

package shared

// Race says that the race detector is built in.
const Race = false

// Released does nothing without the race detector.
func Released() {}

// Acquired does nothing without the race detector.
func Acquired() {}
