package harness

import "github.com/go-ofi/gofabric/fabtests/internal/report"

// utilityLetterStep is how far along the alphabet each of fi_pingpong's payloads starts from the last.
const utilityLetterStep = 7

func (s *session) pingPongStep(size int) (report.Row, error) {
	m := s.newMeter(size, 2)
	if err := s.sync(); err != nil {
		return m.row, err
	}
	err := s.pingPong(m, size)
	return m.row, err
}

// pingPong is the timed loop, in which the client sends first.
func (s *session) pingPong(m *meter, size int) error {
	s.aim(size)
	client := s.client()
	for i := range m.rounds {
		if m.due(i) {
			if err := m.mark(i); err != nil {
				return err
			}
		}
		if client {
			if err := s.sendData(); err != nil {
				return err
			}
		}
		if err := s.receiveData(size, i >= m.warmup); err != nil {
			return err
		}
		if !client {
			if err := s.sendData(); err != nil {
				return err
			}
		}
	}
	m.stop()
	return nil
}

func (s *session) sendData() error {
	if s.verify && s.pattern == utility {
		fill(s.sendOp.Buf, s.payloadsSent*utilityLetterStep)
		s.payloadsSent = (s.payloadsSent + 1) % len(alphabet)
	}
	return s.send(&s.sendOp)
}

// receiveData checks only timed messages, since C leaves the others blank.
func (s *session) receiveData(size int, timed bool) error {
	if err := s.arrive(size); err != nil {
		return err
	}
	if s.verify {
		if !timed {
			clear(s.inbox[:size])
		} else if err := check(s.inbox[:size], s.payloadsChecked*utilityLetterStep); err != nil {
			return err
		}
		if s.pattern == utility {
			s.payloadsChecked = (s.payloadsChecked + 1) % len(alphabet)
		}
	}
	return s.repost()
}
