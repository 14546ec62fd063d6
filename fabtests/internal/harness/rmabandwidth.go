package harness

import (
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

// rmaBandwidthStep streams accesses, each to its own slot of a window. The window is drained when it is
// full, before the clock starts, and at the end, even if it is empty.
func (s *session) rmaBandwidthStep(size int) (report.Row, error) {
	m := s.newMeter(size, 1)
	if err := s.sync(); err != nil {
		return m.row, err
	}
	s.watchdog.expect(0)
	if err := s.streamAccesses(m, size); err != nil {
		return m.row, err
	}
	m.stop()
	s.watchdog.expect(m.row.Elapsed) // the peer runs its own stream, and may be well behind
	return m.row, nil
}

func (s *session) streamAccesses(m *meter, size int) (err error) {
	op := s.access(size)
	local, remote := s.txBuf, op.Offset
	if op.Kind == fabric.OpRead {
		local = s.rxBuf
	}
	withData := s.operation == opWriteData
	passive := withData && !s.client()
	inWindow := 0
	for i := range m.rounds {
		if i == m.warmup {
			err, inWindow = s.drainAccesses(size, inWindow), 0
		}
		if err == nil && m.due(i) {
			err = m.mark(i)
		}
		if err == nil && s.verify && inWindow == 0 && size > 0 {
			if err = s.wipe(s.rxBuf[windowStart:][:size*s.slotsUsed(size)]); err == nil {
				err = s.sync()
			}
		}
		if err == nil && i < m.warmup && withData {
			err = s.warmReverse()
		}
		offset := windowStart + inWindow*size
		if inWindow++; err == nil && !passive {
			s.aim(&op, local[offset:][:size])
			op.Offset = remote + uint64(offset)
			if s.more {
				s.hintMore(&op, m, i, inWindow)
			}
			err = s.transmit(&op)
		}
		if err == nil && inWindow == s.window {
			err, inWindow = s.drainAccesses(size, inWindow), 0
		}
		if err != nil {
			return err
		}
	}
	return s.drainAccesses(size, inWindow)
}

// warmReverse warms the path of the acknowledgements, with a message from the server.
func (s *session) warmReverse() error {
	if s.client() {
		return s.postRecv()
	}
	return s.postControl(ack, 0)
}

func (s *session) drainAccesses(size, count int) (err error) {
	switch {
	case s.operation != opWriteData:
		if err = s.drain(); err == nil && s.verify && s.operation == opWrite {
			err = s.sync() // after which the peer's writes are here too
		}
	case s.client():
		return s.awaitAck()
	default:
		err = s.await(&s.writes, s.writes.done+uint64(count), anySize)
	}
	if err == nil && s.verify {
		err = s.check(s.rxBuf[windowStart:][:size*count], 0)
	}
	if err == nil && s.operation == opWriteData {
		err = s.sendControl(ack, 0)
	}
	return err
}

// rmaBandwidthFinish makes sure that the writes have landed, since the side socket may overtake them.
func (s *session) rmaBandwidthFinish() error {
	if s.sideSync && s.operation == opWrite {
		flush := s.access(1)
		flush.Flags = s.posting
		if err := s.send(&flush); err != nil {
			return err
		}
	}
	return s.finish()
}
