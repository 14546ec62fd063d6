package engine

import (
	"errors"

	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/wire"
)

// An operation that is canceled gives its memory back at once, whatever its peer does, and no other notices.

const (
	// maxRemainder is the most that is copied so that a transfer which cannot be aborted need not end its session.
	maxRemainder = 16 << 20
	// maxTombstones is how many late messages from one peer are waited for, to be dropped. The oldest gives way.
	maxTombstones = 1 << 16
)

var (
	errCancelCalled = fault.Canceled(errors.New("Cancel was called"))
	errReset        = errors.New("this end reset the connection, to get back the memory of an operation that was canceled")
	errWithdrawn    = fault.New(fault.ErrAborted, "its sender has canceled the message")
)

func (e *endpoint) Cancel(token any) bool {
	box := e.inbox
	for i := range box.sides {
		if r := box.sides[i].receives.FindToken(token); r != nil && box.owner == e {
			r.Withdraw(errCancelCalled)
			return true
		}
	}
	if t := e.transmits.FindToken(token); t != nil {
		failed := t.err != nil // and waits only for its memory
		t.Withdraw(errCancelCalled)
		return !failed
	}
	for c := range box.holders.All() {
		if e.cancelTaker(&c.matched, token) {
			return true
		}
	}
	return e.cancelTaker(&box.landing, token)
}

func (e *endpoint) cancelTaker(matched *list.List[message], token any) bool {
	for m := range matched.All() {
		if r := m.taker; e.inbox.owner == e && !r.Private && r.canceled == nil && r.multi == nil && r.Token == token && m.undoable() {
			r.Withdraw(errCancelCalled)
			return true
		}
	}
	return false
}

// undoable is false for a C peer's rendezvous that is truncated, and only waits for a device. The rest of it is gone.
func (m *message) undoable() bool { return m.conn != nil || len(m.payload.Bytes) == m.size }

// Withdraw implements driver.Handle.
func (t *transmit) Withdraw(cause error) {
	c, e := t.conn, t.peer.ep
	if t.call != nil {
		cause = fault.Waiting(cause, t.waitsFor())
	}
	if t.cancelable() {
		e.transmits.Change(&t.entry, func() { t.entry.Private = true }) // it may take a moment to complete
	}
	if t.id == 0 && t.put == 0 && t.number == 0 { // none of it has left
		if t.peer.conn != nil {
			t.peer.conn.Wake() // it may have been holding up others
		}
		t.finish(cause)
		return
	}
	t.loans++ // so that it outlives this call
	defer t.Returned(nil)
	err := fault.Aborted(cause)
	switch {
	case t.err != nil:
	case t.over, t.stage == &c.departing: // all of it is in the stream, or with the link
		if t.call != nil && (t.put == 0 && t.kind != driver.OpRead || t.reported && t.loans == 1) {
			err = nil
		}
		t.finish(err)
	case t.stage == &c.awaiting:
		t.answer(err)
	case t.stage == &c.reading:
		t.answer(err) // it stays as a tombstone
		c.cancelResponse(t)
	case t.id == 0: // the link has put or got a part
		t.finish(err)
	case c.sole == t && t.unsent <= maxRemainder && t.stream == nil:
		t.ownPayload()
		t.answer(err)
	default:
		if c.sendAbort(t, wire.Canceled); t.kind.Sends() && (!t.paced || t.unsent > 0) {
			err = cause // its receiver will drop what it has
		}
		t.finish(err)
	}
	c.Recall(func(lender session.Lender) bool { return transmitOf(lender) == t })
	c.Wake()
}

// sendAbort tells the peer that no more of t will come.
func (c *conn) sendAbort(t *transmit, why wire.Reason) {
	c.Append(&wire.Header{Kind: wire.Abort, Flags: wire.WantAck, ID: t.id, Tag: uint64(why)}, nil)
	if t.kind >= driver.OpWrite {
		c.lastAccess = c.LastSent()
		c.canceledAccesses = append(c.stillUnheard(), canceledAccess{t.id, c.LastSent()})
	}
}

// canceledAccess may yet be denied, until the peer has acknowledged its Abort. Nobody is to hear of that.
type canceledAccess struct{ id, abort uint64 }

func (c *conn) stillUnheard() []canceledAccess {
	for len(c.canceledAccesses) > 0 && c.canceledAccesses[0].abort <= c.Acked() {
		c.canceledAccesses = c.canceledAccesses[1:]
	}
	return c.canceledAccesses
}

func (c *conn) wasCanceled(id uint64) bool {
	for _, w := range c.stillUnheard() {
		if w.id == id {
			return true
		}
	}
	return false
}

// cancelResponse spares the link a long response that nobody wants.
func (c *conn) cancelResponse(t *transmit) {
	if t.size > wire.SmallPayload || c.pacesResponse(t) {
		c.sendAbort(t, wire.Canceled)
	}
	if x := c.responseTo(t); x != nil {
		c.recall(x)
	}
}

// Abort implements driver.Handle, for a link that could not give the memory back. A reset would not hurry a device.
func (t *transmit) Abort(error) {
	if t.extents == nil {
		t.conn.End(errReset)
	}
}

