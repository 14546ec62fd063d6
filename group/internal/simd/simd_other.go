//go:build !amd64

package simd

const available = false

func addStrides(_, _ []byte, _ format) {}
