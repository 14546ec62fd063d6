// Package half converts between float32 and the two floats of 16 bits, rounding to nearest and ties to even.
//
// float32 has over twice the precision of either, so a sum that is rounded to it first is still rounded correctly.
package half

import "math"

const (
	signBit  = 1 << 31
	infinity = 0xff << 23
	// rebias is the difference between the biases of the exponents of float32 and binary16.
	rebias = (127 - 15) << 23
)

// FromBFloat16 is exact.
func FromBFloat16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }

// ToBFloat16 rounds f.
func ToBFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	if bits&^signBit > infinity {
		return uint16(bits>>16) | 0x40 // rounding could turn a NaN into something else
	}
	return uint16(shiftRounded(bits, 16))
}

// FromFloat16 is exact.
func FromFloat16(h uint16) float32 {
	sign, magnitude := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case magnitude >= 0x7c00:
		return math.Float32frombits(sign | infinity | magnitude<<13)
	case magnitude < 0x400:
		return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
	}
	return math.Float32frombits(sign | (magnitude<<13 + rebias))
}

// ToFloat16 rounds f.
func ToFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	sign, magnitude := uint16(bits>>16)&0x8000, bits&^signBit
	switch {
	case magnitude > infinity:
		return sign | 0x7e00 | uint16(magnitude>>13)&0x3ff
	case magnitude < rebias+1<<23:
		// Floats near a half are 2^-24 apart, as binary16's subnormal numbers are, so this addition rounds.
		return sign | uint16(math.Float32bits(math.Float32frombits(magnitude)+0.5)-math.Float32bits(0.5))
	}
	return sign | uint16(min(shiftRounded(magnitude-rebias, 13), 0x7c00))
}

func shiftRounded(bits uint32, n uint) uint32 { return (bits + 1<<(n-1) - 1 + bits>>n&1) >> n }
