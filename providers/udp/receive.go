package udp

import (
	"bytes"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

// receivesPerPoll keeps a flood on one socket from holding the domain's lock.
const receivesPerPoll = 64

// postReceive is all that makes the socket be read. Until then datagrams wait in the system's buffer.
func (e *endpoint) postReceive(op *driver.Op) error {
	if e.receives.Len() >= e.attr.RxDepth {
		return fault.ErrAgain
	}
	o := e.newOperation(op)
	o.buf, o.vec, o.maxAlloc = op.Buf, append(o.vec, op.Vec...), op.MaxAlloc
	if e.shutDown {
		if !e.fill(o) {
			e.fail(o, fault.Closed("endpoint"))
		}
		return nil
	}
	e.receives.Push(o)
	if e.socket.holdsDatagram() {
		e.fillReceives()
	}
	e.expect()
	return nil
}

func (e *endpoint) fillReceives() (worked bool) {
	for range min(e.receives.Len(), receivesPerPoll) {
		if !e.fill(*e.receives.At(0)) {
			break
		}
		e.receives.Pop()
		worked = true
	}
	return worked
}

// fill completes o with the next datagram, if there is one.
func (e *endpoint) fill(o *operation) bool {
	into := o.buf
	if len(o.vec) > 0 || o.maxAlloc > 0 {
		into = e.domain.room()
	}
	size, from, err := e.socket.receive(into)
	if wouldBlock(err) {
		return false
	}
	if err != nil {
		e.fail(o, err)
		return true
	}
	e.stats.MessagesReceived++
	e.stats.BytesReceived += uint64(size)
	source := e.peers.sender(from)
	buf, stored := o.store(into[:min(size, len(into))])
	if stored < size {
		err = fault.Wrap(scheme, o.kind.String(), source.Name(),
			fault.New(fault.ErrTruncated, "it has %d bytes, and the receive has room for %d", size, stored))
	}
	if entry := e.attr.Rx.Complete(o.call, o.flags, err); entry != nil {
		entry.Token, entry.Flags, entry.Buf, entry.Len, entry.Source = o.token, cq.Recv, buf, size, av.Addr(source.Handle())
	}
	e.recycle(o)
	e.attr.Changed.Notify()
	return true
}

// store puts a datagram where o wants it, unless it is there already, and returns the entry's Buf.
func (o *operation) store(datagram []byte) (buf []byte, stored int) {
	switch {
	case o.maxAlloc > 0:
		buf = bytes.Clone(datagram[:min(len(datagram), o.maxAlloc)])
		return buf, len(buf)
	case len(o.vec) > 0:
		for _, piece := range o.vec {
			stored += copy(piece, datagram[stored:])
		}
		return nil, stored
	}
	return datagram, len(datagram)
}
