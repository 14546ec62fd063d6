package atomics

import (
	"encoding/binary"
	"math"
)

type number interface{ int64 | uint64 | float64 }

// Apply combines operand into target, element by element. The arguments have passed Check, and
// are equally long, except that Read takes no operand and only comparisons take compare.
func Apply(o Op, t Type, target, operand, compare []byte) {
	if o == Read {
		return
	}
	size := t.Size()
	for at := 0; at < len(target); at += size {
		var c uint64
		if o.Compares() {
			c = load(compare[at:], size)
		}
		store(target[at:], size, apply(o, t, load(target[at:], size), load(operand[at:], size), c))
	}
}

// apply works on the bits of one element, so that a value that is only moved keeps all of them.
func apply(o Op, t Type, old, operand, compare uint64) uint64 {
	switch o { //nolint:exhaustive // the rest depend on the type
	case Write:
		return operand
	case BitOr:
		return old | operand
	case BitAnd:
		return old & operand
	case BitXor:
		return old ^ operand
	case MaskSwap:
		return operand&compare | old&^compare
	}
	switch t { //nolint:exhaustive // the rest are unsigned
	case Float32:
		// A float64 holds the exact sum or product closely enough to round as a float32 would.
		return calculate(o, old, operand, compare,
			func(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits))) },
			func(v float64) uint64 { return uint64(math.Float32bits(float32(v))) })
	case Float64:
		return calculate(o, old, operand, compare, math.Float64frombits, math.Float64bits)
	case Int8, Int16, Int32, Int64:
		spare := 64 - 8*t.Size()
		return calculate(o, old, operand, compare,
			func(bits uint64) int64 { return int64(bits<<spare) >> spare },
			func(v int64) uint64 { return uint64(v) })
	}
	same := func(v uint64) uint64 { return v }
	return calculate(o, old, operand, compare, same, same)
}

func calculate[T number](o Op, old, operand, compare uint64, value func(uint64) T, bits func(T) uint64) uint64 {
	a, b, c := value(old), value(operand), value(compare)
	var replace bool
	switch o { //nolint:exhaustive // apply has handled the rest
	case Sum:
		return bits(a + b)
	case Prod:
		return bits(a * b)
	case LogicalOr:
		return bits(truth[T](a != 0 || b != 0))
	case LogicalAnd:
		return bits(truth[T](a != 0 && b != 0))
	case LogicalXor:
		return bits(truth[T]((a != 0) != (b != 0)))
	case Min:
		replace = b < a
	case Max:
		replace = b > a
	case Cswap:
		replace = c == a
	case CswapNE:
		replace = c != a
	case CswapLE:
		replace = c <= a
	case CswapLT:
		replace = c < a
	case CswapGE:
		replace = c >= a
	case CswapGT:
		replace = c > a
	}
	if replace {
		return operand
	}
	return old
}

func truth[T number](b bool) T {
	if b {
		return 1
	}
	return 0
}

func load(b []byte, size int) uint64 {
	switch size {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.NativeEndian.Uint16(b))
	case 4:
		return uint64(binary.NativeEndian.Uint32(b))
	}
	return binary.NativeEndian.Uint64(b)
}

func store(b []byte, size int, bits uint64) {
	switch size {
	case 1:
		b[0] = byte(bits)
	case 2:
		binary.NativeEndian.PutUint16(b, uint16(bits))
	case 4:
		binary.NativeEndian.PutUint32(b, uint32(bits))
	default:
		binary.NativeEndian.PutUint64(b, bits)
	}
}
