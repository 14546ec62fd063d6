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
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// An outcome is a row with its runs: ours, then the peers', then the baselines'.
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
		o.series = append(o.series, &series{contender: c, missing: !ok})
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
	r = ratio{ours.median(o.figure) / peer.median(o.figure), math.Inf(1), 0}
	for i := range ours.runs {
		round := o.figure(ours.runs[i]) / o.figure(peer.runs[i])
		r.low, r.high = min(r.low, round), max(r.high, round)
	}
	return r, true
}

type verdict string

const (
	unjudged   verdict = ""
	missed     verdict = "MISSED"
	metMust    verdict = "meets Must"
	metAim     verdict = "meets Aim"
	shortOfAim verdict = "short of Aim"
	// partial is a Must met against only some of the peers, which proves nothing.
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
	case o.must == 0 && o.aim == 0, !o.ourSeries().measured():
		return unjudged
	case o.must > 0 && r.median > o.must, o.noAllocs && o.allocs() >= strayAllocs:
		return missed
	case !ok, slices.ContainsFunc(o.peerSeries(), func(s *series) bool { return !s.measured() }):
		return partial
	case r.median <= o.aim:
		return metAim
	case o.must == 0:
		return shortOfAim
	default:
		return metMust
	}
}

// number prints three significant digits, or all of a whole part that has more.
func number(v float64) string {
	if v <= 0 {
		return fmt.Sprintf("%.3g", v)
	}
	return fmt.Sprintf("%.*f", max(0, min(4, 2-int(math.Floor(math.Log10(v))))), v)
}
