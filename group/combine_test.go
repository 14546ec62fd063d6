package group

import (
	"math"
	"slices"
	"sort"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestSumOfEveryLength(t *testing.T) {
	t.Run("float32", sumsOf[float32])
	t.Run("float64", sumsOf[float64])
	t.Run("int16", sumsOf[int16])
}

func sumsOf[T Number](t *testing.T) {
	for _, length := range []int{0, 1, 31, 32, 33, 95, 200, 70_001} {
		dst, src := make([]T, length+2), make([]T, length+2)
		for i := range dst {
			dst[i], src[i] = T(i), T(3*i+1)
		}
		want := slices.Clone(dst)
		for i := 1; i <= length; i++ {
			want[i] += src[i]
		}
		if Sum(dst[1:], src[1:][:length]); !slices.Equal(dst, want) {
			t.Errorf("the sum of %d is wrong", length)
		}
	}
}

// shortFloat is a format of 16 bits, by its definition.
type shortFloat struct {
	fractionBits, bias int
	values             []float64 // of each encoding up to infinity, which stands at the next power of two
}

func newShortFloat(fractionBits, bias int) shortFloat {
	f := shortFloat{fractionBits: fractionBits, bias: bias}
	for bits := 0; bits <= (2*bias+1)<<fractionBits; bits++ {
		exponent, fraction := bits>>fractionBits, bits%(1<<fractionBits)
		if exponent > 0 {
			fraction += 1 << fractionBits
		}
		f.values = append(f.values, math.Ldexp(float64(fraction), max(exponent, 1)-bias-fractionBits))
	}
	return f
}

func (f shortFloat) value(bits uint16) float64 {
	sign := 1 - 2*float64(bits>>15)
	switch magnitude, infinity := int(bits&0x7fff), len(f.values)-1; {
	case magnitude > infinity:
		return math.NaN()
	case magnitude == infinity:
		return math.Inf(int(sign))
	default:
		return math.Copysign(f.values[magnitude], sign)
	}
}

func (f shortFloat) nearest(x float64) (bits uint16) {
	if math.Signbit(x) {
		bits, x = 0x8000, -x
	}
	i := min(sort.SearchFloat64s(f.values, x), len(f.values)-1)
	if i > 0 {
		if middle := (f.values[i-1] + f.values[i]) / 2; x < middle || x == middle && i%2 == 1 {
			i--
		}
	}
	return bits | uint16(i)
}

// Whole vectors take the processor's instructions, if it has them, and single elements the portable code.
func TestShortFloatsRoundToNearestEven(t *testing.T) {
	step := 4099
	if testenv.Long() {
		step = 61
	}
	for name, test := range map[string]struct {
		shortFloat
		sum func(dst, src []uint16)
	}{"bfloat16": {newShortFloat(7, 127), SumBFloat16}, "float16": {newShortFloat(10, 15), SumFloat16}} {
		infinity := uint16(len(test.values) - 1)
		addends := []uint16{1, 0x8000, 0x8001, 1 << test.fractionBits, infinity - 1, infinity, infinity | 0x8000, 0x7fff}
		for b := 0; b < 1<<16; b += step {
			addends = append(addends, uint16(b))
		}
		for _, b := range addends {
			whole := make([]uint16, 1<<16)
			for a := range whole {
				whole[a] = uint16(a)
			}
			test.sum(whole, slices.Repeat([]uint16{b}, len(whole)))
			for a := range whole {
				single := []uint16{uint16(a)}
				test.sum(single, []uint16{b})
				exact := test.value(uint16(a)) + test.value(b)
				for _, got := range []uint16{whole[a], single[0]} {
					if math.IsNaN(exact) != math.IsNaN(test.value(got)) || !math.IsNaN(exact) && got != test.nearest(exact) {
						t.Fatalf("%s: %#04x + %#04x gave %#04x, want %#04x", name, a, b, got, test.nearest(exact))
					}
				}
			}
		}
	}
}
