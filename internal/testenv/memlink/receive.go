package memlink

import "time"

func (e *end) inputDue() (at time.Time, pending bool) {
	if e.recalled {
		return time.Time{}, !e.stopped
	}
	if at = e.downAt; len(e.in) > 0 {
		at = e.in[0].at
	}
	return later(at, later(e.host.silentUntil, e.peer.host.silentUntil)), !e.stopped && (len(e.in) > 0 || e.hungUp != nil)
}

func (e *end) pollInput() (worked bool) {
	for at, pending := e.inputDue(); pending && !at.After(time.Now()); at, pending = e.inputDue() {
		switch worked = true; {
		case e.recalled:
			e.recalled, e.window = false, nil
			e.sink.Placed(0)
		case len(e.in) == 0:
			e.stopped = true
			e.sink.Down(e.hungUp)
		default:
			e.present()
		}
	}
	return worked
}

// present gives the sink some of what has come: through a window, which it may first keep for a time, or as a run.
func (e *end) present() {
	p, split := e.in[0], e.host.network.faults.Split
	if e.window == nil && e.sink.Due() > 0 && split && e.dice.oneIn(2) {
		if e.window = e.sink.Window(); len(e.window) == 0 || len(e.window) > e.sink.Due() {
			panic("memlink: the engine lent a window that is empty, or reaches beyond its chunk")
		}
		if e.dice.oneIn(2) {
			p.at = time.Now().Add(e.dice.delay())
			return
		}
	}
	if window := e.window; window != nil {
		e.window = nil
		e.sink.Placed(copy(window, e.takeBytes(min(len(window), len(p.bytes)), split)))
		return
	}
	n := 0
	for _, p := range e.in {
		if p.at.After(time.Now()) {
			break
		}
		n += len(p.bytes)
	}
	e.stopped = !e.sink.Deliver(e.takeBytes(n, split))
}

// takeBytes takes n of those that have come, or with split perhaps fewer, and then the rest are late.
func (e *end) takeBytes(n int, split bool) (run []byte) {
	cut := split && e.dice.oneIn(3)
	if cut {
		n = e.dice.IntN(n)
	}
	for len(run) < n {
		p := e.in[0]
		part := min(n-len(run), len(p.bytes))
		if run, p.bytes = append(run, p.bytes[:part]...), p.bytes[part:]; len(p.bytes) == 0 {
			e.in, e.inBytes = e.in[1:], e.inBytes-p.size
		}
	}
	if cut {
		e.in[0].at = time.Now().Add(e.dice.delay())
	}
	e.peer.transport.schedule()
	return run
}