// onCanceled takes the peer's Abort of an operation of its own.
func (c *conn) onCanceled(id uint64, why wire.Reason) {
	m, x := c.requests[id], c.findTransfer(id)
	if m == nil && x != nil {
		m = x.message
	}
	switch {
	case m != nil && m.taker != nil:
		r := m.part()
		if m.lose(errWithdrawn); why == wire.DeviceFailed && r.canceled == nil {
			r.finish(why.Denial())
		} else {
			r.putBack(errWithdrawn)
		}
	case m != nil:
		m.lose(errWithdrawn)
	case x != nil && x.read == nil:
		c.endTransfer(x)
	case !c.Limits().Serial:
		c.stopResponse(id)
	}
}

func (c *conn) stopResponse(id uint64) {
	for _, l := range []lane{replies, background, staged} {
		for t := range c.lanes[l].All() {
			if t.frame == wire.Response && t.id == id {
				c.abort(id, wire.Canceled) // which ends its tombstone
				t.finish(errCancelCalled)
				return
			}
		}
	}
}

// Withdraw implements driver.Handle.
func (r *receive) Withdraw(cause error) {
	m := r.message
	if r.call != nil {
		cause = fault.Waiting(cause, r.waitsFor())
	}
	switch r.canceled = cause; {
	case r.device != nil && r.device.finish != nil, m != nil && !m.undoable(): // it is about to complete
	case m != nil && m.transfer != nil:
		m.conn.recall(m.transfer)
	case m != nil:
		m.undoIfAsked()
	case r.discardsLate():
		r.bury()
	default:
		r.fail(cause)
	}
}

// Abort implements driver.Handle, as a transmit does.
func (r *receive) Abort(error) {
	if r.device == nil {
		r.message.conn.End(errReset)
	}
}

// discardsLate reports whether r's message is to be dropped if r is canceled.
func (r *receive) discardsLate() bool { return r.flags&driver.Discard != 0 && !r.onlyLooks() }

// silence answers the caller of a receive that is canceled, and leaves the receive to swallow its message.
func (r *receive) silence() {
	r.report(0, r.canceled)
	r.dropMemory()
	r.call, r.Token, r.canceled, r.Private, r.silent, r.unusual = nil, nil, nil, true, true, true
}

// bury leaves a tombstone in the place of a posted receive.
func (r *receive) bury() {
	r.side().receives.Change(&r.Entry, r.silence)
	if r.box.leave(1); r.from == nil {
		r.from = r.box.owner.only
	} else {
		r.from.directed.Remove(&r.node)
	}
	p := r.from
	r.state = buried
	if p.tombstones.Push(&r.node, r); p.tombstones.Len() > maxTombstones {
		p.tombstones.First().fail(nil)
	}
}

func (p *peer) dropTombstones() {
	for r := range p.tombstones.All() {
		r.fail(nil)
	}
}

// undoIfAsked takes m from a taker that has been canceled, or that others want while its sender is stalled. The
// link has none of that taker's memory.
func (m *message) undoIfAsked() {
	r, c := m.taker, m.conn
	switch {
	case r != nil && r.current() != nil && r.current().Err() != nil:
		m.endCopy(r.current().Err())
		return
	case r == nil || r.canceled == nil && !m.hidden:
		return
	case c == nil: // it only waits for a device
	case r.canceled != nil && r.discardsLate():
		if r.silence(); m.payload == nil && m.transfer != nil {
			m.transfer.into = cursor{}
		}
		return
	case m.request != 0:
		if m.transfer != nil {
			c.endTransfer(m.transfer)
		}
		c.abort(m.request, wire.Unmatched)
	case m.payload == nil: // what has come moves to a buffer of its own
		x, from := m.transfer, r.memory()
		m.payload = bufpool.Get(m.size)
		from.read(m.payload.Bytes[:x.got])
		x.into = cursor{piece: m.payload.Bytes[x.got:]}
	}
	if m.part(); m.request != 0 && c != nil {
		m.payload = nil // which a C peer's has for a device
	}
	switch box := r.box; {
	case m.request != 0 && c != nil && c.ep.closing:
		m.drop()
	case r.flags&driver.Claim != 0 && box.claimed[r.Token] == nil:
		m.setAside(r.Token)
	case !m.hidden:
		m.relist()
	}
	r.putBack(errWithdrawn)
}

// relist offers receives a message that had been matched or hidden.
func (m *message) relist() {
	m.side().unexpected.Reindex()
	m.arrive(m.peer.ep.inbox.match(&m.messageInfo))
}

// putBack handles a receive that has been parted from its message. If only that message would do, it ends with err.
func (r *receive) putBack(err error) {
	switch {
	case r.canceled != nil:
		r.finish(r.canceled)
	case r.multi != nil:
		r.multi.drop(r)
	case r.silent || r.flags&(driver.Peek|driver.Claim) != 0:
		r.finish(err)
	default:
		if r.got = (messageInfo{}); r.maxAlloc > 0 {
			r.buf = nil
		}
		r.seek(r.findUnexpected())
	}
}
