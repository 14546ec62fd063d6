//go:build !amd64 || purego

package cacheline

func own(_, _ uintptr)   {}
func fetch(_, _ uintptr) {}
