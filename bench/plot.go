//go:build linux

package main

import (
	"github.com/go-ofi/gofabric/internal/plot"
)

// plot draws the ratios of the first table, and each sweep.
func (r report) plot() []byte {
	var picture plot.Picture
	var curves []plot.Chart
	for i, t := range r.tables {
		if t.sweep {
			curves = append(curves, t.chart())
		} else if i == 0 {
			picture.Ratios("Our time over the better peer's. Shorter is faster.", t.bars())
		}
	}
	picture.Charts(curves...)
	return picture.SVG()
}

func (t table) bars() (bars []plot.Bar) {
	for _, o := range t.outcomes {
		if r, ok := o.ratio(); ok {
			bars = append(bars, plot.Bar{Label: o.title, Ratio: r.median})
		}
	}
	return bars
}

func (t table) chart() plot.Chart {
	chart := plot.Chart{Title: t.title + " (µs)"}
	for i, first := range t.outcomes[0].series {
		curve := plot.Curve{Name: first.name}
		for _, o := range t.outcomes {
			if s := o.series[i]; s.measured() {
				curve.Points = append(curve.Points, plot.Point{Bytes: o.size, Value: s.median(meanTime)})
			}
		}
		chart.Curves = append(chart.Curves, curve)
	}
	return chart
}
