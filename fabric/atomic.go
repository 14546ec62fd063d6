package fabric

import (
	"context"
	"encoding/binary"
	"reflect"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/atomics"
)

// AtomicOp says how an atomic combines its operand with the target (fi_op).
type AtomicOp uint8

// The operations of [OpAtomic] and [OpFetchAtomic]. Those on bits take no floats.
const (
	AtomicMin        = AtomicOp(atomics.Min)        // target = the lesser
	AtomicMax        = AtomicOp(atomics.Max)        // target = the greater
	AtomicSum        = AtomicOp(atomics.Sum)        // target += operand
	AtomicProd       = AtomicOp(atomics.Prod)       // target *= operand
	AtomicLogicalOr  = AtomicOp(atomics.LogicalOr)  // target = 1 if either is not 0, else 0
	AtomicLogicalAnd = AtomicOp(atomics.LogicalAnd) // target = 1 if neither is 0, else 0
	AtomicLogicalXor = AtomicOp(atomics.LogicalXor) // target = 1 if just one is 0, else 0
	AtomicBitOr      = AtomicOp(atomics.BitOr)      // target |= operand
	AtomicBitAnd     = AtomicOp(atomics.BitAnd)     // target &= operand
	AtomicBitXor     = AtomicOp(atomics.BitXor)     // target ^= operand
	AtomicWrite      = AtomicOp(atomics.Write)      // target = operand
	AtomicRead       = AtomicOp(atomics.Read)       // fetching only; Op.Result gives the length
)

// The operations of [OpCompareAtomic]. Each stores the operand if its condition holds.
const (
	AtomicCswap    = AtomicOp(atomics.Cswap)    // compare == target
	AtomicCswapNE  = AtomicOp(atomics.CswapNE)  // compare != target
	AtomicCswapLE  = AtomicOp(atomics.CswapLE)  // compare <= target
	AtomicCswapLT  = AtomicOp(atomics.CswapLT)  // compare < target
	AtomicCswapGE  = AtomicOp(atomics.CswapGE)  // compare >= target
	AtomicCswapGT  = AtomicOp(atomics.CswapGT)  // compare > target
	AtomicMaskSwap = AtomicOp(atomics.MaskSwap) // always, but only the bits that are set in compare
)

func (o AtomicOp) String() string { return atomics.Op(o).String() }

// Datatype is the type of an atomic's elements (fi_datatype).
type Datatype uint8

// The types of element, each as in Go.
const (
	Int8    = Datatype(atomics.Int8)
	Uint8   = Datatype(atomics.Uint8)
	Int16   = Datatype(atomics.Int16)
	Uint16  = Datatype(atomics.Uint16)
	Int32   = Datatype(atomics.Int32)
	Uint32  = Datatype(atomics.Uint32)
	Int64   = Datatype(atomics.Int64)
	Uint64  = Datatype(atomics.Uint64)
	Float32 = Datatype(atomics.Float32)
	Float64 = Datatype(atomics.Float64)
)

func (t Datatype) String() string { return atomics.Type(t).String() }

// Number is a type that atomics work on.
type Number interface {
	~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~uint64 | ~float32 | ~float64
}

// FetchAdd adds delta to the T at offset in a peer's region, and returns the old value (fi_fetch_atomic
// with FI_SUM). It blocks as [Endpoint.Do] does.
func FetchAdd[T Number](ctx context.Context, e *Endpoint, peer av.Addr, r Remote, offset uint64, delta T) (old T, err error) {
	return fetch(ctx, e, &Op{Kind: OpFetchAtomic, Atomic: AtomicSum, Peer: peer, Remote: r, Offset: offset}, delta, 0)
}

// Swap is [FetchAdd], but stores value (FI_ATOMIC_WRITE).
func Swap[T Number](ctx context.Context, e *Endpoint, peer av.Addr, r Remote, offset uint64, value T) (old T, err error) {
	return fetch(ctx, e, &Op{Kind: OpFetchAtomic, Atomic: AtomicWrite, Peer: peer, Remote: r, Offset: offset}, value, 0)
}

// CompareAndSwap is [Swap], but stores value only if the old one equals expected (fi_compare_atomic with
// FI_CSWAP).
func CompareAndSwap[T Number](ctx context.Context, e *Endpoint, peer av.Addr, r Remote, offset uint64, expected, value T) (old T, err error) {
	return fetch(ctx, e, &Op{Kind: OpCompareAtomic, Atomic: AtomicCswap, Peer: peer, Remote: r, Offset: offset}, value, expected)
}

var datatypes = [...]Datatype{
	reflect.Int8: Int8, reflect.Uint8: Uint8, reflect.Int16: Int16, reflect.Uint16: Uint16,
	reflect.Int32: Int32, reflect.Uint32: Uint32, reflect.Int64: Int64, reflect.Uint64: Uint64,
	reflect.Float32: Float32, reflect.Float64: Float64,
}

func fetch[T Number](ctx context.Context, e *Endpoint, op *Op, operand, compare T) (old T, err error) {
	op.Datatype = datatypes[reflect.TypeFor[T]().Kind()]
	size := atomics.Type(op.Datatype).Size()
	values, err := binary.Append(make([]byte, 0, 3*size), binary.NativeEndian, []T{operand, compare, 0})
	if err != nil {
		return 0, err
	}
	op.Buf, op.Compare, op.Result = values[:size], values[size:2*size], values[2*size:]
	if _, err = e.Do(ctx, op); err == nil {
		_, err = binary.Decode(op.Result, binary.NativeEndian, &old)
	}
	return old, err
}
