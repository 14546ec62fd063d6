package memlink

import (
	"io"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/link"
)

// end implements link.Link. A packet waits in its sender's out, where Close loses it, and then in its
// receiver's in.
type end struct {
	host      *Host
	transport *transport
	peer      *end
	dice      dice
	sink      link.Sink
	closed    bool
	severed   bool // nothing more gets through

	pack     link.Pack // follows out
	out      []*packet
	outBytes int
	gathered int  // the last so many of out wait for a Flush
	sent     int  // calls of Sink.Sent that are owed
	blocked  bool // a call of Sink.Writable is owed

	in      []*packet
	inBytes int
	hungUp  error // follows in
	downAt  time.Time
	stopped bool // the sink wants no more, or has had Down
}

// packet is a frame, or a direct access.
type packet struct {
	header  []byte
	payload []byte // what is left of it
	access  func()
	size    int
	at      time.Time // of its next step
	lent    bool
	placed  bool // the sink has had the header
}

func (e *end) asLink() link.Link {
	if e.host.network.faults.Direct {
		return directEnd{e}
	}
	return e
}

// lock begins a call from the engine, and returns its end.
func (e *end) lock() (unlock func()) {
	if e.sink != nil && e.transport.polling {
		panic("memlink: the engine called a link from inside a sink")
	}
	e.host.network.mu.Lock()
	if e.closed {
		panic("memlink: the engine used a link that it had closed")
	}
	e.unpack()
	return e.host.network.mu.Unlock
}

func (e *end) Limits() link.Limits {
	return link.Limits{MaxPayload: max(link.SmallPayload, e.host.network.faults.MaxPayload)}
}

func (e *end) Start(s link.Sink) error {
	defer e.lock()()
	e.sink = s
	e.transport.started = append(e.transport.started, e)
	return nil
}

func (e *end) Resume() { panic("memlink: the engine resumed a link that is not Foreign") }

func (e *end) Close() {
	defer e.lock()()
	e.closed, e.out, e.in, e.inBytes = true, nil, nil, 0
	isThis := func(other *end) bool { return other == e }
	e.host.ends = slices.DeleteFunc(e.host.ends, isThis)
	if e.sink != nil {
		e.transport.started = slices.DeleteFunc(e.transport.started, isThis)
	}
	if !e.severed {
		e.peer.hangUp(io.EOF)
	}
}

func (e *end) hangUp(cause error) {
	if e.hungUp == nil {
		e.hungUp, e.downAt = cause, time.Now().Add(e.peer.dice.delay())
		e.transport.schedule()
	}
}

func (e *end) sever() {
	for _, side := range []*end{e, e.peer} {
		side.severed, side.in, side.inBytes = true, nil, 0
	}
}
