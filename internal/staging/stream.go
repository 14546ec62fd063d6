package staging

import (
	"sync/atomic"

	"github.com/go-ofi/gofabric/internal/fifo"
)

// Config describes the copies of one operation.
type Config struct {
	Extents []Extent
	// Size is how many of their bytes are copied, at least one.
	Size  int
	Quota *Quota
	// LastByteLast is for a peer's write, whose end the program may be watching.
	LastByteLast bool
	// After has the streams that must end before this one begins.
	After []*Stream
	// Locked runs work under the domain's lock.
	Locked func(work func())
	// Changed is called under that lock when there is more Ahead, and once more when the stream has Ended.
	Changed func(*Stream)
}

// Stream copies the bytes of one operation. Its methods need the domain's lock.
type Stream struct {
	Config
	toDevice bool
	source   []byte // of WriteFrom
	chunks   tickets
	allowed  atomic.Int64
	raised   chan struct{} // allowed has been
	filled   chan *Chunk
	stop     chan struct{}
	done     chan struct{}

	ahead          fifo.Queue[*Chunk]
	taken          int // of the first of those
	reached        int
	stopped, ended bool
	err            error
}

// Chunk is a part of a stream in host memory.
type Chunk struct {
	stream *Stream
	bytes  []byte
	pooled []byte // or nil
	held   held
	loans  int
	copied chan struct{}
	err    error
}

// Read copies from the device, as far as Allow says, and has the bytes Ahead.
func Read(c Config) *Stream { return begin(&Stream{Config: c}) }

// Write has room Ahead, and copies it to the device once it is filled.
func Write(c Config) *Stream {
	return begin(&Stream{Config: c, toDevice: true, filled: make(chan *Chunk, streamChunks)})
}

// WriteFrom copies source to the device, as far as Allow says. It reads source until it has Ended.
func WriteFrom(c Config, source []byte) *Stream {
	return begin(&Stream{Config: c, toDevice: true, source: source})
}

func begin(s *Stream) *Stream {
	s.chunks = make(tickets, streamChunks)
	s.raised, s.stop, s.done = make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	go (&copier{Stream: s, rest: s.Extents}).run()
	return s
}

func (s *Stream) pool() *pool { return s.Extents[0].Device.pool }

// Allow lets the first n bytes be copied, in whole chunks.
func (s *Stream) Allow(n int) {
	s.allowed.Store(int64(n))
	select {
	case s.raised <- struct{}{}:
	default:
	}
}

// Ahead returns the next bytes that have been read, or the next room to fill. There may be none yet.
func (s *Stream) Ahead() []byte {
	if s.ahead.Len() == 0 {
		return nil
	}
	return (*s.ahead.At(0)).bytes[s.taken:]
}

// Reached returns the offset at which all that is Ahead ends.
func (s *Stream) Reached() int { return s.reached }

// Lend passes n of the bytes Ahead, which stay valid until the chunk's Return.
func (s *Stream) Lend(n int) *Chunk {
	c := *s.ahead.At(0)
	if c.loans++; s.pass(n) {
		c.Return()
	}
	return c
}

// Fill passes n bytes of the room Ahead.
func (s *Stream) Fill(n int) {
	switch c := *s.ahead.At(0); {
	case !s.pass(n):
	case s.ended: // by a failure
		c.Return()
	default:
		s.filled <- c
	}
}

func (s *Stream) pass(n int) (chunkEnds bool) {
	if chunkEnds = n == len(s.Ahead()); chunkEnds {
		s.ahead.Drop()
		s.taken = 0
	} else {
		s.taken += n
	}
	return chunkEnds
}

// Stop gives up what is Ahead, and starts no more copies. The stream has Ended when those under way have.
func (s *Stream) Stop() {
	if !s.stopped {
		s.stopped, s.err = true, nil
		close(s.stop)
	}
	for s.ahead.Len() > 0 {
		s.ahead.Pop().Return()
	}
}

// Stopped reports whether Stop was called.
func (s *Stream) Stopped() bool { return s.stopped }

// Ended reports whether the device will not be touched again.
func (s *Stream) Ended() bool { return s.ended }

// Err returns why a stream that was not stopped has Ended early.
func (s *Stream) Err() error { return s.err }

// Return ends a loan. The stream has the first.
func (c *Chunk) Return() {
	if c.loans--; c.loans > 0 {
		return
	}
	if c.pooled != nil {
		c.stream.pool().put(c.pooled)
	}
	c.held.giveBack()
}
