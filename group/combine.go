package group

import (
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/group/internal/half"
	"github.com/go-ofi/gofabric/group/internal/raw"
	"github.com/go-ofi/gofabric/group/internal/simd"
)

// Number is a type that can be reduced. It travels in the host's byte order.
type Number interface {
	fabric.Number | ~int | ~uint
}

// Bytes returns the memory of v, not a copy, for the collectives that take bytes.
func Bytes[T Number](v []T) []byte { return raw.Bytes(v) }

// Sum adds src to dst, element by element.
//
//go:noinline
func Sum[T Number](dst, src []T) {
	dst = dst[:len(src)]
	if len(src) >= 32 && elementOf[T](false)&floatElement != 0 {
		done := simd.AddFloats(raw.Bytes(dst), raw.Bytes(src), raw.Size[T]()) / raw.Size[T]()
		dst, src = dst[done:], src[done:]
	}
	for ; len(src) >= 4 && len(dst) >= 4; dst, src = dst[4:], src[4:] { // the compiler does not unroll
		dst[0] += src[0]
		dst[1] += src[1]
		dst[2] += src[2]
		dst[3] += src[3]
	}
	for i, x := range src {
		dst[i] += x
	}
}

// Min keeps in dst the lesser of each pair of elements.
//
//go:noinline
func Min[T Number](dst, src []T) {
	for i, x := range src {
		dst[i] = min(dst[i], x)
	}
}

// Max keeps in dst the greater of each pair of elements.
//
//go:noinline
func Max[T Number](dst, src []T) {
	for i, x := range src {
		dst[i] = max(dst[i], x)
	}
}

// SumBFloat16 is [Sum] for the bits of bfloat16 numbers. Each addition is rounded to nearest, and ties to even.
//
//go:noinline
func SumBFloat16(dst, src []uint16) {
	dst = dst[:len(src)]
	for i := simd.AddBFloat16(raw.Bytes(dst), raw.Bytes(src)) / 2; i < len(src); i++ {
		dst[i] = half.ToBFloat16(half.FromBFloat16(dst[i]) + half.FromBFloat16(src[i]))
	}
}

// SumFloat16 is [SumBFloat16] for IEEE 754's binary16.
//
//go:noinline
func SumFloat16(dst, src []uint16) {
	dst = dst[:len(src)]
	for i := simd.AddFloat16(raw.Bytes(dst), raw.Bytes(src)) / 2; i < len(src); i++ {
		dst[i] = half.ToFloat16(half.FromFloat16(dst[i]) + half.FromFloat16(src[i]))
	}
}
