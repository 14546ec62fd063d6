package session

import (
	"sync"
	"time"

	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/iovec"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

// The log is the stream before the batch: what the link has not taken, and if the session can resume, what the
// peer has not acknowledged. Chunks stay in their lenders' memory for as long as those allow.

const (
	// maxLog is the length of log at which operations wait.
	maxLog = 64 << 20
	// maxAnswers is more than a peer that reads and acknowledges at all can add to it by what it sends.
	maxAnswers = 8 << 20
	// shortRoundTrip is one that a send had better wait for than copy itself.
	shortRoundTrip = 300 * time.Microsecond
	// copyDelay, once or twice, is how long it waits even so.
	copyDelay = 2 * time.Millisecond
)

// Lender is an operation whose memory a session or its link uses.
type Lender interface {
	// Returned ends one loan. With an error, the session has ended first.
	Returned(err error)
}

// Term says how long the log may keep a chunk's memory once the link has taken it.
type Term uint8

// The terms.
const (
	UntilAcked   Term = iota
	IfAckedSoon       // its operation asks for an acknowledgement
	UntilWritten      // it is cheaper to copy
)

type replayLog struct {
	log       fifo.Queue[block]
	unwritten int // the index of the first block that the link has not taken whole
	logFull   bool
	borrowed  fifo.Queue[Lender] // by the link

	quickestAck time.Duration // or zero
	overdue     bool          // an acknowledgement is late
	timed       bool          // it is in Group.late
}

// block is a batch that was sealed, and the chunk that follows it.
type block struct {
	start  uint64
	last   uint64 // the number of its last frame
	frames []byte
	buffer *bufpool.Buffer

	chunk     []byte
	parts     *partList // in place of chunk
	size      int       // of either
	lender    Lender    // nil if there is no chunk
	term      Term
	writtenAt time.Time // for IfAckedSoon
}

func (b *block) end() uint64 { return b.start + uint64(len(b.frames)+b.size) }

type partList struct{ list [][]byte }

var partLists = sync.Pool{New: func() any { return new(partList) }}

func (b *block) dropParts() {
	if b.parts != nil {
		b.parts.list = iovec.Reset(b.parts.list)
		partLists.Put(b.parts)
		b.parts = nil
	}
}

// write offers a link what follows the first done bytes of b.
func (b *block) write(l link.Link, done int) (n int, borrowed bool) {
	vectored, ok := l.(link.Vectored)
	if !ok && b.parts != nil { // the session has had another link
		b.giveBack()
	}
	frames, skip := b.frames[min(done, len(b.frames)):], max(0, done-len(b.frames))
	if b.parts == nil {
		return l.Write(frames, b.chunk[skip:])
	}
	rest := block{parts: partLists.Get().(*partList)}
	defer rest.dropParts()
	rest.parts.list = iovec.AppendRange(rest.parts.list, b.parts.list, skip, b.size)
	return vectored.WriteParts(frames, rest.parts.list)
}

// ownCopy is the lender of a chunk that has been copied.
type ownCopy bufpool.Buffer

func (c *ownCopy) Returned(error) { (*bufpool.Buffer)(c).Release() }

// giveBack lets b go on without its lender's memory.
func (b *block) giveBack() {
	lender := b.lender
	if _, own := lender.(*ownCopy); own || lender == nil {
		return
	}
	private := bufpool.Get(b.size)
	if copy(private.Bytes, b.chunk); b.parts != nil {
		iovec.Join(private.Bytes, b.parts.list)
		b.dropParts()
	}
	b.chunk, b.lender = private.Bytes, (*ownCopy)(private)
	lender.Returned(nil)
}

func (s *Session) logStart() uint64 {
	if s.log.Len() == 0 {
		return s.batchStart
	}
	return s.log.At(0).start
}

// seal moves the batch to the log, and returns its block if that holds anything.
func (s *Session) seal() (b *block) {
	if len(s.batch) == 0 {
		s.buffer.Release()
	} else {
		b = s.log.Add()
		b.start, b.last, b.frames, b.buffer = s.batchStart, s.sent, s.batch, s.buffer
		if s.batchStart = b.end(); s.written == s.batchStart {
			s.unwritten++
		}
	}
	s.batch, s.buffer = nil, nil
	if kept := s.batchStart - s.logStart(); kept > maxAnswers+maxLog || kept > maxAnswers && !s.limits.Resumable {
		s.Fail(wire.Violation("it does not read or acknowledge the answers to what it sends"))
	}
	s.checkLogFull()
	return b
}

func (s *Session) checkLogFull() {
	s.logFull = s.batchStart-s.logStart() > maxLog
	s.blocked = s.blocked || s.logFull
}

// Lend adds a chunk, whose memory is in use until its lender's Returned. It is the parts, if there are any, and
// else the start of chunk. Write is to follow.
func (s *Session) Lend(h *wire.Header, chunk []byte, parts [][]byte, lender Lender, term Term) {
	s.beginFrame(h, 0)
	b := s.seal()
	s.CountChunk(h.Size)
	if b.size, b.lender, b.term = int(h.Size), lender, term; len(parts) == 0 {
		b.chunk = chunk[:b.size]
	} else {
		b.parts = partLists.Get().(*partList)
		b.parts.list = append(b.parts.list, parts...)
	}
	s.batchStart = b.end()
}

// Write hands the link what it will take. It calls the link.
func (s *Session) Write() { s.write(nil) }

// writeLog reports whether the link has taken all that comes before the batch.
func (s *Session) writeLog() bool {
	if s.preface != nil {
		n, _ := s.link.Write(s.preface, nil)
		if s.preface = s.preface[n:]; len(s.preface) > 0 {
			s.Stall()
			return false
		}
		s.preface = nil
	}
	for s.unwritten < s.log.Len() {
		if s.held() {
			return false
		}
		b := s.log.At(s.unwritten)
		done := int(s.written - b.start)
		n, borrowed := b.write(s.link, done)
		if s.written += uint64(n); s.written < b.end() {
			s.Stall()
			return false
		}
		if done == 0 {
			s.growChunks()
		}
		s.unwritten++
		switch {
		case borrowed:
			s.Borrowed(b.lender)
			b.lender = nil
			s.dropBlock(nil)
		case !s.limits.Resumable:
			s.dropBlock(nil)
		default:
			s.retain(b)
		}
	}
	return true
}

func (s *Session) dropBlock(err error) {
	b := s.log.Pop()
	s.unwritten = max(0, s.unwritten-1)
	b.dropParts()
	if b.buffer.Release(); b.lender != nil {
		b.lender.Returned(err)
	}
}

// retain keeps a block that has been written, for replay.
func (s *Session) retain(b *block) {
	if b.term == IfAckedSoon {
		b.writtenAt = time.Now()
	}
	switch {
	case b.term == UntilAcked:
	case b.term == UntilWritten || s.overdue || s.quickestAck > shortRoundTrip:
		b.giveBack()
	case !s.timed:
		s.timed = true
		s.group.late.Add(s)
	}
}

// copyLate ends the wait of the sends that have had no acknowledgement in time.
func (s *Session) copyLate() {
	s.timed = false
	for i := range s.log.Len() {
		b := s.log.At(i)
		if _, own := b.lender.(*ownCopy); own || b.writtenAt.IsZero() {
			continue
		}
		if s.overdue = s.overdue || time.Since(b.writtenAt) >= copyDelay; s.overdue {
			b.giveBack()
		} else if !s.timed {
			s.timed = true
			s.group.late.Add(s)
		}
	}
}

// trimLog drops what the peer has acknowledged.
func (s *Session) trimLog() {
	for s.unwritten > 0 && s.log.At(0).last <= s.acked {
		if at := s.log.At(0).writtenAt; !at.IsZero() {
			if took := max(1, time.Since(at)); s.quickestAck == 0 || took < s.quickestAck {
				s.quickestAck = took
			}
			s.overdue = false
		}
		s.dropBlock(nil)
	}
	if s.logFull {
		s.checkLogFull()
		s.Wake()
	}
}

// rewind has the stream written again from a position.
func (s *Session) rewind(position uint64) {
	s.written, s.unwritten = position, 0
	for s.unwritten < s.log.Len() && s.log.At(s.unwritten).end() <= position {
		s.unwritten++
	}
}

// Borrowed says that the link uses a lender's memory until it calls Sent.
func (s *Session) Borrowed(lender Lender) {
	s.borrowed.Push(lender)
	s.group.Rearm()
}

// Sent implements link.Sink.
func (s *Session) Sent() {
	s.heard = true
	s.borrowed.Pop().Returned(nil)
}

// Recall ends the loans of the lenders that are meant, as soon as the link can. No byte is lost by it. It calls the link.
func (s *Session) Recall(meant func(Lender) bool) {
	for i := range s.log.Len() {
		if b := s.log.At(i); b.lender != nil && meant(b.lender) {
			b.giveBack()
		}
	}
	for i := range s.borrowed.Len() {
		if meant(*s.borrowed.At(i)) {
			s.RecallFromLink(link.Outgoing)
			return
		}
	}
}

// RecallFromLink is link.Link.Recall.
func (s *Session) RecallFromLink(what link.Loan) {
	switch m := s.move; {
	case m == nil || what == link.Outgoing:
		s.link.Recall(what)
	case m.in:
		m.next.link.Recall(what)
	case m.old.link != nil:
		m.old.link.Recall(what)
	}
	s.group.Rearm()
}

// DropLoans ends those of a session that has ended.
func (s *Session) DropLoans(err error) {
	for s.borrowed.Len() > 0 {
		s.borrowed.Pop().Returned(err)
	}
	for s.log.Len() > 0 {
		s.dropBlock(err)
	}
	s.buffer.Release()
	s.batch, s.buffer = nil, nil
}
