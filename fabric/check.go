package fabric

import (
	"math"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/atomics"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/pages"
)

const (
	anyFlags      = NoCompletion | More
	transmitFlags = anyFlags | Local | Delivery | Fence
	recvFlags     = anyFlags | MultiRecv | Peek | Claim | Discard
	// rareFlags need more checking than the common path should pay for.
	rareFlags = RemoteData | Local | Fence | MultiRecv | Peek | Claim | Discard
)

// kinds has what each kind of operation needs of the provider, and the flags that it takes.
var kinds = [...]struct {
	needs Caps
	takes Flags
}{
	OpSend:          {CapMsg, transmitFlags | Inject | RemoteData},
	OpRecv:          {CapMsg, recvFlags},
	OpSendTagged:    {CapTagged, transmitFlags | Inject | RemoteData},
	OpRecvTagged:    {CapTagged, recvFlags},
	OpWrite:         {CapRMA, transmitFlags | Inject | RemoteData | Background},
	OpRead:          {CapRMA, transmitFlags | Background},
	OpAtomic:        {CapAtomic, transmitFlags | Inject},
	OpFetchAtomic:   {CapAtomic, transmitFlags | Inject},
	OpCompareAtomic: {CapAtomic, transmitFlags | Inject},
}

// translate checks op, and writes it to e.op for the provider.
func (e *Endpoint) translate(op *Op) error {
	if op.Kind == 0 || int(op.Kind) >= len(kinds) {
		return fault.Invalid("Op.Kind is %d; set it to OpSend, OpRecv or another kind", uint8(op.Kind))
	}
	kind := kinds[op.Kind]
	if e.info.Caps&kind.needs == 0 {
		return e.lacks(kind.needs)
	}
	if wrong := op.Flags &^ kind.takes; wrong != 0 {
		return fault.Invalid("this kind of operation does not take the flag %v", wrong)
	}
	to := &e.op
	to.Kind, to.Flags, to.Len = driver.OpKind(op.Kind), driver.Flags(op.Flags), len(op.Buf)
	to.Buf, to.Tag, to.Data, to.Token = op.Buf, op.Tag, op.Data, op.Token
	if op.Flags&rareFlags != 0 || len(op.Vec) != 0 {
		if err := e.translateRare(op); err != nil {
			return err
		}
	}
	if len(op.Spans) != 0 {
		if err := e.translateSpans(op); err != nil {
			return err
		}
	}
	if !op.usable() {
		return pages.ErrFaults
	}
	var err error
	if to.Kind.Receives() {
		to.Peer, err = e.record(op.Peer, false)
		if err == nil {
			err = e.translateRecv(op)
		}
		return err
	}
	if to.Peer, err = e.record(op.Peer, true); err != nil {
		return err
	}
	switch {
	case to.Len > e.info.MaxMsgSize:
		return fault.Invalid("%d bytes exceed Info.MaxMsgSize (%d)", to.Len, e.info.MaxMsgSize)
	case op.Flags&Inject != 0 && to.Len > e.info.InjectSize:
		return fault.Invalid("%d bytes exceed Info.InjectSize (%d); send them instead", to.Len, e.info.InjectSize)
	case op.Kind >= OpWrite:
		return e.translateAccess(op)
	}
	return nil
}

// fills reports whether the operation writes to its Buf or Vec.
func (op *Op) fills() bool { return op.Kind == OpRead || driver.OpKind(op.Kind).Receives() }

// usable reports whether its buffers seem not to fault.
func (op *Op) usable() bool {
	for _, part := range op.Vec {
		if !pages.Usable(part, op.fills()) {
			return false
		}
	}
	return pages.Usable(op.Buf, op.fills()) && pages.Usable(op.Compare, false) && pages.Usable(op.Result, true)
}

