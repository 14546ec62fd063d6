package engine

import (
	"errors"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/list"
)

// stage is where a transmit is.
type stage uint8

const (
	queued   stage = iota // in peer.queue
	waiting               // in peer.waiting
	current               // the connection's next frame is this one's
	offered               // in outbound.offers
	replying              // in outbound.replies
	awaiting              // in outbound.awaiting or outbound.reading
	left                  // only the link's loans keep it
)

// injected is the pair of flags of fi_inject.
const injected = driver.Inject | driver.NoCompletion

// transmit is an outgoing operation. Those of the engine's own, which report nothing, have no kind.
type transmit struct {
	node   list.Node[transmit]
	peer   *peer
	record *addr.Record // the name that it was posted to
	conn   *conn        // once it has been current
	serial uint64
	stage  stage
	// holds counts one for the stages before left, and one for each frame that the link has borrowed.
	holds int
	err   error

	kind      driver.OpKind
	flags     driver.Flags
	token     any
	call      *driver.Call
	size      int
	tag, data uint64 // as in its frame
	pieces    []driver.Piece

	frame   link.Kind // what it starts with
	started bool
	wantAck bool
	applied bool   // the link has Put it, and only its remote data is left to send
	id      uint32 // of its offer
	number  uint64 // on its connection, once it has left whole
	revoked error  // why its offer is being taken back

	from   cursor // the payload that is left
	unsent int
	into   cursor // for the response
	vec    [][]byte
	copy   *bufpool.Buffer
	source borrowed // regions that a response is read from
}

func (p *peer) newTransmit(op *driver.Op) *transmit {
	e := p.ep
	t := e.domain.transmits.get()
	e.serial++
	t.peer, t.record, t.serial, t.holds = p, op.Peer, e.serial, 1
	t.kind, t.flags, t.token, t.call = op.Kind, op.Flags, op.Token, op.Call
	t.size, t.tag, t.data = op.Len, op.Tag, op.Data
	if op.Call != nil {
		op.Call.Handle = t
	}
	p.pending++
	p.pendingBytes += op.Len
	e.stats.TxPending++
	return t
}

// newReply returns a transmit of the engine's own.
func (c *conn) newReply(frame link.Kind) *transmit {
	t := c.domain.transmits.get()
	t.peer, t.conn, t.frame, t.holds = c.peer, c, frame, 1
	return t
}

// load points t at op's memory.
func (t *transmit) load(op *driver.Op) {
	memory := cursor{piece: op.Buf}
	if op.Vec != nil {
		t.vec = append(t.vec, op.Vec...)
		memory.rest = t.vec
	}
	if op.Kind >= driver.OpWrite {
		t.pieces = append(t.pieces, op.Pieces...)
	}
	switch op.Kind {
	case driver.OpSend, driver.OpSendTagged:
		t.frame, t.from, t.unsent = link.Message, memory, op.Len
		t.wantAck = op.Flags&driver.Delivery != 0
	case driver.OpWrite:
		t.frame, t.from, t.unsent = link.Write, memory, op.Len
		t.wantAck = t.successIsSeen()
	case driver.OpRead:
		t.frame, t.into = link.Read, memory
		return
	default:
		t.loadAtomic(op, memory)
		return
	}
	if op.Vec != nil && op.Len <= link.SmallPayload {
		t.ownPayload() // one frame is cheaper than several
	}
}

// successIsSeen reports whether anyone can tell when a write or an atomic has been applied.
func (t *transmit) successIsSeen() bool {
	unseen := t.flags&injected == injected && t.token == nil && t.peer.ep.Tx.Counter == nil
	return t.flags&driver.Local == 0 && !unseen
}

func (t *transmit) loadAtomic(op *driver.Op, operand cursor) {
	t.frame, t.tag, t.data = link.Atomic, uint64(op.Atomic), uint64(op.Datatype)
	t.wantAck = op.Kind == driver.OpAtomic && t.successIsSeen()
	t.into.piece = op.Result
	t.copy = bufpool.Get(op.Len + len(op.Compare))
	t.unsent = operand.drain(t.copy.Bytes)
	t.unsent += copy(t.copy.Bytes[t.unsent:], op.Compare)
	t.from.piece = t.copy.Bytes[:t.unsent]
}

