package harness

import (
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

// The words of fi_pingpong.
const (
	utilityQuestion = "q\x00"
	utilityAnswer   = "a\x00"
	utilityCounted  = "cnt ok\x00"
	utilityLast     = "fin\x00"
)

func (r *run) greetUtilityServer() error {
	server, err := readNameRecord(r.info, r.side)
	if err != nil {
		return err
	}
	if err := r.open(fabricHints{source: r.sourceName(0), dest: server}); err != nil {
		return err
	}
	s := r.sessions[0]
	if r.endpoint == fabric.MSG {
		return s.dial(server)
	}
	if err := r.sendNameRecord(s.ep.Name()); err != nil {
		return err
	}
	return s.insert(server)
}

func (r *run) sendNameRecord(name string) error {
	record, err := encodeNameRecord(r.info, name)
	if err != nil {
		return err
	}
	return r.side.write(record)
}

func (s *session) utilityStep(size int) (report.Row, error) {
	m := s.newMeter(size, 2)
	s.debugf("%d round trips of %d bytes", m.rounds, size)
	if err := s.side.swap(utilityQuestion, utilityAnswer); err != nil {
		return m.row, err
	}
	before := s.rx.done
	err := s.pingPong(m, size)
	if err == nil {
		m.row.Acked, err = s.swapCount(int(s.rx.done - before))
	}
	return m.row, err
}

// swapCount returns the client's count of replies, at both ends.
func (s *session) swapCount(own int) (int, error) {
	if s.client() {
		if err := s.side.write(encodeCount(own)); err != nil {
			return 0, err
		}
		return own, s.side.expect(utilityCounted)
	}
	record, err := s.side.read(countRecordLen)
	if err != nil {
		return 0, err
	}
	count, err := decodeCount(record)
	if err != nil {
		return 0, err
	}
	return count, s.side.write([]byte(utilityCounted))
}

// utilityFinish has both ends send at once.
func (s *session) utilityFinish() error {
	if err := s.sendControl([]byte(utilityLast), s.confirmed()); err != nil {
		return err
	}
	return s.arrive(len(utilityLast))
}
