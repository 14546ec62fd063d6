package engine

import (
	"errors"
	"io"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/match"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/pages"
	"github.com/go-ofi/gofabric/internal/wire"
)

// receive is an incoming operation that the user has posted.
type receive struct {
	buf     []byte
	call    *driver.Call
	box     *inbox
	from    *peer // nil accepts any
	flags   driver.Flags
	kind    driver.OpKind
	state   receiveState
	unusual bool // its message cannot simply be copied to buf
	match.Entry[receive]

	// The rest is zero in a receive that only the fast path has seen, but for a directed one's first two.
	record   *addr.Record       // the name that it was posted for
	node     list.Node[receive] // among its peer's directed receives, or tombstones
	vec      [][]byte
	vecLen   int
	maxAlloc int
	device   *deviceReceive // in place of buf and vec, with a length of vecLen
	got      messageInfo    // once it has matched
	message  *message       // while that is not whole
	canceled error          // it ends with this as soon as it has its memory back
	silent   bool           // its caller has been answered, and it only swallows a message
	multi    *multi         // for a multi-receive buffer, and for its parts
}

type receiveState uint8

const (
	unposted receiveState = iota
	posted
	buried // posted as a tombstone
)

// TryRecv implements driver.FastPath, for a receive that will have to wait.
func (e *endpoint) TryRecv(from *addr.Record, buf []byte, tag, ignore uint64, kind driver.OpKind, flags driver.Flags, call *driver.Call, token any) bool {
	box := e.inbox
	side := &box.sides[wire.Tagged]
	if kind != driver.OpRecvTagged {
		side, tag, ignore = &box.sides[0], 0, 0
	}
	if side.unexpected.Len() != 0 || box.posted >= box.depth || e.closing || e.ended != nil {
		return false
	}
	awaited := e.only
	if from != nil {
		if awaited = userOf(e.peers.Find(from)); awaited == nil || awaited.lost != nil {
			return false
		}
	}
	r := side.receives.Reuse()
	if r == nil {
		r = box.makeReceive(kind)
	}
	r.begin(buf, flags, call, token)
	r.Pattern, r.state = match.Pattern{Tag: tag, Ignore: ignore}, posted
	if from != nil {
		r.from, r.record, r.Source = awaited, from, awaited.key
		awaited.directed.Push(&r.node, r)
	}
	if box.posted++; side.receives.Append(&r.Entry) {
		side.receives.Grown()
	}
	if awaited != nil && awaited.conn != nil {
		awaited.conn.Watch()
	}
	return true
}

func (b *inbox) newReceive(buf []byte, kind driver.OpKind, flags driver.Flags, call *driver.Call, token any) *receive {
	r := b.side(kind).receives.Reuse()
	if r == nil {
		r = b.makeReceive(kind)
	}
	r.begin(buf, flags, call, token)
	return r
}

func (b *inbox) makeReceive(kind driver.OpKind) *receive {
	r := &receive{box: b, kind: kind}
	r.Item = r
	return r
}

func (r *receive) begin(buf []byte, flags driver.Flags, call *driver.Call, token any) {
	r.box.ages++
	r.buf, r.call, r.Token, r.flags, r.Age, r.Private = buf, call, token, flags, r.box.ages, call != nil
	if call != nil {
		call.Handle = r
	}
}

// reset is all that a receive needs before reuse, if only the fast path has seen it.
func (r *receive) reset() { r.buf, r.call, r.Token, r.state = nil, nil, nil, unposted }

func (r *receive) free() {
	clear(r.vec)
	r.from, r.record, r.unusual, r.silent, r.canceled, r.multi = nil, nil, false, false, nil, nil
	r.vec, r.vecLen, r.maxAlloc, r.got, r.message, r.device = r.vec[:0], 0, 0, messageInfo{}, nil, nil
	r.reset()
	r.side().receives.Retire(&r.Entry)
}

func (e *endpoint) postReceive(op *driver.Op) (err error) {
	var from *peer
	if op.Peer != nil {
		if from, err = e.peerFor(op.Peer); err != nil {
			return err
		}
	}
	if op.Flags&(driver.Peek|driver.Claim) != 0 {
		return e.peekOrClaim(op, from)
	}
	r := e.receiveOf(op, from)
	switch m, full := r.findUnexpected(), e.inbox.posted >= e.inbox.depth; {
	case m != nil && (r.multi == nil || !full):
		r.seek(m)
	case e.closing:
		r.free()
		return fault.Closed("endpoint")
	case full:
		r.free()
		return fault.ErrAgain
	default:
		r.wait()
	}
	return nil
}

func (e *endpoint) receiveOf(op *driver.Op, from *peer) *receive {
	r := e.inbox.newReceive(op.Buf, op.Kind, op.Flags, op.Call, op.Token)
	if r.Pattern = (match.Pattern{}); op.Kind == driver.OpRecvTagged {
		r.Tag, r.Ignore = op.Tag, op.Ignore
	}
	if from != nil {
		r.from, r.record, r.Source = from, op.Peer, from.key
	}
	if op.Vec != nil {
		r.vec, r.vecLen = append(r.vec, op.Vec...), op.Len
	}
	if op.Spans != nil {
		r.device, r.vecLen = &deviceReceive{extents: extentsOf(op)}, op.Len
	}
	if op.Flags&driver.MultiRecv != 0 {
		r.multi = &multi{buffer: r, minFree: max(1, op.MinFree)}
	}
	r.maxAlloc, r.unusual = op.MaxAlloc, op.Vec != nil || op.Spans != nil || op.MaxAlloc > 0 || r.multi != nil
	return r
}

