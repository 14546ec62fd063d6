package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/match"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/staging"
	"github.com/go-ofi/gofabric/internal/wire"
)

const (
	// injected is the pair of flags of fi_inject.
	injected = driver.Inject | driver.NoCompletion
	lastKind = driver.OpCompareAtomic
)

// stage is the transmits that wait for one thing.
type stage = list.List[transmit]

// transmit is an outgoing operation, or a response. It goes from stage to stage until it is over. Its caller is
// answered then, or as soon as it has an error, but never while its memory is on loan.
type transmit struct {
	node   list.Node[transmit]
	stage  *stage // nil once it is over
	entry  match.Entry[transmit]
	peer   *peer
	record *addr.Record        // the name that it was posted to
	conn   *conn               // once it has left its peer's queue
	byAge  list.Node[transmit] // among its peer's pending ones
	posted time.Duration
	serial uint64
	owed   bool // its caller has yet to be answered
	over   bool
	lost   bool // its peer's trouble has counted it, before its caller could be answered
	loans  int
	err    error

	kind      driver.OpKind // zero for a response
	flags     driver.Flags
	call      *driver.Call
	size      int
	tag, data uint64 // as in its frame
	pieces    []driver.Piece

	frame    wire.Kind // what it starts with
	wantAck  bool
	reported bool // it is among its session's Unconfirmed until its number is acknowledged
	applied  bool // the link has put it, and only its remote data is left to send
	framed   bool // the link has declined to reach the memory
	put      int  // bytes that the link has put or got
	putIn    int  // the index of the piece that follows those, which starts at putAfter
	putAfter int
	id       uint64 // the number of its first frame, once that has gone; in a response, the read's
	transfer uint64 // that its chunks belong to, while they are being sent
	matches  uint64 // repeats a ClearToSend's Tag
	number   uint64 // of its last frame
	position uint64 // of that frame's end

	memory cursor // all of the payload, or the room for the response
	from   cursor // the payload that is left
	offset int
	unsent int
	vec    [][]byte
	copy   *bufpool.Buffer
	source borrowed // regions that a response is read from

	extents []staging.Extent // in place of memory
	stream  *staging.Stream  // copies them, but for a paced read's while its response is coming
	paced   bool             // the payload is for a device, whose end has room up to limit
	limit   int
}

func (p *peer) newTransmit(op *driver.Op) *transmit {
	e := p.ep
	t := e.domain.transmits.get()
	e.serial++
	t.peer, t.record, t.serial, t.owed = p, op.Peer, e.serial, true
	t.kind, t.flags, t.call = op.Kind, op.Flags, op.Call
	t.size, t.tag, t.data = op.Len, op.Tag, op.Data
	t.entry.Item, t.entry.Token, t.entry.Age = t, op.Token, e.serial
	if op.Call != nil {
		op.Call.Handle = t
	} else if t.cancelable() {
		e.transmits.Add(&t.entry)
	}
	p.pending.Push(&t.byAge, t)
	p.pendingBytes += op.Len
	e.stats.TxPending++
	return t
}

// cancelable reports whether Cancel can mean t.
func (t *transmit) cancelable() bool {
	return t.call == nil && (t.entry.Token != nil || t.flags&injected != injected)
}

// newTransmit is for an operation that the fast path has started, and cannot complete yet.
func (c *conn) newTransmit(op *driver.Op) *transmit {
	t := c.peer.newTransmit(op)
	t.posted = progress.Now()
	if c.adopt(t); c.peer.pending.Len() >= c.ep.TxDepth {
		c.Block()
	}
	return t
}

func (c *conn) adopt(t *transmit) {
	t.conn = c
	c.started++
}

// load points t at op's memory.
func (t *transmit) load(op *driver.Op) {
	if t.memory.piece = op.Buf; op.Vec != nil {
		t.vec = append(t.vec, op.Vec...)
		t.memory.rest = t.vec
	}
	if t.extents = extentsOf(op); op.Kind >= driver.OpWrite {
		t.pieces = append(t.pieces, op.Pieces...)
	}
	switch op.Kind {
	case driver.OpSend, driver.OpSendTagged:
		t.frame, t.from, t.unsent = wire.Message, t.memory, op.Len
		if t.wantAck = op.Flags&driver.Delivery != 0; op.Kind == driver.OpSend {
			t.tag = 0
		}
	case driver.OpWrite:
		t.frame, t.from, t.unsent, t.wantAck = wire.Write, t.memory, op.Len, t.peer.ep.successIsSeen(t.flags, t.entry.Token)
		t.paced = op.Len > 0 && slices.ContainsFunc(t.pieces, func(p driver.Piece) bool { return p.Remote.Access&driver.Device != 0 })
	case driver.OpRead:
		t.frame = wire.Read
	default:
		t.loadAtomic(op)
		return
	}
	if op.Flags&driver.RemoteData == 0 {
		t.data = 0
	}
}

