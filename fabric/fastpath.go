package fabric

import (
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/pages"
)

// fastPath is for messages and remote accesses of one buffer, with no flag that needs checking. It decides nothing.
// Whatever it cannot do at once goes through submit, which also says what is wrong.
type fastPath struct {
	inner  driver.FastPath
	table  *addr.Table // nil if there is only one peer
	maxLen int         // of a transmit
	piece  driver.Piece
	// allowed has the flags that each kind may have. It is under the loop's lock.
	allowed [16]Flags
}

// kindAllowed stands among a kind's allowed flags if it may take the fast path at all. No operation has it.
const kindAllowed Flags = 1 << 31

func (e *Endpoint) openFastPath() {
	const needs = CapMsg | CapTagged | CapDirectedRecv | CapRMA
	inner, ok := e.inner.(driver.FastPath)
	if !ok || e.info.Caps&needs != needs {
		return
	}
	f := &e.fast
	f.inner, f.maxLen = inner, min(e.info.InjectSize, e.info.MaxMsgSize)
	if e.info.Type != MSG {
		f.table = e.table
	}
	const all = kindAllowed | Flags(driver.FastFlags)
	f.allowed = [16]Flags{OpSend: all, OpSendTagged: all, OpWrite: all, OpRead: all &^ Inject}
	if !e.sharesRecvs {
		f.allowed[OpRecv], f.allowed[OpRecvTagged] = all&^(Inject|Local), all&^(Inject|Local)
	}
}

func (f *fastPath) close() { clear(f.allowed[:]) }

func (f *fastPath) admits(op *Op, peer *addr.Record) bool {
	return int(op.Kind) < len(f.allowed) && op.Flags < kindAllowed && (op.Flags|kindAllowed)&^f.allowed[op.Kind] == 0 &&
		len(op.Vec)|len(op.Spans)|op.MaxAlloc == 0 && (peer == nil || peer.In(f.table))
}

// postFast reports whether the provider has accepted op.
func (e *Endpoint) postFast(op *Op, call *driver.Call) (posted bool) {
	f, peer := &e.fast, addr.Handle(op.Peer).Record()
	kind, flags := driver.OpKind(op.Kind), driver.Flags(op.Flags)
	switch {
	case !f.admits(op, peer), pages.OffHeap(op.Buf) && !e.domain.hasAllocated(op.Buf) && !pages.Usable(op.Buf, op.fills()):
	case kind.Receives():
		if e.rxCQ.HasRoom() || !needsSlot(op, call) {
			return f.inner.TryRecv(peer, op.Buf, op.Tag, op.Ignore, kind, flags, call, op.Token)
		}
	case len(op.Buf) > f.maxLen || needsSlot(op, call) && !e.txCQ.HasRoom():
	case op.Kind < OpWrite:
		cacheline.Use(&e.loop.NextWrite)
		return f.inner.TrySend(peer, op.Buf, op.Tag, kind, flags, call, op.Token)
	case len(op.Pieces) == 0:
		cacheline.Use(&e.loop.NextWrite)
		op.describePiece(&f.piece, len(op.Buf))
		return f.inner.TryAccess(peer, op.Buf, &f.piece, kind, flags, call, op.Token)
	}
	return false
}
