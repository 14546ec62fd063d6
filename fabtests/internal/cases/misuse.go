package cases

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/device"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var misuseCases = []stage.Case{
	{
		Name: "misuse/operations", Promise: 11, Types: everyType, Needs: fabric.CapMsg, Run: badOperations,
		Rule: "A malformed operation is refused at once and has no effect.",
	},
	{
		Name: "misuse/undeclared", Promise: 12, Types: everyType, Run: undeclared,
		Rule: "Using a capability that the provider does not declare is ErrUnsupported, and names it.",
	},
	{
		Name: "misuse/attributes", Promise: 11, Types: unconnected, Cast: stage.Solo, Run: badAttributes,
		Rule: "Negative limits, impossible sizes, and objects of another domain are refused.",
	},
	{
		Name: "misuse/address-in-use", Promise: 12, Types: rdm, Needs: fabric.CapPeerFailure, Cast: stage.Solo, Run: addressInUse,
		Rule: "Opening an endpoint at the address of another fails, and says so.",
	},
	{
		Name: "misuse/zero-values", Promise: 11, Types: everyType, Cast: stage.Solo, Run: zeroValues,
		Rule: "Objects that were never opened, and nil arguments, give ErrInvalid.",
	},
	{
		Name: "misuse/random-operations", Promise: 11, Types: rdm, Needs: rma | failing | ackedClose, Run: randomOperations,
		Rule: "Whatever its fields, an operation is refused or completes once, and writes only where it may.",
	},
}

func badOperations(s *side) {
	e := s.Pair()
	for i, bad := range []op{
		{}, {Kind: 200},
		{Kind: fabric.OpSend, Buf: room(1), Vec: [][]byte{room(1)}},
		with(1<<31, send(nil)), with(fabric.Peek, send(nil)), with(fabric.Inject, recv(nil)),
		with(fabric.Local|fabric.Delivery, send(nil)),
		with(fabric.Inject, send(room(s.Info.InjectSize+1))),
		{Kind: fabric.OpRecv, MaxAlloc: -1}, {Kind: fabric.OpRecv, MaxAlloc: 1, Buf: room(1)},
	} {
		s.True(errors.Is(e.Post(e.Aim(bad)), fabric.ErrInvalid), "operation %d was not refused with ErrInvalid", i)
		e.Fails(bad, fabric.ErrInvalid, s.Info.Provider)
	}
	if s.Info.MaxMsgSize < s.Config.MaxSize {
		e.Fails(send(room(s.Info.MaxMsgSize+1)), fabric.ErrInvalid, "MaxMsgSize")
	}
	greet(s, e)
}

func undeclared(s *side) {
	e := s.Pair()
	for capability, o := range map[fabric.Caps]op{
		fabric.CapTagged:     sendTagged(0, nil),
		fabric.CapRMA:        write(fabric.Remote{}, 0, nil),
		fabric.CapAtomic:     sum(fabric.OpAtomic, fabric.Remote{}, 0, room(1)),
		fabric.CapRemoteData: withData(0, send(nil)),
		fabric.CapFence:      with(fabric.Fence, send(nil)),
		fabric.CapMultiRecv:  multiRecv(room(8), 0),
		fabric.CapPeek:       with(fabric.Peek, recv(nil)),
		fabric.CapAllocRecv:  {Kind: fabric.OpRecv, MaxAlloc: 1},
	} {
		if !s.Has(capability) {
			err := e.Post(e.Aim(o))
			s.Is(err, fabric.ErrUnsupported)
			s.Says(err, capability.String())
		}
	}
	if !s.Has(fabric.CapDeviceMemory) {
		_, err := s.Domain.RegisterDevice(device.New(nil), readWrite)
		s.Is(err, fabric.ErrUnsupported)
		s.Says(err, "DeviceMemory")
	}
}

func badAttributes(s *side) {
	foreign := s.OpenIn(s.OpenDomain(), attr{})
	for i, bad := range []attr{
		{PeerTimeout: -1}, {TxDepth: -1}, {RxDepth: -1}, {PeerBytes: -1}, {MaxPeers: -1},
		{AV: foreign.AV()}, {TxCQ: foreign.TxCQ()}, {RxCQ: new(cq.Queue)}, {EQ: new(eq.Queue)}, {RxCounter: new(cq.Counter)},
		{Source: "nonesuch://127.0.0.1:0"}, {Source: "127.0.0.1:65536"},
	} {
		_, err := s.Domain.OpenEndpoint(bad)
		s.True(errors.Is(err, fabric.ErrInvalid), "attributes %d gave %v", i, err)
	}
	s.Is(errOf(s.Domain.OpenCQ(cq.Attr{Size: -1})), fabric.ErrInvalid)
	s.Is(errOf(s.Domain.Alloc(-1, readWrite)), fabric.ErrInvalid)
	s.True(errOf(s.Domain.Alloc(math.MaxInt, readWrite)) != nil, "Alloc gave all the memory that there can be")

	// Limits are not reservations.
	const huge = math.MaxInt
	vector, err := s.Domain.OpenAV(av.Attr{Count: huge})
	s.OK(err)
	e := s.Open(attr{
		AV: vector, RxCQ: openCQ(s, huge), EQ: openEQ(s, huge), PeerTimeout: math.MaxInt64,
		TxDepth: huge, RxDepth: huge, PeerBytes: huge, PeerEnvelopes: huge, MaxKeptBytes: huge, MaxPeers: huge, MaxHandshakes: huge,
	})
	e.Start(recv(room(1)), 0)
	e.Run(via(e.Insert(e.Name()), send(nil)))
	s.Succeed(e.RxCQ(), 1)
}

