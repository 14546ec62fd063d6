package harness

import (
	"time"

	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

const (
	// The timed runs of all sizes share timedInAll, within these bounds for each.
	timedInAll    = 2400 * time.Millisecond
	longestTimed  = 400 * time.Millisecond
	shortestTimed = 20 * time.Millisecond
	// A trial must last this part of the timed run before its speed is believed.
	trialsPerRun = 10
	maxGrowth    = 20
	maxTrial     = 1e9 - 1 // counts travel in nine digits
)

// stepFunc measures one size.
type stepFunc func(size int) (report.Row, error)

// calibrated runs each size in ever longer trials, which also warm it up, until one lasts long enough to be
// believed. Before each, the client sends its iterations, or 0 when it has its result. Only ends that are
// both ours can do this.
func (s *session) calibrated(step stepFunc) stepFunc {
	warmup := s.warmup
	target := min(max(timedInAll/time.Duration(len(s.sizes.list)), shortestTimed), longestTimed)
	return func(size int) (row report.Row, err error) {
		s.warmup = warmup
		for plan := (trialPlan{target: target, iterations: 1}); ; s.warmup = 0 {
			if s.iterations, err = s.agreeOn(plan.iterations); err != nil || s.iterations == 0 {
				return row, err
			}
			if row, err = step(size); err != nil {
				return row, err
			}
			plan.advance(row.Elapsed)
		}
	}
}

// agreeOn returns the client's count at both ends. The server answers, so that two counts are never under way
// to the one buffer.
func (s *session) agreeOn(count int) (int, error) {
	if s.client() {
		if err := s.sendControl(encodeCount(count), 0); err != nil {
			return 0, err
		}
		return count, s.receive(0)
	}
	record, err := s.receiveControl()
	if err == nil {
		count, err = decodeCount(record)
	}
	if err != nil {
		return 0, err
	}
	return count, s.sendControl(nil, 0)
}

// trialPlan chooses the iterations of each trial from the time that the last one took.
type trialPlan struct {
	target     time.Duration
	iterations int  // of the next trial, or 0 if the last was the result
	final      bool // it is meant to last for target, and would not do so only by a stall
}

func (p *trialPlan) advance(elapsed time.Duration) {
	if p.final && elapsed >= p.target/2 || p.iterations == maxTrial {
		p.iterations = 0
		return
	}
	goal := p.target
	if p.final = elapsed >= p.target/trialsPerRun/2; !p.final {
		goal /= trialsPerRun
	}
	growth := min(float64(goal)/float64(max(elapsed, 1)), maxGrowth)
	p.iterations = int(min(growth*float64(p.iterations)+1, maxTrial))
}
