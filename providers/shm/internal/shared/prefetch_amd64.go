//go:build !purego

package shared

// Own starts to take mem's cache lines from other cores, ahead of a write. It changes nothing.
//
//go:noescape
func Own(mem []byte)

// Fetch starts to bring mem's cache lines to this core, ahead of a read.
//
//go:noescape
func Fetch(mem []byte)
