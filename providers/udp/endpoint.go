package udp

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

// maxSpare bounds the operations that an endpoint keeps for reuse.
const maxSpare = 1024

type endpoint struct {
	domain *domain
	attr   driver.EndpointAttr
	name   string
	socket socket
	peers  peers

	sends, receives fifo.Queue[*operation]
	spare           []*operation

	shutDown bool
	unsent   int // injects that failed, and sends that Abandon ended
	stats    driver.Stats
}

// operation is a posted receive, or a send that the socket had no room for.
type operation struct {
	ep    *endpoint
	kind  driver.OpKind
	flags driver.Flags
	token any
	call  *driver.Call

	peer    *addr.Record
	to      netip.AddrPort
	payload []byte // a copy

	buf      []byte
	vec      [][]byte
	maxAlloc int
}

func (d *domain) OpenEndpoint(a driver.EndpointAttr) (driver.Endpoint, error) {
	local, advertised, err := netaddr.Bind(context.Background(), d.info, a.Source)
	if err == nil {
		local, err = numericZone(local)
	}
	if err != nil {
		return nil, err
	}
	d.loop.Lock()
	defer d.loop.Unlock()
	if d.loop.Closed() {
		return nil, fault.Closed("domain")
	}
	e := &endpoint{domain: d, attr: a, peers: newPeers(a.AV, a.MaxPeers)}
	if e.socket, err = d.transport.open(local, e.serve); err != nil {
		return nil, fmt.Errorf("cannot use %v: %w", local, fault.Remedy(err))
	}
	e.name = netaddr.Format(scheme, netip.AddrPortFrom(advertised, e.socket.local().Port()))
	a.AV.Join(&e.peers)
	return e, nil
}

func (e *endpoint) Name() string     { return e.name }
func (*endpoint) Peer() *addr.Record { return nil }

func (e *endpoint) Post(op *driver.Op) error {
	if op.Kind.Receives() {
		return e.postReceive(op)
	}
	return e.postSend(op)
}

func (e *endpoint) serve() (worked bool) {
	worked = e.sends.Len() > 0 && e.sendQueued()
	worked = e.receives.Len() > 0 && e.fillReceives() || worked
	e.expect()
	return worked
}

func (e *endpoint) expect() { e.socket.expect(e.receives.Len() > 0, e.sends.Len() > 0) }

func (e *endpoint) newOperation(op *driver.Op) *operation {
	var o *operation
	if n := len(e.spare); n > 0 {
		o, e.spare = e.spare[n-1], e.spare[:n-1]
	} else {
		o = &operation{ep: e}
	}
	o.kind, o.flags, o.token, o.call = op.Kind, op.Flags, op.Token, op.Call
	if op.Call != nil {
		op.Call.Handle = o
	}
	return o
}

func (e *endpoint) recycle(o *operation) {
	if len(e.spare) < maxSpare {
		clear(o.vec)
		*o = operation{ep: e, payload: o.payload[:0], vec: o.vec[:0]}
		e.spare = append(e.spare, o)
	}
}

// fail completes an operation that has left its queue.
func (e *endpoint) fail(o *operation, cause error) {
	if o.kind.Sends() {
		e.completeQueued(o, cause)
		return
	}
	entry := e.attr.Rx.Complete(o.call, o.flags, fault.Wrap(scheme, o.kind.String(), "", cause))
	entry.Token, entry.Flags = o.token, cq.Recv
	e.recycle(o)
	e.attr.Changed.Notify()
}

// withdraw fails the oldest operation that is wanted and has not started.
func (e *endpoint) withdraw(wanted func(*operation) bool, cause error) bool {
	for _, q := range []*fifo.Queue[*operation]{&e.receives, &e.sends} {
		first := 0
		if q == &e.sends && e.socket.committed() {
			first = 1
		}
		for i := first; i < q.Len(); i++ {
			if wanted(*q.At(i)) {
				e.fail(q.Remove(i), cause)
				return true
			}
		}
	}
	return false
}

func (e *endpoint) Cancel(token any) bool {
	return e.withdraw(func(o *operation) bool { return o.call == nil && !o.injected() && o.token == token }, fault.ErrCanceled)
}

func (o *operation) Withdraw(cause error) {
	o.ep.withdraw(func(other *operation) bool { return other == o }, cause)
}

// Abort is for the send that the socket is committed to. It stays in the queue, to end unheard.
func (o *operation) Abort(cause error) {
	o.ep.completeSend(o.call, o.flags, o.token, o.peer, len(o.payload), cause)
	o.call, o.peer = nil, nil
}

func (e *endpoint) Stats() driver.Stats {
	s := e.stats
	s.TxPending, s.RxPosted, s.Peers = e.sends.Len(), e.receives.Len(), len(e.peers.byAddress)
	return s
}

func (e *endpoint) Shutdown() {
	e.shutDown = true
	for e.receives.Len() > 0 {
		e.fail(e.receives.Pop(), fault.Closed("endpoint"))
	}
}

func (e *endpoint) Drained() bool { return e.sends.Len() == 0 }

func (e *endpoint) Abandon() error {
	for e.sends.Len() > 0 {
		o := e.sends.Pop()
		if !o.injected() { // completeSend counts those
			e.unsent++
		}
		e.fail(o, fault.Closed("endpoint"))
	}
	e.expect()
	if e.unsent > 0 {
		return fault.New(fault.ErrUnreachable, "%d of the messages that were accepted never left this host", e.unsent)
	}
	return nil
}

func (e *endpoint) Close() error {
	e.domain.loop.Lock()
	e.attr.AV.Leave(&e.peers)
	e.peers.forgetAll()
	e.domain.loop.Unlock()
	return e.socket.close()
}
