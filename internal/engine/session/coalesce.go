package session

const (
	longBurst = 8 // sends
	longRun   = 4 // bursts
)

// coalescer follows the bursts of a session's transmits: those with no poll between them.
type coalescer struct {
	burstAt    uint64
	burst      int
	alone      int // how many of this burst are written at once
	longBursts int // in a row
}

// InBurst counts a transmit, and reports whether it may wait to share a write. The first two after a poll may not,
// since an answer may depend on them. After a long burst only the first is spared, and after a run of them, none.
func (s *Session) InBurst() bool {
	if s.burstAt != s.group.flushes {
		s.beginBurst()
	}
	s.burst++
	return s.burst > s.alone
}

func (s *Session) beginBurst() {
	switch s.longBursts++; {
	case s.burst < longBurst:
		s.longBursts, s.alone = 0, 2
	case s.longBursts < longRun:
		s.alone = 1
	default:
		s.alone = 0
	}
	s.burstAt, s.burst = s.group.flushes, 0
}
