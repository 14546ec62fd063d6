// Package atomics defines libfabric's atomic operations and applies them to memory. They are
// atomic because the target applies them under its domain's lock.
package atomics

import (
	"github.com/go-ofi/gofabric/internal/bitnames"
	"github.com/go-ofi/gofabric/internal/fault"
)

// Op is fabric.AtomicOp, which documents each. Its values travel on the wire.
type Op uint8

// The operations. Those from Cswap on compare.
const (
	Min Op = iota + 1
	Max
	Sum
	Prod
	LogicalOr
	LogicalAnd
	BitOr
	BitAnd
	LogicalXor
	BitXor
	Read
	Write
	Cswap
	CswapNE
	CswapLE
	CswapLT
	CswapGE
	CswapGT
	MaskSwap
)

func (o Op) String() string {
	return bitnames.Pick(o, "", "min", "max", "sum", "prod", "lor", "land", "bor", "band", "lxor", "bxor",
		"read", "write", "cswap", "cswap_ne", "cswap_le", "cswap_lt", "cswap_ge", "cswap_gt", "mswap")
}

// Compares reports whether o takes a value to compare with.
func (o Op) Compares() bool { return o >= Cswap }

func (o Op) bitwise() bool { return o == BitOr || o == BitAnd || o == BitXor || o == MaskSwap }

// Type is fabric.Datatype. Its values travel on the wire.
type Type uint8

// The types of element.
const (
	Int8 Type = iota + 1
	Uint8
	Int16
	Uint16
	Int32
	Uint32
	Int64
	Uint64
	Float32
	Float64
)

func (t Type) String() string {
	return bitnames.Pick(t, "", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64")
}

// Size returns the bytes of one element, or 0 if t is no type.
func (t Type) Size() int {
	if t > Float64 {
		return 0
	}
	return [...]int{0, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8}[t]
}

// Check says why o cannot be applied to size bytes of type t.
func Check(o Op, t Type, size int) error {
	switch {
	case o < Min || o > MaskSwap:
		return fault.Invalid("%d is not an atomic operation; set Op.Atomic", uint8(o))
	case t.Size() == 0:
		return fault.Invalid("%d is not a datatype; set Op.Datatype", uint8(t))
	case o.bitwise() && t >= Float32:
		return fault.New(fault.ErrUnsupported, "%v works on bits, so it takes no %v", o, t)
	case size == 0 || size%t.Size() != 0:
		return fault.Invalid("%d bytes are not one or more elements of %v", size, t)
	}
	return nil
}
