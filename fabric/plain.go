package fabric

import (
	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
)

// shortWay is for plain operations: messages and remote accesses of one buffer, with no flag that needs checking. It decides
// nothing. Whatever it cannot do at once takes the long way, which also says what is wrong.
type shortWay struct {
	express driver.Express
	tx      driver.Lane
	maxLen  int    // of a transmit
	kinds   uint16 // a bit for each that may take it; under the loop's lock
}

func (e *Endpoint) openShortWay() {
	const needs = CapMsg | CapTagged | CapDirectedRecv | CapRMA
	express, ok := e.inner.(driver.Express)
	if !ok || e.info.Caps&needs != needs {
		return
	}
	e.short.express, e.short.kinds = express, 1<<OpSend|1<<OpSendTagged|1<<OpWrite|1<<OpRead
	e.short.maxLen = min(e.info.InjectSize, e.info.MaxMsgSize)
	if !e.sharesRecvs {
		e.short.kinds |= 1<<OpRecv | 1<<OpRecvTagged
	}
}

func (e *Endpoint) isPlain(op *Op) bool {
	return e.short.kinds>>op.Kind&1 != 0 && op.Flags&^Flags(driver.ExpressFlags) == 0 && len(op.Vec)|op.MaxAlloc == 0
}

// postPlain reports whether the provider has accepted op.
func (e *Endpoint) postPlain(op *Op, call *driver.Call) bool {
	peer := addr.Handle(op.Peer).Record()
	if peer != nil && (!peer.In(e.table) || e.info.Type == MSG) {
		return false
	}
	kind, flags := driver.OpKind(op.Kind), driver.Flags(op.Flags)
	needsSlot := call == nil && op.Flags&NoCompletion == 0
	if kind.Receives() {
		return op.Flags&(Inject|Local) == 0 && (!needsSlot || e.rxCQ.HasRoom()) &&
			e.short.express.RecvNow(peer, op.Buf, op.Tag, op.Ignore, kind, flags, op.Token, call)
	}
	if len(op.Buf) > e.short.maxLen || needsSlot && !e.txCQ.HasRoom() {
		return false
	}
	if op.Kind >= OpWrite {
		return e.accessPlain(op, peer, call)
	}
	if !e.short.express.SendNow(peer, op.Buf, op.Tag, kind, flags, call != nil) {
		return false
	}
	if op.Flags&NoCompletion == 0 || call != nil || e.short.tx.Counter != nil {
		e.completePlain(op, call)
	}
	return true
}

func (e *Endpoint) accessPlain(op *Op, peer *addr.Record, call *driver.Call) bool {
	if len(op.Pieces) != 0 || op.Remote.access&driver.Direct == 0 || op.Kind == OpRead && op.Flags&Inject != 0 {
		return false
	}
	to := &e.op
	to.Kind, to.Flags, to.Len = driver.OpKind(op.Kind), driver.Flags(op.Flags), len(op.Buf)
	to.Peer, to.Buf, to.Token, to.Call = peer, op.Buf, op.Token, call
	e.translateRemote(op)
	posted := e.short.express.AccessNow(to)
	e.forget()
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
