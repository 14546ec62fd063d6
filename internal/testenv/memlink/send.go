package memlink

import (
	"bytes"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/wire"
)

func (e *end) Write(batch, payload []byte) (n int, borrowed bool) {
	defer e.lock()()
	f := e.host.network.faults
	if len(payload) > e.Limits().MaxChunk {
		panic("memlink: the engine wrote a payload of the wrong length")
	}
	if e.full() {
		return 0, false
	}
	if long := len(payload) > wire.SmallPayload; long && f.Breach == Corrupts {
		payload = bytes.Clone(payload)
		payload[len(payload)-1]++
	} else if long && f.Breach == ReadsLate {
		e.add(&packet{bytes: bytes.Clone(batch), size: len(batch)})
		e.add(&packet{bytes: payload, size: len(payload)})
		e.flush()
		return len(batch) + len(payload), false
	}
	if n, borrowed = len(batch)+len(payload), len(payload) > wire.SmallPayload && e.lends(); borrowed {
		e.add(&packet{bytes: bytes.Clone(batch), size: len(batch)})
		e.add(&packet{bytes: payload, size: len(payload), borrowed: true})
	} else {
		if f.Split && f.Capacity > 0 && e.dice.oneIn(4) {
			n, e.blocked = e.dice.IntN(n), true
		}
		e.add(&packet{bytes: slices.Concat(batch, payload)[:n], size: n})
	}
	e.flush()
	return n, borrowed
}

func (e *end) lends() bool {
	f := e.host.network.faults
	return f.Lend && !f.Resume && !e.dice.oneIn(4)
}

func (e *end) beyondCapacity(n int) bool {
	capacity := e.host.network.faults.Capacity
	return capacity > 0 && n >= capacity
}

func (e *end) full() bool {
	if !e.beyondCapacity(e.outBytes) {
		return false
	}
	e.flush()
	e.blocked = e.blocked || len(e.out) > 0
	return len(e.out) > 0
}

func (e *end) add(p *packet) {
	if p.size == 0 {
		return
	}
	e.out = append(e.out, p)
	e.outBytes += p.size
	if e.held++; p.borrowed {
		p.at, e.loans = time.Now().Add(e.dice.delay()), append(e.loans, p)
	}
}

func (e *end) Flush() (gone bool) {
	defer e.lock()()
	e.flush()
	e.blocked = e.blocked || len(e.out) > 0
	return len(e.out) == 0
}

func (e *end) flush() {
	e.held = 0
	e.depart()
	e.transport.schedule()
}

// next returns the packet that leaves when its time has come, or nil.
func (e *end) next() *packet {
	if len(e.out) == e.held || e.severed || e.peer.closed || e.beyondCapacity(e.peer.inBytes) {
		return nil
	}
	return e.out[0]
}

// departure is late for a borrowed chunk whose receiver is silent, since that has to read it.
func (e *end) departure(p *packet) time.Time {
	if p.borrowed && p.access == nil {
		return later(p.at, e.peer.host.silentUntil)
	}
	return p.at
}

// depart moves packets to the other end.
func (e *end) depart() (moved bool) {
	for p := e.next(); p != nil && !e.departure(p).After(time.Now()); p = e.next() {
		e.out, e.outBytes, moved = e.out[1:], e.outBytes-p.size, true
		if p.access != nil {
			p.borrowed = !p.access()
		} else {
			p.bytes, p.borrowed = bytes.Clone(p.bytes), false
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

func (e *end) owesSent() bool { return len(e.loans) > 0 && !e.loans[0].borrowed }

func (e *end) outputDue() (time.Time, bool) {
	if e.owesSent() || e.blocked && len(e.out) == e.held {
		return time.Time{}, !e.stopped
	}
	if p := e.next(); p != nil {
		return e.departure(p), !e.stopped
	}
	return time.Time{}, false
}

func (e *end) pollOutput() (worked bool) {
	if e.stopped {
		return false
	}
	for worked = e.depart(); e.owesSent(); e.loans = e.loans[1:] {
		worked = true
		e.sink.Sent()
	}
	if e.blocked && len(e.out) == e.held {
		e.blocked, worked = false, true
		e.sink.Writable()
	}
	return worked
}

// WriteParts implements link.Vectored.
func (e *end) WriteParts(batch []byte, parts [][]byte) (n int, borrowed bool) {
	return e.Write(batch, slices.Concat(parts...))
}
