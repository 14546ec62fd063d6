package harness

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

// threadedStep runs every session's warm-up, and then every session's timed rounds. The clock, the samples
// and the progress are the first session's, and stop when the last session does.
func (r *run) threadedStep(size int) (report.Row, error) {
	meters := make([]*meter, len(r.sessions))
	for i := range meters {
		if meters[i] = r.newMeter(size, r.threads); i > 0 {
			meters[i].progress, meters[i].samples = nil, nil
		}
	}
	m := meters[0]
	if !r.sizes.single {
		if err := r.side.swap(sideSync, sideSync); err != nil {
			return m.row, err
		}
	}
	if err := r.together(meters, 0, m.warmup); err != nil {
		return m.row, err
	}
	if err := m.mark(m.warmup); err != nil {
		return m.row, err
	}
	if err := r.together(meters, m.warmup, m.rounds); err != nil {
		return m.row, err
	}
	m.stop()
	return m.row, nil
}

// together runs the rounds from first up to end in all sessions at once. One's failure ends the others.
func (r *run) together(meters []*meter, first, end int) error {
	var group errgroup.Group
	for i, s := range r.sessions {
		group.Go(func() error {
			err := s.oneAtATime(meters[i], first, end)
			if err != nil {
				r.giveUp(err)
			}
			return err
		})
	}
	if group.Wait() != nil {
		return context.Cause(r.ctx)
	}
	return nil
}

func (s *session) oneAtATime(m *meter, first, end int) (err error) {
	s.prepareSend(m.row.Bytes)
	client := s.client()
	for i := first; i < end && err == nil; i++ {
		if m.due(i) {
			err = m.mark(i)
		}
		if err == nil && client {
			err = s.send(&s.sendOp)
		}
		if err == nil && (!client || s.bothWays) {
			err = s.receiveData(m.row.Bytes, true)
		}
		if err == nil && !client && s.bothWays {
			err = s.send(&s.sendOp)
		}
	}
	return err
}