// forget drops e.op's references to the caller's memory.
func (e *Endpoint) forget() {
	to := &e.op
	to.Buf, to.Token, to.Call = nil, nil, nil
	if to.Vec != nil || to.Spans != nil || to.Kind >= driver.OpAtomic {
		to.Vec, to.Spans, to.Compare, to.Result = nil, nil, nil, nil
	}
}

func (e *Endpoint) lacks(c Caps) error {
	return fault.New(ErrUnsupported, "this provider lacks the capability %v; ask for it in Hints.Caps", c&^e.info.Caps)
}

// record returns the peer that a stands for: nil for any sender, and for a MSG endpoint's peer.
func (e *Endpoint) record(a av.Addr, transmit bool) (*addr.Record, error) {
	r := addr.Handle(a).Record()
	switch {
	case e.info.Type == MSG:
		if r != nil && r != e.inner.Peer() {
			return nil, fault.Invalid("a MSG endpoint has one peer; address it as av.Any")
		}
		return nil, nil //nolint:nilnil // nil is that peer
	case r == nil && transmit:
		return nil, fault.Invalid("av.Any is no destination; insert the peer's name in the endpoint's AV")
	case r != nil && !r.In(e.table):
		return nil, r.Why(e.table)
	}
	return r, nil
}

func (e *Endpoint) translateRare(op *Op) error {
	var needs Caps
	for _, f := range [...]struct {
		flags Flags
		needs Caps
	}{{RemoteData, CapRemoteData}, {Fence, CapFence}, {MultiRecv, CapMultiRecv}, {Peek | Claim | Discard, CapPeek}} {
		if op.Flags&f.flags != 0 {
			needs |= f.needs
		}
	}
	switch flags := op.Flags; {
	case needs&^e.info.Caps != 0:
		return e.lacks(needs)
	case flags&Local != 0 && flags&Delivery != 0:
		return fault.Invalid("the flags Local and Delivery contradict each other")
	case flags&(Discard|Peek|Claim) == Discard|Peek|Claim:
		return fault.Invalid("the flag Discard goes with Peek or with Claim, but not with both")
	case flags&(Discard|Peek|Claim) == Discard && !e.awaitsOneReply(op):
		return fault.Invalid("the flag Discard goes with Peek, with Claim, or with a receive of one exact tag from one peer")
	case flags&(Discard|Peek|Claim) == Discard && e.info.Caps&CapSendFirst == 0:
		return e.lacks(CapSendFirst)
	case flags&Claim != 0 && (op.Token == nil || !driver.Comparable(op.Token)):
		return fault.Invalid("the flag Claim needs a comparable Token, to know the message by")
	case flags&MultiRecv != 0 && (flags&(Peek|Claim) != 0 || len(op.Buf) == 0 || op.MinFree < 0):
		return fault.Invalid("the flag MultiRecv needs a Buf, a MinFree that is not negative, and neither Peek nor Claim")
	case len(op.Vec) == 0:
		return nil
	case len(op.Buf) != 0:
		return fault.Invalid("both Op.Buf and Op.Vec are set")
	}
	e.op.Buf, e.op.Vec = nil, op.Vec
	for _, piece := range op.Vec {
		if len(piece) > math.MaxInt-e.op.Len {
			return fault.Invalid("Op.Vec is too long")
		}
		e.op.Len += len(piece)
	}
	return nil
}

func (e *Endpoint) awaitsOneReply(op *Op) bool {
	return op.Kind == OpRecvTagged && op.Ignore == 0 && op.Flags&MultiRecv == 0 && (op.Peer != av.Any || e.inner.Peer() != nil)
}

func (e *Endpoint) translateRecv(op *Op) error {
	to := &e.op
	to.Ignore, to.MaxAlloc, to.MinFree = op.Ignore, op.MaxAlloc, op.MinFree
	switch {
	case e.sharesRecvs:
		return fault.Invalid("this endpoint takes its receives from a RecvQueue; post them there")
	case to.Peer != nil && e.info.Caps&CapDirectedRecv == 0:
		return e.lacks(CapDirectedRecv)
	case op.MaxAlloc == 0:
		return nil
	case op.MaxAlloc < 0 || len(op.Buf)+len(op.Vec) != 0:
		return fault.Invalid("Op.MaxAlloc must be positive, and stands in place of a buffer")
	case e.info.Caps&CapAllocRecv == 0:
		return e.lacks(CapAllocRecv)
	}
	return nil
}

