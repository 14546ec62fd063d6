package tcp

import (
	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/tcp/internal/wire"
)

const (
	// fragmentSize bounds what control frames wait behind. Smaller writes are measurably slower.
	fragmentSize = 256 << 10
	// Within a host even a longer one is soon gone, and the cuts would cost a sixth of the time.
	localFragmentSize = 1 << 20
	// C's frames cannot be passed anyway.
	foreignFragmentSize = 1 << 30
)

// socket is a byte stream that never blocks. From the transport's Poll it calls its stream's readable and
// writable, for as long as they are wanted and would get somewhere.
type socket interface {
	start(s *stream) error
	// recv fills first and then second. It returns 0, nil if there is nothing now, and io.EOF at the end.
	recv(first, second []byte) (int, error)
	// send takes what it can of first and then second.
	send(first, second []byte) (int, error)
	// drained reports whether all that send took would survive close.
	drained() bool
	want(read, write bool)
	close()
}

// stream implements link.Link, by framing a socket.
type stream struct {
	transport *transport
	socket    socket
	sink      link.Sink
	frames    *wire.Frames // nil for a Go peer
	local     bool         // it is a raw socket over loopback
	closed    bool

	// Output: gathered[written:], and then held.
	gathered *bufpool.Buffer
	written  int
	lastSize int    // of gathered, to guess the next
	held     []byte // a payload that is sent from where it lies
	blocked  bool   // it waits for the socket
	writeErr error

	// Input.
	carried     *bufpool.Buffer // the start of a header, or all that follows a frame that was put off
	payloadLeft int
	bulk        bool // the last frame was large
	paused      bool
}

func (s *stream) Limits() link.Limits {
	if s.frames != nil {
		return link.Limits{MaxPayload: foreignFragmentSize, Foreign: true}
	}
	if s.local {
		return link.Limits{MaxPayload: localFragmentSize}
	}
	return link.Limits{MaxPayload: fragmentSize}
}

func (s *stream) Start(sink link.Sink) error {
	s.sink = sink
	return s.socket.start(s)
}

func (s *stream) Close() {
	if !s.closed {
		s.closed = true
		s.socket.close()
		s.gathered.Release()
		s.carried.Release()
		s.gathered, s.carried, s.held = nil, nil, nil
	}
}

func (s *stream) updateWants() {
	s.socket.want(!s.paused, s.blocked && (s.writeErr == nil || s.paused))
}

func (s *stream) down(cause error) {
	s.paused, s.blocked = true, true
	s.socket.want(false, false)
	s.sink.Down(cause)
}
