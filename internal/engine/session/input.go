package session

import (
	"math"
	"time"

	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/wire"
)

const (
	// ackDelay is how long an idle end leaves a frame unacknowledged, in case a reply can carry that.
	ackDelay = time.Millisecond
	// progressDelay is the least time between two signs of life to a peer whose frame is slow to arrive.
	progressDelay = 20 * time.Millisecond
	// ackBytes is how much a busy end receives before it acknowledges, for the sake of its peer's log.
	ackBytes = 1 << 20
)

// input is the receiving half of a session. The handler decodes the frames.
type input struct {
	received      uint64 // frames
	told          uint64 // how many of them the peer has been sent word of
	mustTell      uint64
	receivedBytes uint64
	ackAt         uint64 // in bytes
	heard         bool
	owing         bool          // it is in Group.acks
	mustSpeak     bool          // though there is no frame to acknowledge
	spokeAt       time.Duration // when that was last so
	carried       []byte        // the start of a frame
}

func (s *Session) initInput() {
	if s.ackAt = math.MaxUint64; s.limits.Resumable {
		s.ackAt = ackBytes
	}
}

// Hear counts the bytes that the link presents.
func (s *Session) Hear(n int) {
	s.receivedBytes += uint64(n)
	s.heard = true
}

// ReceivedBytes returns their sum.
func (s *Session) ReceivedBytes() uint64 { return s.receivedBytes }

// Arriving returns the number of the frame that is being received.
func (s *Session) Arriving() uint64 { return s.received + 1 }

// Received counts n frames that have had their effect, and sees to it that the peer hears of them in time.
func (s *Session) Received(n int) {
	if s.received += uint64(n); !s.owing || s.receivedBytes >= s.ackAt {
		s.owe()
	}
}

// ReceivedFrame is Received for a frame with a long header.
func (s *Session) ReceivedFrame(kind wire.Kind, wantAck bool) {
	if kind == wire.Ack {
		s.received++ // nothing waits to hear of it
	} else {
		s.Received(1)
	}
	if wantAck || kind == wire.Bye || !s.opened {
		s.ackNow()
	}
}

func (s *Session) owe() {
	if s.receivedBytes >= s.ackAt {
		s.ackAt = s.receivedBytes + ackBytes
		s.ackNow()
	}
	if !s.owing {
		s.owing = true
		s.group.acks.items = append(s.group.acks.items, s) // which starts when the domain falls idle
	}
}

func (s *Session) ackNow() {
	s.mustTell = s.received
	s.Wake()
}

func (s *Session) payAck() {
	if s.owing = false; s.told < s.received {
		s.ackNow()
	} else if now := progress.Now(); s.remote != nil && (s.handler.Due() > 0 || s.Carrying()) && now-s.spokeAt >= progressDelay {
		s.mustSpeak, s.spokeAt = true, now
		s.Wake()
	}
}

// Progress says that part of a frame has come. The peer is told, since on a slow link its pings wait behind the rest.
func (s *Session) Progress() {
	if !s.owing {
		s.owe()
	}
}

// Acknowledge takes the peer's count of the frames that it has received.
func (s *Session) Acknowledge(count uint32) bool {
	newly := uint64(count - uint32(s.acked))
	if newly > s.sent-s.acked {
		return s.Fail(wire.Violation("it acknowledged more than was sent"))
	}
	if s.acked += newly; s.unwritten > 0 {
		s.trimLog()
	}
	if s.move != nil {
		s.Wake()
	}
	return true
}

// Carry keeps the start of a frame that a run has cut.
func (s *Session) Carry(start []byte) {
	s.carried = append(s.carried[:0], start...)
	s.Watch()
	s.Progress()
}

// Carrying reports whether the next run goes on with such a frame.
func (s *Session) Carrying() bool { return len(s.carried) > 0 }

// Join completes that frame from a run. It returns the frame, or nil if it is still cut, and the rest of the run.
func (s *Session) Join(run []byte) (frame, rest []byte) {
	var h wire.Header
	had := len(s.carried)
	for len(s.carried)-had < len(run) {
		more := run[len(s.carried)-had:]
		s.carried = append(s.carried, more[:min(len(more), wire.MaxHeaderLen+h.Len)]...) // Decode sets Len early
		if _, n, err := h.Decode(s.carried); n > 0 || err != nil {
			if n == 0 {
				n = len(s.carried) // for the handler to find the fault in
			}
			frame, s.carried = s.carried[:n], s.carried[:0]
			return frame, run[n-had:]
		}
	}
	s.Progress()
	return nil, nil
}
