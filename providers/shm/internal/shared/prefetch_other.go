//go:build !amd64 || purego

package shared

// Own is a hint that mem is about to be written.
func Own([]byte) {}

// Fetch is a hint that mem is about to be read.
func Fetch([]byte) {}
