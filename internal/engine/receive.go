package engine

import (
	"io"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/match"
	"github.com/go-ofi/gofabric/internal/pages"
)

// receive is an incoming operation that the user has posted.
type receive struct {
	place  match.Recv[receive]
	posted bool
	box    *inbox
	from   *peer        // nil accepts any
	record *addr.Record // the name that it was posted for

	kind     driver.OpKind
	flags    driver.Flags
	token    any
	call     *driver.Call
	buf      []byte
	vec      [][]byte
	room     int
	maxAlloc int

	got     envelope // once it has matched
	conn    *conn    // that its payload comes by
	aborted error

	multi *multi // for a multi-receive buffer, and for its parts
}

func (e *endpoint) postReceive(op *driver.Op) (err error) {
	var from *peer
	if op.Peer != nil {
		if from, err = e.peerFor(op.Peer); err != nil {
			return err
		}
	}
	box := e.inbox
	if op.Flags&(driver.Peek|driver.Claim) != 0 {
		return e.peekOrClaim(op, from)
	}
	r := e.newReceive(op, from)
	var m *message
	if box.kept[r.class()].Len() > 0 {
		m = r.findKept()
	}
	switch {
	case m != nil && (r.multi == nil || box.waiting < e.RxDepth):
		r.seek(m)
	case e.closing:
		r.free()
		return fault.Closed("endpoint")
	case box.waiting >= e.RxDepth:
		r.free()
		return fault.ErrAgain
	default:
		r.wait()
	}
	return nil
}

// findKept returns the oldest kept message that r accepts, or nil.
func (r *receive) findKept() *message { return r.box.kept[r.class()].Find(&r.place.Pattern) }

func (e *endpoint) newReceive(op *driver.Op, from *peer) *receive {
	e.inbox.settle()
	r := e.inbox.newReceive(op.Kind, op.Flags, op.Token, op.Call)
	r.from, r.record, r.buf, r.room, r.maxAlloc = from, op.Peer, op.Buf, op.Len, op.MaxAlloc
	if op.Kind == driver.OpRecvTagged {
		r.place.Tag, r.place.Ignore = op.Tag, op.Ignore
	}
	if from != nil {
		r.place.Source = from.key
	}
	if op.Vec != nil {
		r.vec = append(r.vec, op.Vec...)
	}
	if op.Flags&driver.MultiRecv != 0 {
		r.multi = &multi{buffer: r, minFree: max(1, op.MinFree)}
	}
	return r
}

func (b *inbox) newReceive(kind driver.OpKind, flags driver.Flags, token any, call *driver.Call) *receive {
	r := b.owner.domain.receives.get()
	b.ages++
	r.place.Age, r.place.Item, r.box = b.ages, r, b
	r.kind, r.flags, r.token, r.call = kind, flags, token, call
	if call != nil {
		call.Handle = r
	}
	return r
}

func (r *receive) class() int { return class(r.kind == driver.OpRecvTagged) }

// seek gives r the kept message m, or if that is nil, posts it or fails it.
func (r *receive) seek(m *message) {
	switch {
	case m == nil:
		r.wait()
	case r.multi != nil:
		r.multi.seek(m)
	default:
		r.fit(&m.envelope)
		m.giveTo(r)
	}
}

// wait posts r, unless its message is known never to come.
func (r *receive) wait() {
	box, p := r.box, r.from
	e := box.owner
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
	r.posted = true
	box.waiting++
	box.posted[r.class()].Add(&r.place)
	if p != nil {
		p.directed++
	} else {
		p = e.only
	}
	if p != nil && p.conn != nil {
		p.conn.watch()
	}
	if len(box.starved) > 0 {
		box.ease(false)
	}
}

func (r *receive) unpost() {
	r.posted = false
	r.box.posted[r.class()].Remove(&r.place)
	r.box.leave(r.from)
}

// leave counts a receive that waits no more.
func (b *inbox) leave(from *peer) {
	if from != nil {
		from.directed--
	}
	if b.waiting == b.owner.RxDepth {
		b.owner.Changed.Notify()
	}
	b.waiting--
}

// matchPosted takes the receive for an arriving message, if there is one.
func (b *inbox) matchPosted(env *envelope) *receive {
	b.settle()
	for {
		r := b.posted[class(env.flags&link.Tagged != 0)].Find(env.tag, env.peer.key)
		if r == nil {
			return nil
		}
		if r.multi == nil {
			r.unpost()
			r.fit(env)
			return r
		}
		if part := r.multi.cut(env); part != nil {
			return part
		}
	}
}

// fit readies r for a message.
func (r *receive) fit(env *envelope) {
	r.got = *env
	if r.maxAlloc > 0 {
		if r.room = min(env.size, r.maxAlloc); pages.Most(r.room) < r.room {
			r.room = 0 // the length is only the peer's word, and make would crash
		}
		r.buf = make([]byte, r.room)
	}
}

func (r *receive) memory() cursor { return cursor{r.buf, r.vec} }

// redirect moves a posted receive to another peer, which may have messages for it.
func (r *receive) redirect(to *peer) {
	r.unpost()
	r.from, r.place.Source = to, to.key
	r.seekAgain()
}

func (r *receive) seekAgain() { r.seek(r.findKept()) }

// interrupt handles a receive whose message was cut off. One from any sender is not that sender's to fail,
// so it goes back to its place.
func (r *receive) interrupt(err error) {
	switch {
	case r.aborted != nil:
		r.finish(r.aborted)
	case r.from != nil || r.multi != nil || r.flags&(driver.Peek|driver.Claim) != 0 || r.box.owner.only != nil:
		r.finish(err)
	default:
		if r.maxAlloc > 0 {
			r.buf, r.room = nil, 0
		}
		r.got, r.conn = envelope{}, nil
		r.seekAgain()
	}
}

// Withdraw implements driver.Handle.
func (r *receive) Withdraw(cause error) {
	if r.posted {
		r.unpost()
		r.finish(cause)
	}
}

// Abort implements driver.Handle.
func (r *receive) Abort(cause error) {
	if r.posted {
		r.Withdraw(cause)
		return
	}
	r.aborted = cause
	r.conn.end(errReset)
}

// finish completes r, which is not posted.
func (r *receive) finish(err error) {
	if r.multi != nil {
		r.multi.finish(r, err)
		return
	}
	r.report(0, err)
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
	if whole && got.size > r.room && r.flags&(driver.Peek|driver.Discard) == 0 {
		err = fault.New(fault.ErrTruncated, "the message has %d bytes, and the receive had room for %d", got.size, r.room)
	}
	if err != nil {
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
	entry.Token, entry.Flags = r.token, r.kind.EntryFlags()|extra
	if sender != nil {
		entry.Source = sender.source()
	}
	if !whole {
		return
	}
	entry.Len, entry.Tag, entry.Data = got.size, got.tag, got.data
	if len(r.vec) == 0 {
		entry.Buf = r.buf[:min(got.size, r.room)]
	}
	if got.flags&link.HasData != 0 {
		entry.Flags |= cq.RemoteData
	}
}

func (e *endpoint) receiveError(r *receive, sender *peer, err error) error {
	if err == io.EOF { //nolint:errorlint // callers compare a clean end with ==
		return err
	}
	return e.wrap(r.kind.String(), sender, err)
}

func (r *receive) free() {
	d := r.box.owner.domain
	clear(r.vec)
	*r = receive{vec: r.vec[:0]}
	d.receives.put(r)
}