// ownPayload copies what is left to send, so that the caller may have its memory back.
func (t *transmit) ownPayload() {
	if t.copy == nil && t.unsent > 0 {
		t.copy = bufpool.Get(t.unsent)
		t.from.drain(t.copy.Bytes)
		t.from = cursor{piece: t.copy.Bytes}
	}
}

// responds reports whether t ends with a Response rather than an acknowledgement.
func (t *transmit) responds() bool { return t.kind == driver.OpRead || t.kind >= driver.OpFetchAtomic }

// finish ends t's stages, after the caller has taken it out of its list.
func (t *transmit) finish(err error) {
	t.stage = left
	t.release(err)
}

func (t *transmit) release(err error) {
	if t.err == nil {
		t.err = err
	}
	if t.holds--; t.holds > 0 {
		return
	}
	d := t.peer.ep.domain
	if t.kind != 0 {
		t.complete()
	} else if t.err == nil {
		t.source.count(driver.RemoteRead) // only now may its owner change the memory
	}
	t.copy.Release()
	t.source.giveBack()
	clear(t.vec)
	*t = transmit{vec: t.vec[:0], pieces: t.pieces[:0]}
	d.transmits.put(t)
}

func (t *transmit) complete() {
	p := t.peer
	e := p.ep
	e.stats.TxPending--
	p.pendingBytes -= t.size
	if p.pending--; p.pending == e.TxDepth-1 || e.closing {
		e.Changed.Notify()
	}
	err := t.err
	if err != nil {
		err = e.wrap(t.kind.String(), p, err)
		if t.countLoss(err) {
			return
		}
	}
	if entry := e.Tx.Complete(t.call, t.flags, err); entry != nil {
		entry.Token, entry.Flags, entry.Len, entry.Source = t.token, t.kind.EntryFlags(), t.size, p.addressed(t.record)
		if t.kind == driver.OpSendTagged {
			entry.Tag = t.tag
		}
	}
}

// countLoss notes a failure that Close must report. It returns true for an inject, whose entry is shared
// with the others that fail with it.
func (t *transmit) countLoss(err error) (shared bool) {
	p, e := t.peer, t.peer.ep
	if !p.failing && !errors.Is(err, fault.ErrUnsupported) {
		return false // it was denied or canceled, which is no loss
	}
	inject := t.flags&injected == injected && t.call == nil
	if inject || e.closing {
		e.undelivered.add(1, err)
	}
	if !inject || t.token != nil || !p.failing {
		return false
	}
	p.lostInjects.add(1, t.err)
	if e.Tx.Counter != nil {
		e.Tx.Counter.Count(err)
	}
	return true
}

// tally counts failures, and keeps the first cause.
type tally struct {
	count int
	cause error
}

func (t *tally) add(n int, cause error) {
	if t.count += n; t.cause == nil && n > 0 {
		t.cause = cause
	}
}

// reportLostInjects ends a round of failures with one entry for all its injects.
func (p *peer) reportLostInjects() {
	lost := p.lostInjects
	p.lostInjects, p.failing = tally{}, false
	if lost.count > 0 {
		err := p.ep.wrap("inject", p, fault.New(lost.cause, "%d %w", lost.count, errMayBeLost))
		entry := p.ep.Tx.Report(nil, 0, err)
		entry.Flags, entry.Source = cq.Send, p.source()
	}
}

var errMayBeLost = errors.New("transmit(s) may not have arrived")

// Withdraw implements driver.Handle.
func (t *transmit) Withdraw(cause error) {
	if t.stage == offered && !t.conn.foreign && t.revoked == nil {
		t.revoked = cause
		t.conn.control(control{kind: link.Revoke, id: t.id})
		return
	}
	t.cancel(cause)
}

// cancel completes t if none of it has left.
func (t *transmit) cancel(cause error) bool {
	p := t.peer
	switch {
	case t.stage == queued:
		p.queue.Remove(&t.node)
	case t.stage == waiting:
		p.waiting.Remove(&t.node)
	case t.stage == current && !t.started && !t.applied && t.frame != link.Payload:
		t.conn.out.current = nil
	default:
		return false
	}
	t.finish(cause)
	if p.conn != nil {
		p.conn.markDirty() // it may have been holding up others
	}
	return true
}

// Abort implements driver.Handle.
func (t *transmit) Abort(cause error) {
	if !t.cancel(cause) {
		t.err = cause
		t.conn.end(errReset)
	}
}

var errReset = errors.New("this end reset the connection, to abort an operation whose context had ended")
