package tcp

import (
	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/link"
)

// gatherLimit is how much is gathered before it is written regardless.
const gatherLimit = 32 << 10

func (s *stream) Send(h *link.Header, payload []byte, more bool) link.Result {
	if s.blocked {
		return link.Full
	}
	copied := payload
	if len(payload) > link.SmallPayload {
		copied, s.held = nil, payload
	}
	room := s.reserve(link.MaxHeaderLen + len(copied))
	var n int
	if s.frames == nil {
		n = h.Encode(room)
	} else {
		n = s.frames.Encode(h, room)
	}
	n += copy(room[n:], copied)
	out := s.gathered
	out.Bytes = out.Bytes[:len(out.Bytes)+n]

	if !more || s.held != nil || len(out.Bytes) >= gatherLimit {
		s.write()
	}
	if s.held != nil {
		return link.Pending
	}
	return link.Done
}

// reserve returns room for n more bytes behind those gathered.
func (s *stream) reserve(n int) []byte {
	if s.gathered == nil || cap(s.gathered.Bytes)-len(s.gathered.Bytes) < n {
		s.grow(n)
	}
	b := s.gathered.Bytes
	return b[len(b) : len(b)+n]
}

func (s *stream) grow(n int) {
	var old []byte
	if s.gathered != nil {
		old = s.gathered.Bytes
	}
	larger := bufpool.Get(max(2*len(old), s.lastSize) + n)
	larger.Bytes = append(larger.Bytes[:0], old...)
	s.gathered.Release()
	s.gathered = larger
}

func (s *stream) Flush() (gone bool) {
	if s.gathered != nil && !s.blocked {
		s.write()
	}
	return !s.blocked && s.socket.drained()
}

// write makes one attempt to empty the output.
func (s *stream) write() {
	front := s.gathered.Bytes[s.written:]
	n, err := s.socket.send(front, s.held)
	wasBlocked := s.blocked
	// After an error the input is still read to its end, which then reports it.
	if s.blocked, s.writeErr = n < len(front)+len(s.held) || err != nil, err; s.blocked {
		s.written += min(n, len(front))
		s.held = s.held[max(0, n-len(front)):]
	} else {
		s.lastSize = len(s.gathered.Bytes)
		s.gathered.Release()
		s.gathered, s.written, s.held = nil, 0, nil
	}
	if s.blocked != wasBlocked || err != nil {
		s.updateWants()
	}
}

// writable goes on with the output.
func (s *stream) writable() {
	lent := s.held != nil
	if s.gathered != nil && s.writeErr == nil {
		s.write()
	}
	if s.writeErr != nil && s.paused {
		s.down(s.writeErr)
	}
	if s.blocked {
		return
	}
	if lent {
		s.sink.Sent()
	}
	s.sink.Writable()
}
