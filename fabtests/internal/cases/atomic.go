package cases

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

const atomic = rma | fabric.CapAtomic

var atomicCases = []stage.Case{
	{
		Name: "atomic/operations", Types: reliable, Needs: atomic, Run: atomicOperations,
		Rule: "Every operation on every type gives what Go's arithmetic gives, and returns the old values.",
	},
	{
		Name: "atomic/typed", Types: reliable, Needs: atomic, Run: inEachMemory(typedAtomics),
		Rule: "FetchAdd, Swap and CompareAndSwap return the old value.",
	},
	{
		Name: "atomic/contention", Types: reliable, Needs: atomic, Run: inEachMemory(contention),
		Rule: "Atomics from several endpoints and goroutines on one element lose no update.",
	},
	{
		Name: "atomic/limits", Types: reliable, Needs: atomic, Run: atomicLimits,
		Rule: "An atomic takes a vector, or Inject, and up to MaxAtomicSize bytes. What is not defined is refused at once.",
	},
	{
		Name: "atomic/denied", Promise: 11, Types: reliable, Needs: atomic | fabric.CapAccessErrors, Run: atomicDenied,
		Rule: "An atomic needs RemoteWrite to change memory and RemoteRead to fetch, inside the region.",
	},
}

func atomicOperations(s *side) {
	e := s.Pair()
	_, remote := target(s, registered, 4*kib, readWrite)
	s.A(func() {
		checkModel(s, e, remote, fabric.Int8, integerModel[int8](), integerValues[int8]())
		checkModel(s, e, remote, fabric.Uint8, integerModel[uint8](), integerValues[uint8]())
		checkModel(s, e, remote, fabric.Int16, integerModel[int16](), integerValues[int16]())
		checkModel(s, e, remote, fabric.Uint16, integerModel[uint16](), integerValues[uint16]())
		checkModel(s, e, remote, fabric.Int32, integerModel[int32](), integerValues[int32]())
		checkModel(s, e, remote, fabric.Uint32, integerModel[uint32](), integerValues[uint32]())
		checkModel(s, e, remote, fabric.Int64, integerModel[int64](), integerValues[int64]())
		checkModel(s, e, remote, fabric.Uint64, integerModel[uint64](), integerValues[uint64]())
		checkModel(s, e, remote, fabric.Float32, numberModel[float32](), floatValues[float32]())
		checkModel(s, e, remote, fabric.Float64, numberModel[float64](), floatValues[float64]())
	})
}

func kindsOf(o fabric.AtomicOp) []fabric.OpKind {
	switch {
	case o == fabric.AtomicRead:
		return []fabric.OpKind{fabric.OpFetchAtomic}
	case o >= fabric.AtomicCswap:
		return []fabric.OpKind{fabric.OpCompareAtomic}
	}
	return []fabric.OpKind{fabric.OpAtomic, fabric.OpFetchAtomic}
}

// checkModel tries each operation on every combination of three values, as many at once as fit.
func checkModel[T fabric.Number](s *side, e *end, remote fabric.Remote, t fabric.Datatype, model atomicModel[T], values []T) {
	var targets, operands, compares []T
	for i, n := 0, len(values); i < n*n*n; i++ {
		targets, operands, compares = append(targets, values[i%n]), append(operands, values[i/n%n]), append(compares, values[i/n/n])
	}
	size := binary.Size(T(0))
	step := s.Info.MaxAtomicSize / size * size
	for _, o := range slices.Sorted(maps.Keys(model)) {
		want := make([]T, len(targets))
		for i := range want {
			want[i] = model[o](targets[i], operands[i], compares[i])
		}
		before, operand, compare := encode(targets), encode(operands), encode(compares)
		for _, kind := range kindsOf(o) {
			what, result := kind.String()+" "+o.String()+" of "+t.String(), room(len(before))
			e.Run(write(remote, 0, before))
			for from := 0; from < len(before); from += step {
				to := min(from+step, len(before))
				entry := e.Run(op{
					Kind: kind, Atomic: o, Datatype: t, Remote: remote, Offset: uint64(from),
					Buf: operand[from:to], Compare: compare[from:to], Result: result[from:to],
				})
				s.Equal("the flags of "+what, entry.Flags, cq.Atomic|pick(kind == fabric.OpAtomic, cq.Write, cq.Read))
			}
			s.Bytes("the memory after "+what, fetch(e, remote, 0, len(before)), encode(want))
			s.Bytes("the result of "+what, result, pick(kind == fabric.OpAtomic, room(len(before)), before))
		}
	}
}

func typedAtomics(s *side, m memory) {
	e := s.Pair()
	_, remote := target(s, m, 16, readWrite)
	s.A(func() {
		checkTyped[int64](s, e, remote, 0)
		checkTyped[float32](s, e, remote, 8)
		checkTyped[uint16](s, e, remote, 12)
	})
}

