package harness

import (
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

// bandwidthStep streams from the client, which waits for an acknowledgement after each window, and
// once more at the end. The windows do not start again when the clock does.
func (s *session) bandwidthStep(size int) (report.Row, error) {
	m := s.newMeter(size, 1)
	if err := s.sync(); err != nil {
		return m.row, err
	}
	s.prepareSend(size)
	stream := s.receiveStream
	if s.client() {
		stream = s.sendStream
	}
	if err := stream(m, size); err != nil {
		return m.row, err
	}
	m.stop()
	return m.row, nil
}

func (s *session) sendStream(m *meter, _ int) error {
	inWindow := 0
	for i := range m.rounds {
		if m.due(i) {
			if err := m.mark(i); err != nil {
				return err
			}
		}
		if inWindow++; s.more {
			s.hintMore(&s.sendOp, m, i, inWindow)
		}
		if err := s.ep.Post(&s.sendOp); err != nil {
			if err := s.retry(&s.sendOp, err); err != nil {
				return err
			}
		}
		if s.countTransmit(&s.sendOp); inWindow == s.window {
			if err := s.awaitAck(); err != nil {
				return err
			}
			inWindow = 0
		}
	}
	return s.awaitAck()
}

// hintMore sets the More flag on a timed transmit that is not the last before a wait.
func (s *session) hintMore(op *fabric.Op, m *meter, round, inWindow int) {
	op.Flags &^= fabric.More
	if inWindow < s.window && round >= m.warmup && round < m.rounds-1 {
		op.Flags |= fabric.More
	}
}

// awaitAck waits for every transmit, and for an acknowledgement in each posted receive.
func (s *session) awaitAck() error {
	if err := s.drain(); err != nil {
		return err
	}
	if err := s.await(&s.rx, s.rx.posted, len(ack)); err != nil {
		return err
	}
	return s.postRecv()
}

func (s *session) receiveStream(m *meter, size int) error {
	inWindow := 0
	for i := range m.rounds {
		if m.due(i) {
			if err := m.mark(i); err != nil {
				return err
			}
		}
		if err := s.postRecv(); err != nil {
			return err
		}
		if inWindow++; inWindow == s.window {
			if err := s.ackWindow(size); err != nil {
				return err
			}
			inWindow = 0
		}
	}
	return s.ackWindow(size)
}

// ackWindow waits for all receives but the newest, which is now the standing one.
func (s *session) ackWindow(size int) error {
	first := s.rx.done
	if err := s.await(&s.rx, s.rx.posted-1, size); err != nil {
		return err
	}
	for n := first; s.verify && n < s.rx.done; n++ {
		if err := s.check(s.slot(n)[:size], 0); err != nil {
			return err
		}
	}
	return s.sendControl(ack, 0)
}
