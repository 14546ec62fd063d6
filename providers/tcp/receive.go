package tcp

import (
	"github.com/go-ofi/gofabric/internal/iovec"
	"github.com/go-ofi/gofabric/internal/link"
)

const (
	inputSize = 64 << 10
	// directSize is the payload from which a system call of its own is cheaper than a copy.
	directSize = 16 << 10
	// peekSize is all that is read ahead while frames are large, so that little of them is copied twice.
	peekSize = 512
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
	input, placed := s.transport.input, 0
	if s.bulk {
		input = input[:peekSize]
	}
	due := s.sink.Due()
	if due >= directSize || s.bulk && due > 0 {
		t := s.transport
		t.windows = link.Windows(s.sink, t.windows)
		vectored, ok := s.socket.(vectoredSocket)
		if room = len(t.windows[0]); ok {
			room = iovec.Len(t.windows)
		}
		if room < due {
			input = nil
		}
		if room > len(t.windows[0]) {
			got, err = vectored.recvParts(t.windows, input)
		} else {
			got, err = s.socket.recv(t.windows[0], input)
		}
		placed, t.windows = min(got, room), iovec.Reset(t.windows)
		s.sink.Placed(placed)
	} else {
		got, err = s.socket.recv(input, nil)
	}
	if run := input[:got-placed]; len(run) > 0 {
		if !s.sink.Deliver(run) {
			s.Pause(true)
		} else if due = s.sink.Due(); due > 0 || len(run) == len(input) {
			s.bulk = due > 0 && len(run)+due >= inputSize
		}
	}
	return got, room + len(input), err
}
