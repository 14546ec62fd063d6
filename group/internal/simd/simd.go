// Package simd adds floats with the processor's vector instructions, which the compiler does not use.
//
// Each function adds the start of src to dst, which must be as long, and returns how many bytes it has done. The
// caller does the rest, which is all of it on a processor that has no code here.
package simd

const (
	// stride is how many bytes every loop can take at once.
	stride = 128
	// burst bounds one call of assembly, which the runtime cannot interrupt.
	burst = 256 << 10
)

// AddFloats takes floats of size bytes.
func AddFloats(dst, src []byte, size int) int {
	if size == 4 {
		return add(dst, src, float32s)
	}
	return add(dst, src, float64s)
}

// AddBFloat16 rounds to nearest, and ties to even.
func AddBFloat16(dst, src []byte) int { return add(dst, src, bfloat16s) }

// AddFloat16 rounds to nearest, and ties to even.
func AddFloat16(dst, src []byte) int { return add(dst, src, float16s) }

type format int

const (
	float32s format = iota
	float64s
	bfloat16s
	float16s
)

func add(dst, src []byte, f format) (done int) {
	for available && len(src)-done >= stride {
		n := min(len(src)-done, burst) / stride * stride
		addStrides(dst[done:done+n], src[done:done+n], f)
		done += n
	}
	return done
}
