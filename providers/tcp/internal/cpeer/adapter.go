// Package cpeer makes a connection to C libfabric look like a link to a Go peer. It translates the frames, and
// stands in for the credit, the acknowledgements and the goodbye that C's protocol lacks.
package cpeer

import (
	"errors"
	"io"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/tcp/internal/cwire"
)

// Stream is the connection.
type Stream interface {
	link.Link
	// Pause stops reading, or goes on.
	Pause(paused bool)
	// Soon has the next Poll call work, unless the stream is closed first.
	Soon(work func())
	// CloseWrite tells the peer that nothing more will come, after what has been written.
	CloseWrite()
	// Arrived reports, after io.EOF, whether the peer's kernel has taken all that was written and discarded none.
	Arrived() bool
}

// Adapter is a link.Link to the engine, and is behind its stream's sink.
type Adapter struct {
	Stream
	sink   link.Sink
	frames *cwire.Frames
	msg    bool

	outbound
	inbound
	scheduled bool
	failure   error // for the next Poll to report
	down      bool
}

// New adapts the stream of a MSG or an RDM peer.
func New(s Stream, t driver.EndpointType, bigEndian bool) *Adapter {
	return &Adapter{Stream: s, frames: cwire.NewFrames(bigEndian), msg: t == driver.MSG}
}

// Limits implements link.Link. A C program answers only while it polls, so it is left to TCP's keepalive.
func (a *Adapter) Limits() link.Limits {
	limits := a.Stream.Limits()
	limits.Resumable, limits.Serial, limits.Patient, limits.Refuses = false, true, true, a.refuses
	return limits
}

// Path implements link.Link.
func (a *Adapter) Path() link.Path {
	path := a.Stream.Path()
	path.Protocol = "C libfabric tcp"
	return path
}

func (a *Adapter) refuses(kind driver.OpKind, sharedRecv bool) error {
	switch {
	case kind >= driver.OpAtomic:
		return fault.New(fault.ErrUnsupported, "the peer is C libfabric, whose tcp provider has no atomics")
	case kind == driver.OpSendTagged && a.msg && !sharedRecv:
		return fault.New(fault.ErrUnsupported, "the peer is C libfabric, and a tag crashes its MSG endpoint unless that "+
			"has a shared receive context; if it has, give this one a RecvQueue")
	}
	return nil
}

// Start implements link.Link.
func (a *Adapter) Start(s link.Sink) error {
	a.sink = s
	a.schedule()
	return a.Stream.Start((*streamSink)(a))
}

// Redirect implements link.Link.
func (a *Adapter) Redirect(s link.Sink) { a.sink = s }

// schedule has the next Poll tell the engine what it is owed, and go on with input that was held up.
func (a *Adapter) schedule() {
	if !a.scheduled {
		a.scheduled = true
		a.Soon(func() {
			a.scheduled = false
			a.receive(nil)
		})
	}
}

func (a *Adapter) fail(err error) {
	if a.failure == nil {
		a.failure = err
		a.schedule()
	}
}

// streamSink is the adapter as its stream sees it.
type streamSink Adapter

func (s *streamSink) Deliver(run []byte) bool { return (*Adapter)(s).receive(run) }
func (s *streamSink) Due() int                { return s.chunkDue }
func (s *streamSink) Window() []byte          { return s.sink.Window() }
func (s *streamSink) Sent()                   {}

func (s *streamSink) Placed(n int) {
	s.sink.Placed(n)
	(*Adapter)(s).passed(n)
	(*Adapter)(s).receive(nil)
}

func (s *streamSink) Writable() {
	s.blocked = false
	(*Adapter)(s).flush(nil)
	s.sink.Writable()
}

// Down takes a hang-up between frames for a goodbye, since C has no other.
func (s *streamSink) Down(cause error) {
	a := (*Adapter)(s)
	switch {
	case a.down:
		return
	case a.accessing():
		cause = fault.New(errors.New(cause.Error()), "that is also how C libfabric says %w", fault.ErrAccess)
	case errors.Is(cause, io.EOF) && a.left+len(a.held) == 0:
		if a.awaiting.Len()+len(a.queued) == 0 && a.Arrived() {
			a.acked = a.taken
		}
		a.present(&wire.Header{Kind: wire.Bye}, nil)
	}
	a.down = true
	a.sink.Down(cause)
}
