package tcp

import (
	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/link"
)

const (
	inputSize = 64 << 10
	// directSize is the payload from which a system call of its own is cheaper than a copy.
	directSize = 16 << 10
	// peekSize is all that is read ahead while frames are large, so that little of them is copied twice.
	peekSize = 4 * link.MaxHeaderLen
	// readsPerPoll keeps one busy peer from starving the rest.
	readsPerPoll = 16
)

// readable presents what has arrived, and reports whether anything had.
func (s *stream) readable() (worked bool) {
	for i := 0; i < readsPerPoll && !s.paused; i++ {
		got, room, err := s.read()
		if err != nil {
			s.down(err)
			return true
		}
		worked = worked || got > 0
		if got < room {
			break
		}
	}
	return worked
}

// read makes one system call, for room bytes.
func (s *stream) read() (got, room int, err error) {
	input := s.transport.input
	if s.bulk {
		input = input[:peekSize]
	}
	if s.payloadLeft >= directSize || s.bulk && s.payloadLeft > 0 {
		window := s.sink.Window()
		if len(window) < s.payloadLeft {
			input = nil
		}
		got, err = s.socket.recv(window, input)
		placed := min(got, len(window))
		s.payloadLeft -= placed
		s.sink.Placed(placed)
		s.consume(input[:got-placed])
		return got, len(window) + len(input), err
	}
	start := 0
	if s.carried != nil {
		start = copy(input, s.carried.Bytes)
	}
	if got, err = s.socket.recv(input[start:], nil); got > 0 {
		s.carried.Release()
		s.carried = nil
		s.consume(input[:start+got])
	}
	return got, len(input) - start, err
}

// consume presents the frames in b, and carries over what it cannot.
func (s *stream) consume(b []byte) {
	h := &s.transport.header
	for len(b) > 0 {
		if s.payloadLeft > 0 {
			n := copy(s.sink.Window(), b)
			b, s.payloadLeft = b[n:], s.payloadLeft-n
			s.sink.Placed(n)
			continue
		}
		n, err := s.decode(h, b)
		if err != nil {
			s.down(err)
			return
		}
		if n == 0 {
			s.carry(b)
			return
		}
		size, whole := h.Len, h.Len <= len(b)-n
		if size > 0 {
			s.bulk = size >= inputSize
		}
		switch {
		case whole && s.sink.Deliver(h, b[n:n+size]):
			b = b[n+size:]
		case !whole && s.sink.Place(h):
			b, s.payloadLeft = b[n:], size
		default:
			s.paused = true
			s.updateWants()
			s.carry(b)
			return
		}
	}
}

func (s *stream) carry(b []byte) {
	s.carried = bufpool.Get(len(b))
	copy(s.carried.Bytes, b)
}

func (s *stream) decode(h *link.Header, b []byte) (int, error) {
	if s.frames != nil {
		return s.frames.Decode(h, b)
	}
	return h.Decode(b)
}

func (s *stream) Resume() {
	if s.paused {
		s.transport.resumed = append(s.transport.resumed, s)
	}
}

func (s *stream) resume() {
	if s.closed || !s.paused || s.carried == nil {
		return
	}
	carried := s.carried
	s.carried, s.paused = nil, false
	s.updateWants()
	s.consume(carried.Bytes)
	carried.Release()
}