func (e *Endpoint) translateAccess(op *Op) error {
	to := &e.op
	if op.Kind >= OpAtomic {
		if err := e.translateAtomic(op); err != nil {
			return err
		}
	}
	if len(op.Pieces) == 0 {
		e.translateRemote(op)
		return nil
	}
	switch {
	case len(op.Pieces) > 1 && e.info.Caps&CapRMAPieces == 0:
		return e.lacks(CapRMAPieces)
	case len(op.Pieces) > max(1, e.info.MaxPieces):
		return fault.Invalid("%d pieces exceed Info.MaxPieces (%d)", len(op.Pieces), e.info.MaxPieces)
	case op.Remote != Remote{} || op.Offset != 0:
		return fault.Invalid("Op.Pieces stands in place of Op.Remote and Op.Offset, but they are set too")
	}
	to.Pieces = to.Pieces[:0]
	left := to.Len
	for _, p := range op.Pieces {
		if p.Len < 0 || p.Len > left {
			left = -1
			break
		}
		left -= p.Len
		to.Pieces = append(to.Pieces, driver.Piece{Remote: p.Remote.inner(), Offset: p.Offset, Len: p.Len})
	}
	if left != 0 {
		return fault.Invalid("the lengths of Op.Pieces do not add up to the buffer's %d bytes", to.Len)
	}
	return nil
}

func (e *Endpoint) translateRemote(op *Op) {
	to := &e.op
	if len(to.Pieces) != 1 {
		to.Pieces = append(to.Pieces[:0], driver.Piece{})
	}
	op.describePiece(&to.Pieces[0], to.Len)
}

// describePiece goes field by field, since a copy of a temporary stalls on the stores that built it.
func (op *Op) describePiece(p *driver.Piece, size int) {
	r, to := &op.Remote, &p.Remote
	to.Key, to.Base, to.Len, to.Handle, to.Addr, to.Access = r.Key, r.Base, r.Len, r.handle, r.addr, r.access
	p.Offset, p.Len = op.Offset, size
}

func (e *Endpoint) translateAtomic(op *Op) error {
	to := &e.op
	to.Atomic, to.Datatype = atomics.Op(op.Atomic), atomics.Type(op.Datatype)
	if op.Atomic == AtomicRead {
		to.Buf, to.Vec, to.Len = nil, nil, len(op.Result)
	}
	if err := atomics.Check(to.Atomic, to.Datatype, to.Len); err != nil {
		return err
	}
	switch {
	case to.Atomic.Compares() != (op.Kind == OpCompareAtomic), op.Atomic == AtomicRead && op.Kind != OpFetchAtomic:
		return fault.New(ErrUnsupported, "a %v cannot %v", op.Kind, op.Atomic)
	case to.Len > e.info.MaxAtomicSize:
		return fault.Invalid("%d bytes exceed Info.MaxAtomicSize (%d)", to.Len, e.info.MaxAtomicSize)
	case len(op.Pieces) > 1:
		return fault.New(ErrUnsupported, "an atomic works on one remote piece")
	case op.Kind != OpAtomic && len(op.Result) != to.Len:
		return fault.Invalid("Op.Result has %d bytes and the operand %d", len(op.Result), to.Len)
	case op.Kind == OpCompareAtomic && len(op.Compare) != to.Len:
		return fault.Invalid("Op.Compare has %d bytes and the operand %d", len(op.Compare), to.Len)
	}
	if op.Kind != OpAtomic {
		to.Result = op.Result
	}
	if op.Kind == OpCompareAtomic {
		to.Compare = op.Compare
	}
	return nil
}
