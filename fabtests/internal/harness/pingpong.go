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

// pingPong is the timed loop, in which the client sends first. It spells out receiveData, which Go,
// unlike C, would not inline.
func (s *session) pingPong(m *meter, size int) error {
	s.prepareSend(size)
	client := s.client()
	for i := range m.rounds {
		if m.due(i) {
			if err := m.mark(i); err != nil {
				return err
			}
		}
		var err error
		if client && s.verify {
			err = s.fillData(size)
		}
		if err == nil && client {
			err = s.send(&s.sendOp)
		}
		if err == nil && s.rx.posted == s.rx.done {
			err = s.postRecv()
		}
		if err == nil {
			err = s.await(&s.rx, s.rx.done+1, size)
		}
		if err == nil && (s.verify || !s.lateReceives) {
			err = s.takeData(size, i >= m.warmup)
		}
		if err == nil && !client && s.verify {
			err = s.fillData(size)
		}
		if err == nil && !client {
			err = s.send(&s.sendOp)
		}
		if err != nil {
			return err
		}
	}
	m.stop()
	return nil
}

// fillData changes fi_pingpong's payload for each round. The other programs always send the same.
func (s *session) fillData(size int) error {
	if s.pattern != utility {
		return nil
	}
	fill(s.txBuf[:size], s.payloadsSent*utilityLetterStep)
	s.payloadsSent = (s.payloadsSent + 1) % len(alphabet)
	return s.upload(s.txBuf[:size])
}

func (s *session) receiveData(size int, timed bool) error {
	if err := s.arrive(size); err != nil {
		return err
	}
	return s.takeData(size, timed)
}

// takeData checks only timed messages, since C leaves the others blank.
func (s *session) takeData(size int, timed bool) error {
	if s.verify {
		if err := s.checkIf(timed, s.inbox[:size], s.payloadsChecked*utilityLetterStep); err != nil {
			return err
		}
		if s.pattern == utility {
			s.payloadsChecked = (s.payloadsChecked + 1) % len(alphabet)
		}
	}
	return s.repost()
}
