// Package flow is credit: a state machine with no I/O and no clock.
//
// A receiver grants credit only for memory that it is willing to hold, so whatever arrives can be taken in and a
// link never has to stop reading. A sender that lacks bytes asks, and only if the answer is still too little does
// it fall back to a rendezvous. So a send within the limits never depends on a receive, however lazily credit
// has returned.
package flow

import "math"

// Amount is a number of messages and of their bytes.
type Amount struct{ Messages, Bytes int }

// Add adds b to a.
func (a *Amount) Add(b Amount) {
	a.Messages += b.Messages
	a.Bytes += b.Bytes
}

// Minus returns the opposite of a.
func (a Amount) Minus() Amount { return Amount{-a.Messages, -a.Bytes} }

// Limits is all that a sender may send in its session's life, so that to hear them twice is harmless. Notices are
// writes with remote data, each of which takes an entry in the receiver's queue.
type Limits struct{ Messages, Bytes, Notices uint64 }

// Verdict is how a message may go.
type Verdict uint8

// The verdicts.
const (
	Eager      Verdict = iota
	Rendezvous         // for which only the message is spent, and no bytes
	Ask                // the sender is to ask for credit, and wait
	Wait
)

// Sender is what one end may send. At its zero value that is nothing.
type Sender struct {
	left    Amount
	notices int
	limits  Limits
	// A request for credit covers the messages posted before it, by their serial.
	askedUpTo, answeredUpTo uint64
}

// Covers reports whether a message may go eagerly.
func (s *Sender) Covers(size int) bool { return s.left.Messages > 0 && s.left.Bytes >= size }

// Spend counts a message with size bytes of eager payload.
func (s *Sender) Spend(size int) {
	s.left.Messages--
	s.left.Bytes -= size
}

// Decide judges a message. Serials rise from 1 in the order posted, and newest is the last so far.
func (s *Sender) Decide(size int, serial, newest uint64) Verdict {
	switch {
	case s.Covers(size):
		return Eager
	case s.left.Messages == 0:
		return Wait
	case serial <= s.answeredUpTo:
		return Rendezvous
	case s.askedUpTo != s.answeredUpTo:
		return Wait
	}
	s.askedUpTo = newest
	return Ask
}

// HasNotice reports whether a write with remote data may go.
func (s *Sender) HasNotice() bool { return s.notices > 0 }

// SpendNotice counts one.
func (s *Sender) SpendNotice() { s.notices-- }

// Raise takes the receiver's word, which may be its answer to Ask.
func (s *Sender) Raise(to Limits, answer bool) {
	raise(&s.left.Messages, &s.limits.Messages, to.Messages)
	raise(&s.left.Bytes, &s.limits.Bytes, to.Bytes)
	raise(&s.notices, &s.limits.Notices, to.Notices)
	if answer {
		s.answeredUpTo = s.askedUpTo
	}
}

// raise works modulo 2^64, and ignores a limit that lies behind.
func raise(left *int, limit *uint64, to uint64) {
	if more := to - *limit; int64(more) > 0 {
		*left, *limit = *left+int(min(more, uint64(math.MaxInt-*left))), to
	}
}
