package session

import (
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

// The one way out: frames are encoded into the batch, and the link is handed the batch and at most one payload.

const (
	firstBatch = 256
	// Chunks shrink while the link is slow to take them, so that other frames never wait long behind one.
	leastChunk         = 64 << 10
	slowLink, fastLink = 500 * time.Microsecond, 150 * time.Microsecond
)

// output is the sending half of a session. Positions count the bytes of its stream.
type output struct {
	batch        []byte
	batchStart   uint64
	written      uint64 // the link has taken all before this position
	sent, acked  uint64 // frames
	maxCoalesced int
	batchSize    int
	stalled      bool // the link will say when it is writable
	behind       bool // it has, or will have, some bytes to take then
	coalescer

	buffer     *bufpool.Buffer // that batch lies in
	preface    []byte
	buffered   link.Buffered // or nil
	others     fifo.Queue[span]
	pinged     uint64 // the number of the last ping
	chunkLen   int
	stalledAt  time.Time
	chunkBytes uint64 // both ways
	replayLog
}

// span is frames in a row that end no operation which was reported as sent.
type span struct{ after, last uint64 }

func (s *Session) initOutput() {
	s.maxCoalesced, s.batchSize, s.chunkLen = s.limits.MaxCoalesced, s.limits.BatchSize, s.limits.MaxChunk
}

// LastSent returns the number of the last frame, and Acked that of the last which the peer is known to have.
func (s *Session) LastSent() uint64 { return s.sent }

// Acked is described with LastSent.
func (s *Session) Acked() uint64 { return s.acked }

// Position returns the length of the stream so far.
func (s *Session) Position() uint64 { return s.batchStart + uint64(len(s.batch)) }

// HasLeft reports whether the stream up to a position has left this process.
func (s *Session) HasLeft(position uint64) bool {
	return position <= s.written && (s.buffered == nil || position+uint64(s.buffered.Backlog()) <= s.written)
}

// HasRoom reports whether more operations should be sent now.
func (s *Session) HasRoom() bool {
	return !s.stalled && !s.logFull && (!s.limits.Serial || s.buffered.Backlog() == 0)
}

// CountChunk adds one to ChunkBytes.
func (s *Session) CountChunk(size uint64) {
	s.chunkBytes += size
	s.group.loop.MovesBulk()
}

// ChunkBytes counts the bytes of long payloads, both ways.
func (s *Session) ChunkBytes() uint64 { return s.chunkBytes }

// ChunkLen returns the length for the next chunk.
func (s *Session) ChunkLen() int { return s.chunkLen }

// SendShort is Send for a short frame, which counts as reported.
func (s *Session) SendShort(frame wire.Short, payload []byte, coalesce bool) {
	if cap(s.batch)-len(s.batch) < wire.ShortLen+len(payload) {
		s.grow(wire.ShortLen + len(payload))
	}
	room := s.batch[len(s.batch):cap(s.batch)]
	frame.WithAck(uint32(s.received)).Put((*[wire.ShortLen]byte)(room))
	s.sent++
	s.told = s.received
	if s.endFrame(len(s.batch)+wire.ShortLen, len(payload), coalesce) {
		s.write(payload)
	} else if copy(room[wire.ShortLen:], payload); !coalesce || s.batchIsDue() {
		s.write(nil)
	}
}

// Send sends a frame and its payload, which it does not keep. With coalesce they may wait in the batch, for the
// caller to Flush or Wake. It may call the link.
func (s *Session) Send(h *wire.Header, payload []byte, coalesce bool) {
	s.beginFrame(h, len(payload))
	if at := len(s.batch); s.endFrame(at, len(payload), coalesce) {
		s.write(payload)
	} else if copy(s.batch[at:], payload); !coalesce || s.batchIsDue() {
		s.write(nil)
	}
}

// Append is Send for any context: the frame is written by the next service.
func (s *Session) Append(h *wire.Header, payload []byte) {
	if s.ended {
		return
	}
	s.beginFrame(h, len(payload))
	if s.batch = append(s.batch, payload...); !s.serving {
		s.Wake()
	}
}

// Reported says that the last frame ends an operation whose caller is told that it was sent.
func (s *Session) Reported() { s.others.At(s.others.Len()-1).last-- }

// LastReported returns the number of the last such frame, or one that is acknowledged.
func (s *Session) LastReported() uint64 {
	last := s.sent
	for i := s.others.Len() - 1; i >= 0 && s.others.At(i).last >= last; i-- {
		last = s.others.At(i).after
	}
	return last
}

// Unconfirmed returns how many of those the peer is not known to have.
func (s *Session) Unconfirmed() int {
	n := s.sent - s.acked
	for i := range s.others.Len() {
		other := s.others.At(i)
		n -= max(other.last, s.acked) - max(other.after, s.acked)
	}
	return int(n)
}

// Confirm draws an acknowledgement of all frames up to a number, unless one is on its way.
func (s *Session) Confirm(number uint64) {
	if number > max(s.acked, s.pinged) {
		s.ping()
	}
}

func (s *Session) ping() {
	s.Append(&wire.Header{Kind: wire.Ack, Flags: wire.WantAck}, nil)
	s.pinged = s.sent
}

// beginFrame numbers and encodes a header, and makes room for n bytes after it.
func (s *Session) beginFrame(h *wire.Header, n int) {
	if cap(s.batch)-len(s.batch) < wire.MaxHeaderLen+n {
		s.grow(wire.MaxHeaderLen + n)
	}
	h.Ack, s.told = uint32(s.received), s.received
	s.batch = h.Append(s.batch)
	for s.others.Len() > 0 && s.others.At(0).last <= s.acked {
		s.others.Drop()
	}
	if last := s.others.Len() - 1; last >= 0 && s.others.At(last).last == s.sent {
		s.others.At(last).last++
	} else {
		s.others.Push(span{s.sent, s.sent + 1})
	}
	s.sent++
}

// endFrame extends the batch over a header that ends there, and over n bytes of payload unless the link had better
// take those from where they lie.
func (s *Session) endFrame(header, n int, coalesce bool) (beside bool) {
	if beside = (!coalesce || n > s.maxCoalesced) && s.maxCoalesced < wire.SmallPayload; !beside {
		header += n
	}
	s.batch = s.batch[:header]
	return beside
}

func (s *Session) batchIsDue() bool { return s.Position()-s.written >= uint64(s.batchSize) }

// write hands the link all that it will take, up to the end of the batch and then of a payload that has room there.
func (s *Session) write(payload []byte) {
	if s.stalled || (s.written < s.batchStart || s.preface != nil) && !s.writeLog() || s.held() {
		s.batch = append(s.batch, payload...)
		return
	}
	rest := s.batch[s.written-s.batchStart:]
	if len(rest) == 0 {
		return
	}
	n, _ := s.link.Write(rest, payload)
	s.written += uint64(n)
	if n < len(rest)+len(payload) {
		s.batch = append(s.batch, payload...)
		s.Stall()
	} else if !s.limits.Resumable {
		s.batch, s.batchStart = s.batch[:0], s.written
		if s.buffered != nil && !s.HasRoom() {
			s.blocked = true
		}
	}
}

// Flush writes the batch, and reports whether all that was sent would survive the link's close. It calls the link.
func (s *Session) Flush() (gone bool) {
	if s.write(nil); s.link == nil {
		return false
	}
	if gone = s.link.Flush(); !gone {
		s.group.Rearm()
	}
	return gone && !s.stalled
}

// Stall says that the link has refused something, and will call Writable.
func (s *Session) Stall() {
	if !s.stalled {
		s.stalled, s.behind, s.blocked, s.stalledAt = true, true, true, time.Now()
		s.group.Rearm()
		s.Watch()
	}
}

// Writable implements link.Sink.
func (s *Session) Writable() {
	if s.stalled && s.down == nil {
		s.stalled, s.heard = false, true // only a peer that reads makes room
		if waited := time.Since(s.stalledAt); waited > slowLink {
			s.chunkLen = max(s.chunkLen/2, min(leastChunk, s.limits.MaxChunk))
		} else if waited < fastLink {
			s.growChunks()
		}
	}
	s.Wake()
}

func (s *Session) growChunks() { s.chunkLen = min(2*s.chunkLen, s.limits.MaxChunk) }

// grow makes room for n more bytes in the batch.
func (s *Session) grow(n int) {
	size := max(firstBatch, cap(s.batch))
	switch most := s.batchSize + wire.MaxFrameLen; {
	case s.written == s.Position() && s.acked == s.sent && s.log.Len() == 0:
		if s.batch, s.batchStart = s.batch[:0], s.written; cap(s.batch) >= n {
			return
		}
	case len(s.batch)+n > most:
		s.seal()
	default:
		size = min(2*size, most)
	}
	larger := bufpool.Get(max(size, len(s.batch)+n))
	s.batch = append(larger.Bytes[:0], s.batch...)
	s.buffer.Release()
	if s.buffer = larger; cap(s.batch) > idleBatch {
		s.Watch() // so that it is given back
	}
}

// idleBatch is the largest buffer that an idle session keeps.
const idleBatch = 512

// shrink gives back the batch's buffer, now or when the peer has acknowledged what is in it.
func (s *Session) shrink() {
	if s.carried = slices.Clone(s.carried); cap(s.batch) <= idleBatch {
		return
	}
	if s.seal(); s.limits.Resumable {
		s.trimLog()
		s.Confirm(s.sent)
	}
}
