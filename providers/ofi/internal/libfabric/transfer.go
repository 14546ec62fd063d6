//go:build ofi && linux && cgo

package libfabric

// #include "bridge.h"
import "C"

import (
	"unsafe"

	"github.com/go-ofi/gofabric/internal/atomics"
	"github.com/go-ofi/gofabric/internal/driver"
)

// MaxPieces is the most remote pieces in a Request.
const MaxPieces = C.GF_MAX_PIECES

// Context is a fi_context2: it names an operation, and is the provider's scratch space for it.
type Context struct{ p unsafe.Pointer }

// Contexts hands out contexts, numbered from zero, from blocks of C memory that double in size.
type Contexts struct {
	blocks [][]C.struct_fi_context2
	used   int // of the last block
}

// Add returns the next context.
func (cs *Contexts) Add() Context {
	const firstBlock = 16
	if n := len(cs.blocks); n == 0 || cs.used == len(cs.blocks[n-1]) {
		size := firstBlock << n
		block := (*C.struct_fi_context2)(C.malloc(C.size_t(size) * C.sizeof_struct_fi_context2))
		cs.blocks, cs.used = append(cs.blocks, unsafe.Slice(block, size)), 0
	}
	cs.used++
	return Context{unsafe.Pointer(&cs.blocks[len(cs.blocks)-1][cs.used-1])}
}

// Number returns that of a completion's context, or -1 if it is none of these.
func (cs *Contexts) Number(c *Result) int {
	first := 0
	for _, block := range cs.blocks {
		if i := (c.context - uintptr(unsafe.Pointer(&block[0]))) / C.sizeof_struct_fi_context2; i < uintptr(len(block)) {
			return first + int(i)
		}
		first += len(block)
	}
	return -1
}

// Free releases them all.
func (cs *Contexts) Free() {
	for _, block := range cs.blocks {
		C.free(unsafe.Pointer(&block[0]))
	}
	*cs = Contexts{}
}

// Request is the arguments of fi_sendmsg and its kin.
type Request struct {
	Kind              driver.OpKind
	Flags             Flags
	Context           Context
	Peer              Addr
	Tag, Ignore, Data uint64

	// Memory is pinned or outside Go's heap, and lies in Region if the provider demands that. For an
	// atomic it is the operand, the result and the values to compare, each of Len bytes.
	Memory []byte
	Len    int
	Region Region

	Pieces   []Piece
	Atomic   atomics.Op
	Datatype atomics.Type
}

// Piece is a fi_rma_iov.
type Piece struct {
	Addr, Key uint64
	Len       int
}

var kinds = [...]C.int{
	driver.OpSend: C.GF_SEND, driver.OpRecv: C.GF_RECV, driver.OpSendTagged: C.GF_TSEND, driver.OpRecvTagged: C.GF_TRECV,
	driver.OpWrite: C.GF_WRITE, driver.OpRead: C.GF_READ,
	driver.OpAtomic: C.GF_ATOMIC, driver.OpFetchAtomic: C.GF_FETCH, driver.OpCompareAtomic: C.GF_COMPARE,
}

var atomicOps = [...]uint32{
	atomics.Min: C.FI_MIN, atomics.Max: C.FI_MAX, atomics.Sum: C.FI_SUM, atomics.Prod: C.FI_PROD,
	atomics.LogicalOr: C.FI_LOR, atomics.LogicalAnd: C.FI_LAND, atomics.LogicalXor: C.FI_LXOR,
	atomics.BitOr: C.FI_BOR, atomics.BitAnd: C.FI_BAND, atomics.BitXor: C.FI_BXOR,
	atomics.Read: C.FI_ATOMIC_READ, atomics.Write: C.FI_ATOMIC_WRITE,
	atomics.Cswap: C.FI_CSWAP, atomics.CswapNE: C.FI_CSWAP_NE, atomics.CswapLE: C.FI_CSWAP_LE, atomics.CswapLT: C.FI_CSWAP_LT,
	atomics.CswapGE: C.FI_CSWAP_GE, atomics.CswapGT: C.FI_CSWAP_GT, atomics.MaskSwap: C.FI_MSWAP,
}

