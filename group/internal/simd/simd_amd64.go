package simd

import "golang.org/x/sys/cpu"

// Package cpu does not report F16C, which came before AVX2 and FMA in every line of processors.
var available = cpu.X86.HasAVX2 && cpu.X86.HasFMA

func addStrides(dst, src []byte, f format) {
	switch f {
	case float32s:
		addFloat32(&dst[0], &src[0], len(src))
	case float64s:
		addFloat64(&dst[0], &src[0], len(src))
	case bfloat16s:
		addBFloat16(&dst[0], &src[0], len(src))
	case float16s:
		addFloat16(&dst[0], &src[0], len(src))
	}
}

// These take n bytes, a positive multiple of stride.

//go:noescape
func addFloat32(dst, src *byte, n int)

//go:noescape
func addFloat64(dst, src *byte, n int)

//go:noescape
func addBFloat16(dst, src *byte, n int)

//go:noescape
func addFloat16(dst, src *byte, n int)
