package plot

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Chart has values against message sizes, on logarithmic axes.
type Chart struct {
	Title  string
	Curves []Curve
}

// A Curve has its points in order of size.
type Curve struct {
	Name   string
	Points []Point
}

// A Point is drawn only if its value is above zero.
type Point struct {
	Bytes int
	Value float64
}

// exponents puts size 0 one step below size 1.
func (p Point) exponents() (x, y float64) {
	return math.Log2(max(float64(p.Bytes), 0.5)), math.Log10(p.Value)
}

// The measures of a chart, in pixels.
const (
	chartHeight   = 365
	top, bottom   = 40, chartHeight - 55
	maxSizeLabels = 10
)

// Charts adds some side by side.
func (p *Picture) Charts(charts ...Chart) {
	for i, c := range charts {
		each := float64(width / len(charts))
		p.add(`<g transform="translate(%.0f %.0f)">`, float64(i)*each, p.height)
		p.chart(c, 70, each-25)
		p.add(`</g>`)
	}
	p.height += chartHeight
}

func (p *Picture) chart(c Chart, left, right float64) {
	var xs, ys []float64
	for _, curve := range c.Curves {
		for _, point := range curve.Points {
			if x, y := point.exponents(); point.Value > 0 {
				xs, ys = append(xs, x), append(ys, y)
			}
		}
	}
	x, y := spanning(xs, left, right), spanning(ys, bottom, top)
	p.text(left, top-12, `font-weight="bold"`, c.Title)
	p.grid(x, y)
	for i, curve := range slices.Backward(c.Curves) { // so that the first is on top
		colour := colours[i%len(colours)]
		p.curve(x, y, curve, colour)
		if len(c.Curves) > 1 {
			p.text(left+8, float64(top+16*(i+1)), `fill="`+colour+`"`, curve.Name)
		}
	}
}

// spanning returns an axis from one whole exponent to another.
func spanning(exponents []float64, from, to float64) axis {
	if len(exponents) == 0 {
		exponents = []float64{0}
	}
	low := math.Floor(slices.Min(exponents))
	return axis{low, max(math.Ceil(slices.Max(exponents)), low+1), from, to}
}

func (p *Picture) grid(x, y axis) {
	for e := x.low; e <= x.high; e += math.Ceil((x.high - x.low + 1) / maxSizeLabels) {
		p.line(x.at(e), top, x.at(e), bottom, "#ddd", 1)
		p.text(x.at(e), bottom+18, `text-anchor="middle"`, powerOfTwo(int(e)))
	}
	for e := y.low; e <= y.high; e++ {
		p.line(x.from, y.at(e), x.to, y.at(e), "#ddd", 1)
		p.text(x.from-8, y.at(e)+4, `text-anchor="end"`, strconv.FormatFloat(math.Pow10(int(e)), 'f', -1, 64))
	}
	p.add(`<rect x="%.0f" y="%d" width="%.0f" height="%d" fill="none" stroke="#666"/>`, x.from, top, x.to-x.from, bottom-top)
	p.text((x.from+x.to)/2, bottom+40, `text-anchor="middle"`, "Message size (bytes)")
}

func powerOfTwo(exponent int) string {
	if exponent < 0 {
		return "0"
	}
	units := []string{"", "k", "m", "g"}
	unit := min(exponent/10, len(units)-1)
	return strconv.Itoa(1<<(exponent-10*unit)) + units[unit]
}

func (p *Picture) curve(x, y axis, c Curve, colour string) {
	var points []string
	for _, point := range c.Points {
		if ex, ey := point.exponents(); point.Value > 0 {
			points = append(points, fmt.Sprintf("%.1f,%.1f", x.at(ex), y.at(ey)))
			p.add(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"><title>%d bytes: %.2f</title></circle>`, x.at(ex), y.at(ey), colour, point.Bytes, point.Value)
		}
	}
	p.add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), colour)
}
