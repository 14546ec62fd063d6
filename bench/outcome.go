//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

// A series is one contender's runs of one row.
type series struct {
	contender
	runs    []workload.Result
	missing bool
	err     error
}

func meanTime(r workload.Result) float64 { return r.Usec }

func (s *series) measured() bool { return s.err == nil && len(s.runs) > 0 }

func (s *series) median(figure func(workload.Result) float64) float64 {
	values := make([]float64, len(s.runs))
	for i, r := range s.runs {
		values[i] = figure(r)
	}
	return median(values)
}

func median(values []float64) float64 {
	values = slices.Sorted(slices.Values(values))
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// An outcome is a row with its runs: ours, then the peers', the baselines' and the other checkout's.
type outcome struct {
	row
	series []*series
}

func newOutcome(l *lab, r row) outcome {
	if r.figure == nil {
		r.figure = meanTime
	}
	o := outcome{row: r}
	for _, c := range r.contenders() {
		c, ok := l.available(c)
		o.series = append(o.series, &series{contender: c, missing: !ok || l.Tools[toolFor[r.surroundings].name].Missing != ""})
	}
	return o
}

func (o outcome) ourSeries() *series { return o.series[0] }

func (o outcome) peerSeries() []*series { return o.series[1 : 1+len(o.peers)] }

// betterPeer returns the one with the lowest median, or nil.
func (o outcome) betterPeer() (best *series) {
	for _, s := range o.peerSeries() {
		if s.measured() && (best == nil || s.median(o.figure) < best.median(o.figure)) {
			best = s
		}
	}
	return best
}

// A ratio is our median over the better peer's, with the extremes of single rounds.
type ratio struct{ median, low, high float64 }

func (o outcome) ratio() (r ratio, ok bool) {
	ours, peer := o.ourSeries(), o.betterPeer()
	if !ours.measured() || peer == nil {
		return r, false
	}
	rounds := o.roundByRound(peer)
	return ratio{ours.median(o.figure) / peer.median(o.figure), slices.Min(rounds), slices.Max(rounds)}, true
}

// change is the median of our runs over the other checkout's, round by round. A small difference then shows
// even if the machine's speed jumps between rounds.
func (o outcome) change() (r ratio, ok bool) {
	before := o.series[len(o.series)-1]
	if o.before == nil || !o.ourSeries().measured() || !before.measured() {
		return r, false
	}
	rounds := o.roundByRound(before)
	return ratio{median(rounds), slices.Min(rounds), slices.Max(rounds)}, true
}

func (o outcome) roundByRound(other *series) (ratios []float64) {
	for i, run := range o.ourSeries().runs {
		ratios = append(ratios, o.figure(run)/o.figure(other.runs[i]))
	}
	return ratios
}

type verdict string

const (
	unjudged    verdict = ""
	missed      verdict = "MISSED"
	metTarget   verdict = "meets target"
	metGoal     verdict = "meets goal"
	shortOfGoal verdict = "short of goal"
	// partial is a target met against only some of the peers, which proves nothing.
	partial verdict = "peer absent"
)

// strayAllocs is the rate of allocation, for each round trip, below which it is not the data path's.
const strayAllocs = 0.01

func (o outcome) allocs() float64 {
	return o.ourSeries().median(func(r workload.Result) float64 { return r.Allocs })
}

func (o outcome) verdict() verdict {
	r, ok := o.ratio()
	if o.absolute && o.ourSeries().measured() {
		r.median, ok = o.ourSeries().median(o.figure), true
	}
	switch {
	case o.target == 0 && o.goal == 0, !o.ourSeries().measured():
		return unjudged
	case o.target > 0 && r.median > o.target, o.noAllocs && o.allocs() >= strayAllocs:
		return missed
	case !ok, slices.ContainsFunc(o.peerSeries(), func(s *series) bool { return !s.measured() }):
		return partial
	case r.median <= o.goal:
		return metGoal
	case o.target == 0:
		return shortOfGoal
	default:
		return metTarget
	}
}

// number prints three significant digits, or all of a whole part that has more.
func number(v float64) string {
	if v <= 0 {
		return fmt.Sprintf("%.3g", v)
	}
	return fmt.Sprintf("%.*f", max(0, min(4, 2-int(math.Floor(math.Log10(v))))), v)
}
