package udp

import (
	"net/netip"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

const injectFlags = driver.Inject | driver.NoCompletion

func (o *operation) injected() bool { return o.flags&injectFlags == injectFlags }

// Room has one limit for all peers, since they share the socket and none can hold it up.
func (e *endpoint) Room(*addr.Record) error {
	if e.sends.Len() >= e.attr.TxDepth {
		return fault.ErrAgain
	}
	return nil
}

func (e *endpoint) postSend(op *driver.Op) error {
	if op.Flags&driver.Delivery != 0 {
		return fault.New(fault.ErrUnsupported, "datagrams are not acknowledged, so the flag Delivery needs an RDM or MSG endpoint")
	}
	to, err := e.destination(op.Peer)
	if err == nil {
		err = e.Room(op.Peer)
	}
	if err != nil {
		return err
	}
	payload := op.Buf
	if op.Vec != nil {
		payload = e.domain.room()[:0]
		for _, piece := range op.Vec {
			payload = append(payload, piece...)
		}
	}
	if e.sends.Len() == 0 {
		if err := e.socket.send(payload, to); !wouldBlock(err) {
			e.completeSend(op.Call, op.Flags, op.Token, op.Peer, op.Len, explainSend(err))
			return nil
		}
	}
	o := e.newOperation(op)
	o.peer, o.to, o.payload = op.Peer, to, append(o.payload, payload...)
	e.sends.Push(o)
	e.expect()
	return nil
}

func (e *endpoint) destination(r *addr.Record) (netip.AddrPort, error) {
	to, err := e.peers.address(r)
	local := e.socket.local().Addr()
	if err == nil && to.Addr().Is4() != local.Is4() && local != netip.IPv6Unspecified() {
		err = fault.Invalid("this endpoint is bound to %v, in the other IP version; give the peer as Hints.Dest, or bind to [::]", local)
	}
	return to, err
}

func (e *endpoint) sendQueued() (worked bool) {
	for e.sends.Len() > 0 {
		o := *e.sends.At(0)
		err := e.socket.send(o.payload, o.to)
		if wouldBlock(err) {
			break
		}
		e.completeQueued(e.sends.Pop(), explainSend(err))
		worked = true
	}
	return worked
}

func (e *endpoint) completeQueued(o *operation, err error) {
	if o.peer != nil { // or else Abort has completed it
		e.completeSend(o.call, o.flags, o.token, o.peer, len(o.payload), err)
	}
	e.recycle(o)
	e.attr.Changed.Notify()
}

func (e *endpoint) completeSend(call *driver.Call, flags driver.Flags, token any, to *addr.Record, size int, err error) {
	if err == nil {
		e.stats.MessagesSent++
		e.stats.BytesSent += uint64(size)
	} else {
		err = fault.Wrap(scheme, driver.OpSend.String(), to.Name(), err)
		if flags&injectFlags == injectFlags {
			e.unsent++
		}
	}
	if entry := e.attr.Tx.Complete(call, flags, err); entry != nil {
		entry.Token, entry.Flags, entry.Len, entry.Source = token, cq.Send, size, av.Addr(to.Handle())
	}
}

func explainSend(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.ErrUnreachable, "this host would not send the datagram: %w; check the route from the endpoint's address", err)
}

func wouldBlock(err error) bool { return err == errWouldBlock } //nolint:errorlint // it is never wrapped