func addressInUse(s *side) {
	e := s.Open(attr{})
	_, err := s.Domain.OpenEndpoint(attr{Source: e.Name()})
	s.Says(err, s.Info.Provider, "in use")
}

func zeroValues(s *side) {
	var noContext context.Context
	out := make([]cq.Entry, 1)
	errs := []error{
		errOf(fabric.GetInfo(noContext, s.Hints())), errOf(fabric.OpenFabric(fabric.Info{})),
		errOf(s.Domain.Accept(nil, nil, attr{})), errOf(s.Domain.Accept(new(eq.Request), nil, attr{})),
		errOf(openCQ(s, 0).Wait(s.Ctx, nil)), errOf(openCQ(s, 0).Wait(noContext, out)), openCounter(s).Wait(noContext, 1),
		errOf(new(fabric.Fabric).OpenDomain(fabric.DomainAttr{})), errOf(new(fabric.Domain).OpenCounter()),
		errOf(new(fabric.Listener).Next(s.Ctx)), new(fabric.Region).Close(), new(fabric.RecvQueue).PostRecv(nil, nil),
		errOf(new(av.Vector).Insert(s.Ctx, "")), errOf(new(cq.Queue).Poll(out)), new(cq.Counter).Wait(s.Ctx, 1),
		errOf(new(eq.Queue).Wait(s.Ctx)), new(eq.Request).Reject(nil), new(fabric.Remote).UnmarshalBinary([]byte{1}),
	}
	opened, _ := loopback(s)
	errs = append(errs, opened.Post(nil), errOf(opened.Do(s.Ctx, nil)), opened.Send(noContext, nil, opened.To), opened.Shutdown(noContext))
	for _, e := range []*fabric.Endpoint{nil, {}} {
		errs = append(errs, e.TryInject(nil, av.Any), errOf(e.Recv(s.Ctx, nil, av.Any)), e.Ready(s.Ctx, av.Any), e.Close())
	}
	for i, err := range errs {
		s.True(errors.Is(err, fabric.ErrInvalid), "call %d gave %v", i, err)
	}
}

func randomOperations(s *side) {
	const tries, size = 3000, 64
	s.MayLose()
	e := s.Pair()
	var checkTarget func()
	remote := stage.FromB(s, func() fabric.Remote {
		var mem []byte
		mem, checkTarget = fenced(s, size)
		region, err := s.Domain.Register(mem, readWrite)
		s.OK(err)
		return region.Remote()
	})
	greet(s, e)
	s.A(func() {
		random, accepted, q := rand.New(rand.NewPCG(3, 4)), 0, openCQ(s, 0)
		wild := s.Open(attr{TxCQ: q, RxCQ: q})
		to := wild.Insert(e.To.String())
		for range tries {
			o := randomOperation(random, remote, size)
			// An operation that may have no entry, or many, cannot be counted.
			o.Flags &^= fabric.NoCompletion | fabric.MultiRecv | fabric.Local
			o.Peer, o.Token = to, accepted
			if wild.Post(&o) == nil {
				accepted++
			}
		}
		_ = wild.Shutdown(s.Within(s.Scale(brief)))
		s.Collect(q, accepted)
		s.Empty(q)
	})
	s.B(func() {
		_ = s.Domain.Close()
		checkTarget()
	})
}

func randomOperation(random *rand.Rand, remote fabric.Remote, size int) op {
	rarely := func() bool { return random.IntN(12) == 0 }
	length := func() int { return []int{0, 1, 8, 8, 8, size, size + 1}[random.IntN(7)] }
	n := length()
	o := op{
		Kind:   fabric.OpKind(random.IntN(11)),
		Flags:  fabric.Flags(random.Uint32() & random.Uint32() & random.Uint32() & 0xfff),
		Atomic: fabric.AtomicOp(random.IntN(21)), Datatype: fabric.Datatype(random.IntN(12)),
		Tag: random.Uint64N(3), Ignore: random.Uint64N(2), Remote: remote,
		Buf: room(n), Compare: room(n), Result: room(n),
	}
	if rarely() {
		o.Buf, o.Vec = nil, [][]byte{nil, room(length()), room(length())}
	}
	if rarely() {
		o.Buf, o.MaxAlloc = nil, int(random.Int64())
	}
	if rarely() {
		o.Offset = []uint64{1, uint64(size), math.MaxInt64, math.MaxUint64}[random.IntN(4)]
	}
	if rarely() {
		o.Remote, o.Pieces = fabric.Remote{}, []fabric.Piece{{Remote: remote}, {Remote: remote, Offset: random.Uint64N(99), Len: n}}
	}
	return o
}