func (r *receive) side() *side { return r.box.side(r.kind) }

// findUnexpected returns the oldest unexpected message that r accepts, or nil.
func (r *receive) findUnexpected() *message { return r.side().unexpected.Find(&r.Pattern) }

// seek gives r the unexpected message m, or if that is nil, posts it or fails it.
func (r *receive) seek(m *message) {
	switch {
	case m == nil:
		r.wait()
	case r.multi != nil:
		r.multi.seek(m)
	default:
		r.fit(&m.messageInfo)
		m.giveTo(r)
	}
}

// wait posts r, unless its message is known never to come.
func (r *receive) wait() {
	e, p := r.box.owner, r.from
	switch {
	case e.closing:
		r.finish(fault.Closed("endpoint"))
		return
	case e.ended != nil:
		r.finish(e.ended)
		return
	case p != nil && p.lost != nil:
		p.tellOfLoss(r)
		return
	}
	r.state = posted
	r.box.posted++
	if r.side().receives.Add(&r.Entry); p != nil {
		p.directed.Push(&r.node, r)
	} else {
		p = e.only
	}
	if p != nil && p.conn != nil {
		p.conn.Watch()
	}
}

func (r *receive) unpost() {
	r.side().receives.Remove(&r.Entry)
	if r.state == posted {
		r.box.leave(1)
	}
	if r.from != nil {
		r.peersList().Remove(&r.node)
	}
	r.state = unposted
}

// peersList returns the one that a directed receive is in while it is posted.
func (r *receive) peersList() *list.List[receive] {
	if r.state == buried {
		return &r.from.tombstones
	}
	return &r.from.directed
}

// undirect is the fast path's part of unpost and free, for a directed receive.
func (r *receive) undirect() {
	r.from.directed.Remove(&r.node)
	r.from, r.record = nil, nil
}

// fail ends a posted receive.
func (r *receive) fail(err error) {
	r.unpost()
	r.finish(err)
}

// redirect moves a posted receive to another peer, which may have messages for it.
func (r *receive) redirect(to *peer) {
	r.peersList().Remove(&r.node)
	r.side().receives.Change(&r.Entry, func() { r.from, r.Source = to, to.key })
	r.peersList().Push(&r.node, r)
	if m := r.findUnexpected(); m != nil || to.lost != nil {
		r.unpost()
		r.seek(m)
	}
}

// fit readies r for a message.
func (r *receive) fit(info *messageInfo) {
	r.got = *info
	if r.maxAlloc > 0 {
		room := min(info.size, r.maxAlloc)
		if pages.Most(room) < room {
			room = 0 // the length is only the peer's word, and make would crash
		}
		r.buf = make([]byte, room)
	}
}

func (r *receive) room() int      { return len(r.buf) + r.vecLen }
func (r *receive) memory() cursor { return cursor{piece: r.buf, rest: r.vec} }

func (r *receive) dropMemory() {
	clear(r.vec)
	r.buf, r.vec, r.vecLen, r.maxAlloc, r.device = nil, r.vec[:0], 0, 0, nil
}

// take completes r with the whole of its message.
func (r *receive) take(payload []byte) {
	into := r.memory()
	into.fill(payload)
	r.finish(nil)
}

// finish completes r, which is not posted.
func (r *receive) finish(err error) {
	if r.multi != nil {
		r.multi.finish(r, err)
		return
	}
	if r.device != nil && r.stillCopies(err) {
		return
	}
	if !r.silent {
		r.report(0, err)
	}
	r.free()
}

func (r *receive) report(extra cq.Flags, err error) {
	e, got := r.box.owner, &r.got
	sender := r.from
	if got.peer != nil {
		e, sender = got.peer.ep, got.peer
	} else if sender == nil {
		sender = e.only
	}
	whole := err == nil
	if whole && got.size > r.room() && !r.onlyLooks() {
		err = fault.New(fault.ErrTruncated, "the message has %d bytes, and the receive had room for %d", got.size, r.room())
	}
	if err != nil {
		if r.call != nil && r.from != nil && errors.Is(r.from.unreported.err, err) {
			r.from.unreported = gap{} // this call tells the program of that loss
		}
		err = e.receiveError(r, sender, err)
	}
	var entry *cq.Entry
	if r.flags&driver.Peek != 0 {
		entry = e.Rx.Report(r.call, r.flags, err) // a look is not a receive, so it is not counted
	} else if entry = e.Rx.Complete(r.call, r.flags, err); entry == nil && extra != 0 {
		entry = e.Rx.Report(nil, 0, nil)
	}
	if entry == nil {
		return
	}
	entry.Token, entry.Flags = r.Token, r.kind.EntryFlags()|extra
	if sender != nil {
		entry.Source = sender.Source()
	}
	if !whole {
		return
	}
	entry.Len, entry.Tag, entry.Data = got.size, got.tag, got.data
	if len(r.vec) == 0 {
		entry.Buf = r.buf[:min(got.size, len(r.buf))]
	}
	if got.flags&wire.HasData != 0 {
		entry.Flags |= cq.RemoteData
	}
}

// onlyLooks reports whether r wants none of its message's payload.
func (r *receive) onlyLooks() bool {
	return r.flags&driver.Peek != 0 || r.flags&(driver.Claim|driver.Discard) == driver.Claim|driver.Discard
}

func (e *endpoint) receiveError(r *receive, sender *peer, err error) error {
	if err == io.EOF { //nolint:errorlint // callers compare a clean end with ==
		return err
	}
	return e.wrap(r.kind.String(), sender, err)
}
