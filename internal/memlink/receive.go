package memlink

import (
	"time"

	"github.com/go-ofi/gofabric/internal/link"
)

func (e *end) inputDue() (at time.Time, pending bool) {
	if at = e.downAt; len(e.in) > 0 {
		at = e.in[0].at
	}
	return later(at, later(e.host.silentUntil, e.peer.host.silentUntil)), !e.stopped && (len(e.in) > 0 || e.hungUp != nil)
}

func (e *end) pollInput() (worked bool) {
	for at, pending := e.inputDue(); pending && !at.After(time.Now()); at, pending = e.inputDue() {
		worked = true
		if len(e.in) == 0 {
			e.stopped = true
			e.sink.Down(e.hungUp)
		} else if n := e.presentPacked(); n > 0 {
			e.consume(n)
		} else if e.present(e.in[0]) {
			e.consume(1)
		}
	}
	return worked
}

func (e *end) consume(packets int) {
	for _, p := range e.in[:packets] {
		e.inBytes -= p.size
	}
	e.in = e.in[packets:]
	e.peer.transport.schedule()
}

// present gives the sink some of p, and reports whether that was the last of it.
func (e *end) present(p *packet) (whole bool) {
	if !p.placed {
		var h link.Header
		if _, err := h.Decode(p.header); err != nil {
			panic(err)
		}
		if p.placed = h.Len > 0 && e.host.network.faults.Split && e.dice.oneIn(2); !p.placed {
			e.stopped = !e.sink.Deliver(&h, p.payload)
			return true
		}
		if e.stopped = !e.sink.Place(&h); e.stopped {
			return true
		}
	}
	window := e.sink.Window()
	if len(window) == 0 || len(window) > len(p.payload) {
		panic("memlink: the engine lent a window that is empty, or reaches beyond its frame")
	}
	n := len(window)
	if e.dice.oneIn(2) {
		n = e.dice.IntN(n)
		p.at = time.Now().Add(e.dice.delay())
	}
	p.payload = p.payload[copy(window[:n], p.payload):]
	e.sink.Placed(n)
	return len(p.payload) == 0
}
