package fabric

import (
	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/internal/driver"
)

// shortWay is for plain operations: messages and remote accesses of one buffer, with no flag that needs checking. It decides
// nothing. Whatever it cannot do at once takes the long way, which also says what is wrong.
type shortWay struct {
	express driver.Express
	tx      driver.Lane
	table   *addr.Table // nil if there is only one peer
	maxLen  int         // of a transmit
	piece   driver.Piece
	// allowed has the flags that each kind may have. It is under the loop's lock.
	allowed [16]Flags
}

// kindAllowed stands among a kind's allowed flags if it may take the short way at all. No operation has it.
const kindAllowed Flags = 1 << 31

func (e *Endpoint) openShortWay() {
	const needs = CapMsg | CapTagged | CapDirectedRecv | CapRMA
	express, ok := e.inner.(driver.Express)
	if !ok || e.info.Caps&needs != needs {
		return
	}
	s := &e.short
	s.express, s.maxLen = express, min(e.info.InjectSize, e.info.MaxMsgSize)
	if e.info.Type != MSG {
		s.table = e.table
	}
	const all = kindAllowed | Flags(driver.ExpressFlags)
	s.allowed = [16]Flags{OpSend: all, OpSendTagged: all, OpWrite: all, OpRead: all &^ Inject}
	if !e.sharesRecvs {
		s.allowed[OpRecv], s.allowed[OpRecvTagged] = all&^(Inject|Local), all&^(Inject|Local)
	}
}

func (s *shortWay) close() { clear(s.allowed[:]) }

func (s *shortWay) admits(op *Op, peer *addr.Record) bool {
	return int(op.Kind) < len(s.allowed) && op.Flags < kindAllowed && (op.Flags|kindAllowed)&^s.allowed[op.Kind] == 0 &&
		len(op.Vec)|op.MaxAlloc == 0 && (peer == nil || peer.In(s.table))
}

// postPlain reports whether the provider has accepted op. It must be the first thing done after Lock, and if
// it has posted a send that nobody waits for, the last: the provider trusts that nothing else has changed between two.
func (e *Endpoint) postPlain(op *Op, call *driver.Call) (posted bool) {
	s, peer := &e.short, addr.Handle(op.Peer).Record()
	kind, flags := driver.OpKind(op.Kind), driver.Flags(op.Flags)
	switch {
	case !s.admits(op, peer):
	case kind.Receives():
		if e.rxCQ.HasRoom() || !needsSlot(op, call) {
			posted = s.express.RecvNow(peer, op.Buf, op.Tag, op.Ignore, kind, flags, op.Token, call)
		}
	case len(op.Buf) > s.maxLen || needsSlot(op, call) && !e.txCQ.HasRoom():
	case op.Kind < OpWrite:
		cacheline.Use(&e.loop.NextWrite)
		posted = s.express.SendNow(peer, op.Buf, op.Tag, kind, flags, call != nil)
		if posted && (op.Flags&NoCompletion == 0 || call != nil || s.tx.Counter != nil) {
			e.completePlain(op, call)
		}
	case len(op.Pieces) == 0:
		cacheline.Use(&e.loop.NextWrite)
		op.describePiece(&s.piece, len(op.Buf))
		posted = s.express.AccessNow(peer, op.Buf, &s.piece, kind, flags, call, op.Token)
	}
	return posted
}

func (e *Endpoint) completePlain(op *Op, call *driver.Call) {
	entry := e.short.tx.Complete(call, driver.Flags(op.Flags), nil)
	if entry == nil {
		return
	}
	entry.Token, entry.Flags, entry.Len, entry.Source = op.Token, driver.OpKind(op.Kind).EntryFlags(), len(op.Buf), op.Peer
	if op.Peer == av.Any {
		entry.Source = e.PeerAddr()
	}
	if op.Kind == OpSendTagged {
		entry.Tag = op.Tag
	}
}
