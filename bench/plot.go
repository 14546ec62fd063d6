//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

const (
	plotWidth = 860
	ink       = "#222"
	grid      = "#ddd"
	lossInk   = "#d55e00"
)

// seriesInks go to ours and the peers, in a row's order. They stay apart for colour-blind readers.
var seriesInks = []string{"#0072b2", "#e69f00", "#009e73"}

// A canvas gathers SVG elements from the top down.
type canvas struct {
	strings.Builder
	top float64
}

// plot draws the ratios of the first table, and each sweep. It is empty if there is nothing to draw.
func (r report) plot() string {
	var c canvas
	for i, t := range r.tables {
		if t.sweep {
			c.curves(t)
		} else if i == 0 {
			c.bars(t)
		}
	}
	if c.Len() == 0 {
		return ""
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %.0f" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, plotWidth, c.top, c.String())
}

func (c *canvas) text(x, y float64, anchor, text string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y, anchor, ink, html.EscapeString(text))
}

func (c *canvas) line(x1, y1, x2, y2 float64, stroke string, width float64) {
	fmt.Fprintf(c, `<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" stroke="%s" stroke-width="%g"/>`+"\n", x1, y1, x2, y2, stroke, width)
}

func (c *canvas) heading(text string) {
	fmt.Fprintf(c, `<text x="16" y="%.1f" font-weight="bold" fill="%s">%s</text>`+"\n", c.top+26, ink, html.EscapeString(text))
	c.top += 44
}

func (c *canvas) bars(t table) {
	const left, right, pitch = 280, plotWidth - 70, 24
	drawn := slices.DeleteFunc(slices.Clone(t.outcomes), func(o outcome) bool {
		_, ok := o.ratio()
		return !ok
	})
	if len(drawn) == 0 {
		return
	}
	limit := 1.1
	for _, o := range drawn {
		r, _ := o.ratio()
		limit = max(limit, r.median, o.must)
	}
	x := func(ratio float64) float64 { return left + ratio/limit*(right-left) }
	c.heading("Our time over the better peer's. Shorter is faster; a tick is the row's Must.")
	bottom := c.top + float64(len(drawn)*pitch)
	for _, mark := range []float64{0, 0.5, 1} {
		c.line(x(mark), c.top, x(mark), bottom, grid, 1)
		c.text(x(mark), bottom+16, "middle", fmt.Sprint(mark))
	}
	for i, o := range drawn {
		r, _ := o.ratio()
		y, stroke := c.top+(float64(i)+0.5)*pitch, seriesInks[0]
		if r.median > 1 {
			stroke = lossInk
		}
		c.text(left-10, y+4, "end", o.title)
		c.line(left, y, x(r.median), y, stroke, 14)
		if o.must > 0 {
			c.line(x(o.must), y-10, x(o.must), y+10, ink, 2)
		}
		c.text(plotWidth-20, y+4, "end", fmt.Sprintf("%.2f", r.median))
	}
	c.top = bottom + 30
}

// curves draws time against size, both on logarithmic axes.
func (c *canvas) curves(t table) {
	const left, right, height = 70, plotWidth - 40, 260
	low, high := t.decades()
	if len(t.outcomes) < 2 || low >= high {
		return
	}
	c.heading(t.title + ": microseconds for a transfer. Lower is faster.")
	smallest, largest := math.Log2(float64(t.outcomes[0].size)), math.Log2(float64(t.outcomes[len(t.outcomes)-1].size))
	x := func(size int) float64 {
		return left + (math.Log2(float64(size))-smallest)/(largest-smallest)*(right-left)
	}
	y := func(decade float64) float64 { return c.top + (high-decade)/(high-low)*height }
	for decade := low; decade <= high; decade++ {
		c.line(left, y(decade), right, y(decade), grid, 1)
		c.text(left-8, y(decade)+4, "end", fmt.Sprint(math.Pow10(int(decade))))
	}
	for i := 0; i < len(t.outcomes); i += 2 {
		_, label := sizeNames(t.outcomes[i].size)
		c.text(x(t.outcomes[i].size), y(low)+18, "middle", label)
	}
	for i, first := range slices.Backward(t.outcomes[0].series) {
		var points []string
		for _, o := range t.outcomes {
			if s := o.series[i]; s.measured() {
				points = append(points, fmt.Sprintf("%.1f,%.1f", x(o.size), y(math.Log10(s.median(meanTime)))))
			}
		}
		if len(points) > 0 {
			stroke, legend := seriesInks[i%len(seriesInks)], c.top+20+18*float64(i)
			fmt.Fprintf(c, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`+"\n", strings.Join(points, " "), stroke)
			c.line(left+12, legend-4, left+36, legend-4, stroke, 3)
			c.text(left+44, legend, "start", first.name)
		}
	}
	c.top += height + 32
}

// decades returns the powers of ten between which all the table's times lie.
func (t table) decades() (low, high float64) {
	low, high = math.Inf(1), math.Inf(-1)
	for _, o := range t.outcomes {
		for _, s := range o.series {
			if s.measured() {
				decade := math.Log10(s.median(meanTime))
				low, high = min(low, math.Floor(decade)), max(high, math.Ceil(decade))
			}
		}
	}
	return low, high
}
