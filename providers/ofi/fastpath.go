//go:build ofi && linux && cgo

package ofi

import (
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// The fast path is for a message that has nothing to wait for. If C does not take it, Post offers it again, and
// queues it or says what is wrong.

// TrySend implements driver.FastPath. It keeps the accounts once the message has left.
func (e *endpoint) TrySend(to *addr.Record, buf []byte, tag uint64, kind driver.OpKind, flags driver.Flags, call *driver.Call, token any) bool {
	if to == nil && e.connection == nil || len(buf) == 0 || len(buf) > cheapCopy || !e.bounces.plentiful() {
		return false
	}
	p, err := e.roomFor(to)
	if err != nil || !p.reached || p.queue.Len()+len(p.writes) > 0 {
		return false
	}
	o := e.newOperation()
	o.describe(kind, len(buf), tag)
	if o.takeBounce(len(buf)) != nil {
		e.recycle(o)
		return false
	}
	copy(o.request.Memory, buf)
	if o.exposed, o.staged = true, true; !e.tryPost(o, p, flags, call, token) {
		return false
	}
	e.stats.TxPending++
	e.transmitsInC++
	p.inC++
	return true
}

// TryRecv implements driver.FastPath.
func (e *endpoint) TryRecv(from *addr.Record, buf []byte, tag, ignore uint64, kind driver.OpKind, flags driver.Flags, call *driver.Call, token any) bool {
	p, err := e.peerOf(from)
	if err != nil || e.c == nil || e.receiveErr != nil || e.shutDown || e.backlog.Len() > 0 || e.stats.RxPosted >= e.attr.RxDepth {
		return false
	}
	o := e.newOperation()
	o.describe(kind, len(buf), 0)
	o.match(tag, ignore)
	if o.buf, o.staged = buf, false; o.expose() != nil {
		e.recycle(o)
		return false
	}
	if !e.tryPost(o, p, flags, call, token) {
		return false
	}
	e.stats.RxPosted++
	e.recvsInC++
	return true
}

// TryAccess implements driver.FastPath. Accesses have their order and their Remote to be checked.
func (*endpoint) TryAccess(*addr.Record, []byte, *driver.Piece, driver.OpKind, driver.Flags, *driver.Call, any) bool {
	return false
}

// tryPost hands o to C, or recycles it.
func (e *endpoint) tryPost(o *operation, p *peer, flags driver.Flags, call *driver.Call, token any) bool {
	if o.request.Peer = libfabric.NoAddr; p != nil {
		o.request.Peer = p.addr
	}
	if o.request.Tag&e.domain.attrs.UnusedTagBits != 0 || e.c.Post(&o.request) != 0 {
		e.recycle(o)
		return false
	}
	o.enrol(p, flags, call, token)
	o.state = inC
	e.domain.rearm()
	return true
}