var datatypes = [...]uint32{
	atomics.Int8: C.FI_INT8, atomics.Uint8: C.FI_UINT8, atomics.Int16: C.FI_INT16, atomics.Uint16: C.FI_UINT16,
	atomics.Int32: C.FI_INT32, atomics.Uint32: C.FI_UINT32, atomics.Int64: C.FI_INT64, atomics.Uint64: C.FI_UINT64,
	atomics.Float32: C.FI_FLOAT, atomics.Float64: C.FI_DOUBLE,
}

// Post starts r, and returns zero if C has accepted it.
func (e *Endpoint) Post(r *Request) Errno {
	c := &e.path.request
	c.kind, c.flags, c.context, c.peer = kinds[r.Kind], C.uint64_t(r.Flags), r.Context.p, C.fi_addr_t(r.Peer)
	c.tag, c.ignore, c.data = C.uint64_t(r.Tag), C.uint64_t(r.Ignore), C.uint64_t(r.Data)
	c.len, c.desc, c.piece_count = C.size_t(r.Len), r.Region.desc, C.size_t(len(r.Pieces))
	if len(r.Memory) > 0 {
		c.buf = unsafe.Pointer(&r.Memory[0])
	}
	for i, p := range r.Pieces {
		c.pieces[i] = C.struct_fi_rma_iov{addr: C.uint64_t(p.Addr), len: C.size_t(p.Len), key: C.uint64_t(p.Key)}
	}
	if r.Kind >= driver.OpAtomic {
		c.op, c.datatype, c.elements = atomicOps[r.Atomic], datatypes[r.Datatype], C.size_t(r.Len/r.Datatype.Size())
	}
	result := C.gf_post(C.uintptr_t(uintptr(unsafe.Pointer(e.path))))
	c.buf = nil // it must not outlive the pin
	return Errno(-result)
}

// AtomicLimit returns the most elements that the provider takes in such an atomic, which may be none.
func (e *Endpoint) AtomicLimit(kind driver.OpKind, op atomics.Op, t atomics.Type) int {
	var count C.size_t
	var result C.int
	switch kind { //nolint:exhaustive // the rest are no atomics
	case driver.OpAtomic:
		result = C.fi_atomicvalid(e.c, datatypes[t], atomicOps[op], &count)
	case driver.OpFetchAtomic:
		result = C.fi_fetch_atomicvalid(e.c, datatypes[t], atomicOps[op], &count)
	case driver.OpCompareAtomic:
		result = C.fi_compare_atomicvalid(e.c, datatypes[t], atomicOps[op], &count)
	}
	if result != 0 {
		return 0
	}
	return int(min(count, 1<<30))
}

// Result is an entry of a completion queue.
type Result struct {
	context   uintptr
	Flags     Flags
	Len       int
	Tag, Data uint64
	Source    Addr

	// Err is zero on success. Overflow is what a truncation cut off, and the rest is the provider's own.
	Err           Errno
	Overflow      int
	ProviderErrno int
	Detail        string
}

// Read makes progress, and returns how many results are ready for Result until the next call.
func (e *Endpoint) Read() (int, error) {
	n := C.gf_read(C.uintptr_t(uintptr(unsafe.Pointer(e.path))))
	if n < 0 {
		return 0, check("fi_cq_read", n)
	}
	return int(n), nil
}

// Result fills r, which is zero, with one of those that Read has counted.
func (e *Endpoint) Result(i int, r *Result) {
	b := &e.path.batch
	c := &b.entries[i]
	r.context, r.Flags, r.Len, r.Tag, r.Data = uintptr(c.context), Flags(c.flags), int(c.len), uint64(c.tag), uint64(c.data)
	if r.Source = NoAddr; e.path.with_sources != 0 {
		r.Source = Addr(b.sources[i])
	}
	if b.err != 0 {
		r.Err, r.Overflow, r.ProviderErrno, r.Detail = Errno(b.err), int(b.overflow), int(b.prov_errno), C.GoString(&b.detail[0])
	}
}