// successIsSeen reports whether anyone can tell when a write or an atomic has been applied.
func (e *endpoint) successIsSeen(flags driver.Flags, token any) bool {
	unseen := flags&injected == injected && token == nil && e.Tx.Counter == nil
	return flags&driver.Local == 0 && !unseen
}

func (t *transmit) loadAtomic(op *driver.Op) {
	t.frame, t.tag, t.data = wire.Atomic, uint64(op.Atomic), uint64(op.Datatype)
	t.wantAck = op.Kind == driver.OpAtomic && t.peer.ep.successIsSeen(t.flags, t.entry.Token)
	t.copy = bufpool.Get(op.Len + len(op.Compare))
	t.unsent = t.memory.read(t.copy.Bytes)
	t.unsent += copy(t.copy.Bytes[t.unsent:], op.Compare)
	t.from.piece, t.memory = t.copy.Bytes[:t.unsent], cursor{piece: op.Result}
}

// ownPayload copies what is left to send, so that the caller may have its memory back.
func (t *transmit) ownPayload() {
	if t.copy == nil && t.unsent > 0 {
		t.copy = bufpool.Get(t.unsent)
		t.from.read(t.copy.Bytes)
		t.from = cursor{piece: t.copy.Bytes}
		t.memory = t.from
	}
}

// responds reports whether t ends with a Response rather than an acknowledgement.
func (t *transmit) responds() bool { return t.kind == driver.OpRead || t.kind >= driver.OpFetchAtomic }

func (t *transmit) moveTo(s *stage) {
	t.leave()
	t.stage = s
	s.Push(&t.node, t)
}

func (t *transmit) leave() {
	if t.stage != nil {
		t.stage.Remove(&t.node)
		t.stage = nil
	}
}

// finish ends t's stages.
func (t *transmit) finish(err error) {
	t.leave()
	if c := t.conn; c != nil {
		if t.kind != 0 && len(c.byID) > 0 {
			delete(c.byID, t.id)
		}
		if c.sole == t {
			c.sole = nil
		}
	}
	if t.over = true; t.loans > 0 && t.peer.failing != nil && t.owed {
		t.countLoss(cmp.Or(t.err, err))
	}
	t.answer(err)
}

// Returned implements session.Lender.
func (t *transmit) Returned(err error) {
	t.loans--
	t.answer(err)
}

// answer notes t's first error, and answers its caller and frees it as soon as it can.
func (t *transmit) answer(err error) {
	if t.err == nil {
		t.err = err
	}
	if t.stream != nil && (t.over || t.err != nil) {
		t.settleStream()
	}
	if t.loans > 0 {
		return
	}
	if t.owed && (t.over || t.err != nil) {
		t.complete()
	}
	if !t.over {
		return
	}
	if t.kind == 0 && t.err == nil {
		t.source.count(driver.RemoteRead) // only now may its owner change the memory
	}
	d := t.peer.ep.domain
	t.source.giveBack(t.conn)
	t.copy.Release()
	*t = transmit{vec: emptied(t.vec), pieces: emptied(t.pieces), source: t.source.emptied()}
	d.transmits.put(t)
}

func (t *transmit) complete() {
	p, e := t.peer, t.peer.ep
	if t.cancelable() {
		e.transmits.Remove(&t.entry)
	}
	t.owed = false
	e.stats.TxPending--
	p.pending.Remove(&t.byAge)
	p.pendingBytes -= t.size
	if p.waiters.NotifyOne(); e.closing {
		e.Changed.Notify()
	}
	if c := t.conn; c != nil {
		c.started--
		c.wakeIfWaiting()
	}
	if t.err == nil {
		t.report(nil)
	} else {
		t.reportFailure(e.wrap(t.kind.String(), p, t.err))
	}
}

func (t *transmit) report(err error) {
	if entry := t.peer.ep.Tx.Complete(t.call, t.flags, err); entry != nil {
		entry.Token, entry.Flags, entry.Len, entry.Source = t.entry.Token, t.kind.EntryFlags(), t.size, t.peer.addressed(t.record)
		if t.kind == driver.OpSendTagged {
			entry.Tag = t.tag
		}
	}
}