func checkTyped[T fabric.Number](s *side, e *end, remote fabric.Remote, offset uint64) {
	var olds []T
	note := func(old T, err error) {
		s.OK(err)
		olds = append(olds, old)
	}
	note(fabric.FetchAdd[T](s.Ctx, e.Endpoint, e.To, remote, offset, 5))
	note(fabric.Swap[T](s.Ctx, e.Endpoint, e.To, remote, offset, 7))
	note(fabric.CompareAndSwap[T](s.Ctx, e.Endpoint, e.To, remote, offset, 5, 8))
	note(fabric.CompareAndSwap[T](s.Ctx, e.Endpoint, e.To, remote, offset, 7, 9))
	note(fabric.FetchAdd[T](s.Ctx, e.Endpoint, e.To, remote, offset, 0))
	s.Equal("the old values", olds, []T{0, 5, 7, 7, 9})
}

func contention(s *side, m memory) {
	const goroutines, rounds = 6, 50
	ends := []*end{s.Pair(), s.Pair(), s.Pair()}
	_, remote := target(s, m, 8, readWrite)
	s.A(func() {
		olds, want := make([]uint64, goroutines*rounds), make([]uint64, goroutines*rounds)
		s.Many(goroutines, func(g int) {
			for i, e := g*rounds, ends[g%len(ends)]; i < (g+1)*rounds; i++ {
				var err error
				olds[i], err = fabric.FetchAdd[uint64](s.Ctx, e.Endpoint, e.To, remote, 0, 1)
				s.OK(err)
				want[i] = uint64(i)
			}
		})
		slices.Sort(olds)
		s.Equal("the old values", olds, want)
	})
}

func sum(kind fabric.OpKind, remote fabric.Remote, offset int, operand []byte) op {
	return op{
		Kind: kind, Atomic: fabric.AtomicSum, Datatype: fabric.Uint8,
		Remote: remote, Offset: uint64(offset), Buf: operand, Result: room(len(operand)),
	}
}

func atomicLimits(s *side) {
	e, largest := s.Pair(), s.Fit(s.Info.MaxAtomicSize)
	_, remote := target(s, registered, largest, readWrite)
	s.A(func() {
		want := pattern(1, largest)
		vector := sum(fabric.OpAtomic, remote, 0, nil)
		vector.Vec = cut(want, 1, largest/2)
		e.Run(vector)
		one := []byte{1}
		e.Start(with(fabric.Inject|fabric.NoCompletion, sum(fabric.OpAtomic, remote, 0, one)), nil)
		one[0], want[0] = 100, want[0]+1
		whole := sum(fabric.OpFetchAtomic, remote, 0, room(largest))
		e.Run(whole)
		s.Bytes("the region", whole.Result, want)

		e.Fails(sum(fabric.OpAtomic, remote, 0, room(s.Info.MaxAtomicSize+1)), fabric.ErrInvalid)
		refuse := func(kind fabric.OpKind, o fabric.AtomicOp, t fabric.Datatype, size int, want error) {
			s.Is(e.Post(e.Aim(op{Kind: kind, Atomic: o, Datatype: t, Remote: remote, Buf: room(size), Compare: room(size), Result: room(8)})), want)
		}
		refuse(fabric.OpAtomic, fabric.AtomicBitOr, fabric.Float64, 8, fabric.ErrUnsupported)
		refuse(fabric.OpAtomic, fabric.AtomicRead, fabric.Int64, 8, fabric.ErrUnsupported)
		refuse(fabric.OpFetchAtomic, fabric.AtomicCswap, fabric.Int64, 8, fabric.ErrUnsupported)
		refuse(fabric.OpCompareAtomic, fabric.AtomicSum, fabric.Int64, 8, fabric.ErrUnsupported)
		refuse(fabric.OpAtomic, fabric.AtomicSum, fabric.Int64, 7, fabric.ErrInvalid)
		refuse(fabric.OpFetchAtomic, fabric.AtomicSum, fabric.Int32, 4, fabric.ErrInvalid)
		refuse(fabric.OpAtomic, 0, fabric.Int64, 8, fabric.ErrInvalid)
		refuse(fabric.OpAtomic, fabric.AtomicSum, 200, 8, fabric.ErrInvalid)
	})
}

func atomicDenied(s *side) {
	s.MayLose()
	open, remote := target(s, registered, 8, readWrite)
	readable, readOnly := target(s, registered, 8, fabric.RegionAttr{RemoteRead: true})
	writable, writeOnly := target(s, registered, 8, fabric.RegionAttr{RemoteWrite: true})
	for _, access := range []op{
		sum(fabric.OpAtomic, readOnly, 0, []byte{1}),
		sum(fabric.OpFetchAtomic, readOnly, 0, []byte{1}),
		sum(fabric.OpFetchAtomic, writeOnly, 0, []byte{1}),
		sum(fabric.OpAtomic, remote, 7, []byte{1, 1}),
	} {
		e := s.Pair()
		s.A(func() {
			e.Run(op{Kind: fabric.OpFetchAtomic, Atomic: fabric.AtomicRead, Datatype: fabric.Uint64, Remote: readOnly, Result: room(8)})
			e.Run(sum(fabric.OpAtomic, writeOnly, 0, []byte{0}))
			e.Fails(access, fabric.ErrAccess)
		})
	}
	settle(s, s.Pair())
	s.B(func() {
		s.Bytes("the regions", slices.Concat(open.Bytes(), readable.Bytes(), writable.Bytes()), room(24))
	})
}
