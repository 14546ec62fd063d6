package memlink

import (
	"io"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

// end implements link.Link. A packet waits in its sender's out, where Close loses it, and then in its
// receiver's in.
type end struct {
	host      *Host
	transport *transport
	peer      *end
	dice      dice
	sink      link.Sink
	accepted  bool
	closed    bool
	final     bool // see Faults.Settles
	severed   bool // nothing more gets through

	out      []*packet
	outBytes int
	held     int       // the last so many of out wait for a Flush
	loans    []*packet // for which a call of Sink.Sent is owed
	blocked  bool      // a call of Sink.Writable is owed

	window   []byte // the sink's, while it is kept
	recalled bool
	in       []*packet
	inBytes  int
	hungUp   error // follows in
	downAt   time.Time
	stopped  bool // the sink wants no more, or has had Down
}

// packet is bytes of the stream, or a direct access.
type packet struct {
	bytes    []byte // what is left of them
	access   func() bool
	size     int
	at       time.Time // of its next step
	borrowed bool      // it still uses the engine's memory
}

func (e *end) asLink() link.Link {
	if f := e.host.network.faults; f.Direct && !f.Resume {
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
	return e.host.network.mu.Unlock
}

func (e *end) Limits() link.Limits {
	f := e.host.network.faults
	limits := link.Limits{MaxChunk: max(2*wire.SmallPayload, f.MaxChunk), BatchSize: 1024, MaxCoalesced: 512, Resumable: f.Resume && !e.final}
	if f.Resume {
		limits.MaxCoalesced = wire.SmallPayload
	}
	return limits
}

func (*end) Path() link.Path { return link.Path{} }

func (e *end) Identify(name string) (link.Identity, error) {
	f := e.host.network.faults
	identity := link.Identity{Name: name, Verified: !f.Unverified}
	if f.Alias && e.accepted {
		identity.Alias = name + "/alias"
	}
	return identity, nil
}

func (e *end) Start(s link.Sink) error {
	defer e.lock()()
	e.sink = s
	e.transport.started = append(e.transport.started, e)
	return nil
}

func (e *end) Redirect(s link.Sink) {
	defer e.lock()()
	e.sink = s
}

func (e *end) Recall(what link.Loan) {
	defer e.lock()()
	e.recalled = e.recalled || what == link.Incoming && e.window != nil
	for _, p := range e.loans {
		if what == link.Outgoing && p.access == nil { // as on a device, a Put or a Get just has to end
			if p.borrowed = false; e.host.network.faults.Breach != IgnoresRecall {
				p.bytes = slices.Clone(p.bytes)
			}
		}
	}
	e.transport.schedule()
}

func (e *end) Close() {
	defer e.lock()()
	e.closed, e.out, e.in, e.inBytes, e.window = true, nil, nil, 0, nil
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
