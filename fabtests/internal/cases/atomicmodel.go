package cases

import (
	"encoding/binary"
	"math"

	"github.com/go-ofi/gofabric/fabric"
)

// This file says what each atomic does in Go's own arithmetic on each type, and shares nothing with the
// library.

type integer interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

// atomicModel gives the new value of one element for each operation that the type has.
type atomicModel[T fabric.Number] map[fabric.AtomicOp]func(target, operand, compare T) T

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func numberModel[T fabric.Number]() atomicModel[T] {
	return atomicModel[T]{
		fabric.AtomicMin:        func(t, o, _ T) T { return min(t, o) },
		fabric.AtomicMax:        func(t, o, _ T) T { return max(t, o) },
		fabric.AtomicSum:        func(t, o, _ T) T { return t + o },
		fabric.AtomicProd:       func(t, o, _ T) T { return t * o },
		fabric.AtomicLogicalOr:  func(t, o, _ T) T { return pick[T](t != 0 || o != 0, 1, 0) },
		fabric.AtomicLogicalAnd: func(t, o, _ T) T { return pick[T](t != 0 && o != 0, 1, 0) },
		fabric.AtomicLogicalXor: func(t, o, _ T) T { return pick[T]((t == 0) == (o == 0), 0, 1) },
		fabric.AtomicWrite:      func(_, o, _ T) T { return o },
		fabric.AtomicRead:       func(t, _, _ T) T { return t },
		fabric.AtomicCswap:      func(t, o, c T) T { return pick(c == t, o, t) },
		fabric.AtomicCswapNE:    func(t, o, c T) T { return pick(c != t, o, t) },
		fabric.AtomicCswapLE:    func(t, o, c T) T { return pick(c <= t, o, t) },
		fabric.AtomicCswapLT:    func(t, o, c T) T { return pick(c < t, o, t) },
		fabric.AtomicCswapGE:    func(t, o, c T) T { return pick(c >= t, o, t) },
		fabric.AtomicCswapGT:    func(t, o, c T) T { return pick(c > t, o, t) },
	}
}

func integerModel[T integer]() atomicModel[T] {
	m := numberModel[T]()
	m[fabric.AtomicBitOr] = func(t, o, _ T) T { return t | o }
	m[fabric.AtomicBitAnd] = func(t, o, _ T) T { return t & o }
	m[fabric.AtomicBitXor] = func(t, o, _ T) T { return t ^ o }
	m[fabric.AtomicMaskSwap] = func(t, o, c T) T { return t ^ (t^o)&c }
	return m
}

// integerValues has both extremes of the signed and of the unsigned type.
func integerValues[T integer]() []T {
	top := T(1) << (8*binary.Size(T(0)) - 1)
	return []T{0, 1, 0x6b, ^T(0), top, top - 1}
}

func floatValues[T float32 | float64]() []T {
	return []T{0, 1, -2.5, 0.1, 3e30, T(math.SmallestNonzeroFloat32)}
}

func encode[T fabric.Number](values []T) []byte {
	b, _ := binary.Append(nil, binary.NativeEndian, values) // it takes any slice of numbers
	return b
}
