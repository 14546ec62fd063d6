package memlink

import (
	"bytes"
	"time"

	"github.com/go-ofi/gofabric/internal/link"
)

func (e *end) Send(h *link.Header, payload []byte, more bool) link.Result {
	defer e.lock()()
	if h.Len != len(payload) || h.Len > e.Limits().MaxPayload {
		panic("memlink: the engine sent a frame of the wrong length")
	}
	if e.full() {
		return link.Full
	}
	p := &packet{header: encode(h), payload: payload, size: h.EncodedLen() + len(payload)}
	if p.lent = len(payload) > link.SmallPayload && e.lends(); !p.lent {
		p.payload = bytes.Clone(payload)
	}
	return e.take(p, more)
}

func encode(h *link.Header) []byte {
	b := make([]byte, h.EncodedLen())
	h.Encode(b)
	return b
}

func (e *end) lends() bool { return e.host.network.faults.Lend && !e.dice.oneIn(4) }

func (e *end) beyondCapacity(n int) bool {
	capacity := e.host.network.faults.Capacity
	return capacity > 0 && n >= capacity
}

// full is also the limit of gathering.
func (e *end) full() bool {
	if !e.beyondCapacity(e.outBytes) {
		return false
	}
	e.flush()
	e.blocked = e.blocked || len(e.out) > 0
	return len(e.out) > 0
}

func (e *end) take(p *packet, more bool) link.Result {
	e.out = append(e.out, p)
	e.outBytes += p.size
	e.gathered++
	result := link.Done
	if p.lent {
		p.at, result = time.Now().Add(e.dice.delay()), link.Pending
	}
	if !more {
		e.flush()
	}
	return result
}

func (e *end) Flush() (gone bool) {
	defer e.lock()()
	e.flush()
	e.blocked = e.blocked || len(e.out) > 0
	return len(e.out) == 0
}

func (e *end) flush() {
	e.gathered = 0
	e.depart()
	e.transport.schedule()
}

// next returns the packet that leaves when its time has come, or nil.
func (e *end) next() *packet {
	if len(e.out) == e.gathered || e.severed || e.peer.closed || e.beyondCapacity(e.peer.inBytes) {
		return nil
	}
	return e.out[0]
}

// depart moves packets to the other end.
func (e *end) depart() (moved bool) {
	for p := e.next(); p != nil && !p.at.After(time.Now()); p = e.next() {
		e.out, e.outBytes, moved = e.out[1:], e.outBytes-p.size, true
		if p.lent {
			p.payload = bytes.Clone(p.payload)
			e.sent++
		}
		if p.access != nil {
			p.access()
		} else {
			e.carry(p)
		}
	}
	return moved
}

func (e *end) carry(p *packet) {
	p.at = time.Now().Add(e.dice.delay())
	e.peer.in = append(e.peer.in, p)
	e.peer.inBytes += p.size
	e.peer.transport.schedule()
}

func (e *end) outputDue() (time.Time, bool) {
	if e.sent > 0 || e.blocked && len(e.out) == e.gathered {
		return time.Time{}, !e.stopped
	}
	if p := e.next(); p != nil {
		return p.at, !e.stopped
	}
	return time.Time{}, false
}

func (e *end) pollOutput() (worked bool) {
	if e.stopped {
		return false
	}
	for worked = e.depart(); e.sent > 0; e.sent-- {
		worked = true
		e.sink.Sent()
	}
	if e.blocked && len(e.out) == e.gathered {
		e.blocked, worked = false, true
		e.sink.Writable()
	}
	return worked
}
