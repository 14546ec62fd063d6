//go:build !purego

package cacheline

func own(at, size uintptr)
func fetch(at, size uintptr)
