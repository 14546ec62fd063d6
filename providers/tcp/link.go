package tcp

import (
	"time"

	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/iovec"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

const (
	// maxChunk bounds what other frames wait behind. Smaller writes are measurably slower.
	maxChunk = 256 << 10
	// Within a host even a longer one is soon gone, and the cuts would cost a sixth of the time.
	maxLocalChunk = 1 << 20
	batchSize     = 32 << 10
)

// socket is a byte stream that never blocks. From the transport's Poll it calls its stream's readable and
// writable, for as long as they are wanted and would get somewhere.
type socket interface {
	start(s *stream) error
	// recv fills first and then second. It returns 0, nil if there is nothing now, and io.EOF at the end.
	recv(first, second []byte) (int, error)
	// send takes what it can of first and then second.
	send(first, second []byte) (int, error)
	// backlog returns how much of what send took the kernel does not have. If it is any, writable follows.
	backlog() int
	// arrived is cpeer.Stream's Arrived, as far as it can be told.
	arrived() bool
	nudge()
	status() status
	want(read, write bool)
	closeWrite()
	close()
}

// status is what the kernel says of a socket, or zero.
type status struct {
	roundTrip    time.Duration
	awaited      bool // the peer's host owes an answer
	acknowledged uint64
}

// vectoredSocket is one that moves many parts in one system call.
type vectoredSocket interface {
	recvParts(parts [][]byte, last []byte) (int, error)
	sendParts(first []byte, parts [][]byte) (int, error)
}

// stream implements link.Link and cpeer.Stream over a socket. It holds no bytes, so an idle one needs no buffer.
type stream struct {
	transport *transport
	socket    socket
	sink      link.Sink
	*seen
	local  bool // it is a raw socket over loopback
	closed bool

	blocked  bool // it waits for the socket to take more
	writeErr error
	bulk     bool // the last chunk was long
	paused   bool
}

// bufferedStream is a stream whose socket has a backlog at times.
type bufferedStream struct{ *stream }

func (s bufferedStream) Backlog() int { return s.socket.backlog() }

func (s *stream) Limits() link.Limits {
	limits := link.Limits{MaxChunk: maxChunk, BatchSize: batchSize, MaxCoalesced: wire.SmallPayload, Resumable: true}
	if s.local {
		limits.MaxChunk = maxLocalChunk
	}
	return limits
}

func (s *stream) Path() link.Path {
	path := link.Path{PathStats: driver.PathStats{Provider: scheme, Local: s.seen.local.String(), Remote: s.from.String(), RTT: s.socket.status().roundTrip}}
	if s.credentials != nil {
		path.Certificates = s.credentials.chain
	}
	return path
}

func (s *stream) Nudge() { s.socket.nudge() }

func (s *stream) Awaited() (awaited bool, acknowledged uint64) {
	now := s.socket.status()
	return now.awaited, now.acknowledged
}

func (s *stream) Start(sink link.Sink) error {
	s.sink = sink
	return s.socket.start(s)
}

func (s *stream) Redirect(sink link.Sink) { s.sink = sink }
func (*stream) Recall(link.Loan)          {} // it borrows nothing from one call to the next
func (s *stream) Flush() (gone bool)      { return !s.blocked && s.socket.backlog() == 0 }
func (s *stream) CloseWrite()             { s.socket.closeWrite() }
func (s *stream) Arrived() bool           { return s.writeErr == nil && s.socket.arrived() }

func (s *stream) Write(batch, payload []byte) (n int, borrowed bool) {
	if s.blocked {
		return 0, false
	}
	// After an error the input is still read to its end, which then reports it.
	if n, s.writeErr = s.socket.send(batch, payload); n < len(batch)+len(payload) || s.writeErr != nil {
		s.blocked = true
		s.updateWants()
	}
	return n, false
}

func (s *stream) WriteParts(batch []byte, parts [][]byte) (n int, borrowed bool) {
	if vectored, ok := s.socket.(vectoredSocket); ok && !s.blocked {
		if n, s.writeErr = vectored.sendParts(batch, parts); n < len(batch)+iovec.Len(parts) || s.writeErr != nil {
			s.blocked = true
			s.updateWants()
		}
		return n, false
	}
	joined := bufpool.Get(iovec.Len(parts)) // the socket would copy them anyway
	defer joined.Release()
	iovec.Join(joined.Bytes, parts)
	return s.Write(batch, joined.Bytes)
}

func (s *stream) writable() {
	switch {
	case s.writeErr == nil:
		s.blocked = false
		s.updateWants()
		s.sink.Writable()
	case s.paused:
		s.down(s.writeErr)
	}
}

func (s *stream) Pause(paused bool) {
	if paused != s.paused && !s.closed {
		s.paused = paused
		s.updateWants()
	}
}

func (s *stream) Soon(work func()) {
	t := s.transport
	t.soon = append(t.soon, func() {
		if !s.closed {
			work()
		}
	})
	t.host.Rearm()
}

func (s *stream) Close() {
	if !s.closed {
		s.closed = true
		s.socket.close()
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
