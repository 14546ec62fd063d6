package report

import (
	"cmp"
	"fmt"
	"html"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

// The measures of a chart, in pixels. A plot has two, side by side.
const (
	chartWidth, plotHeight = 480, 400
	left, right            = 70, chartWidth - 25
	top, bottom            = 75, plotHeight - 55
	maxSizeLabels          = 9
)

type series struct {
	name, colour string
	value        func(Row) float64
}

// Plot draws the rows so far as SVG: latency and bandwidth against size, on logarithmic axes.
// Without rows it returns nil.
func (p *Printer) Plot() []byte {
	if len(p.rows) == 0 {
		return nil
	}
	rows := slices.SortedStableFunc(slices.Values(p.rows), func(a, b Row) int { return cmp.Compare(a.Bytes, b.Bytes) })
	latency := []series{{"mean", "#0072b2", Row.usecPerTransfer}}
	if rows[0].Percentiles != nil {
		latency = append(latency,
			series{"p50", "#009e73", func(r Row) float64 { return r.Percentiles.P50 }},
			series{"p99", "#e69f00", func(r Row) float64 { return r.Percentiles.P99 }},
			series{"p99.9", "#d55e00", func(r Row) float64 { return r.Percentiles.P999 }})
	}
	var c canvas
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">`,
		2*chartWidth, plotHeight)
	c.add(`<rect width="100%%" height="100%%" fill="white"/>`)
	c.text(chartWidth, 25, `text-anchor="middle" font-size="16"`,
		fmt.Sprintf("%s on %s (%s)", p.Run.Program, p.Run.Provider, p.Run.Endpoint))
	c.chart(0, "Latency (usec/xfer)", rows, latency)
	c.chart(chartWidth, "Bandwidth (MB/sec)", rows, []series{{"mean", "#0072b2", Row.mbPerSecond}})
	c.add(`</svg>`)
	return []byte(c.String())
}

type canvas struct{ strings.Builder }

func (c *canvas) add(format string, args ...any) { c.WriteString(fmt.Sprintf(format, args...) + "\n") }

func (c *canvas) text(x, y float64, attributes, text string) {
	c.add(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, html.EscapeString(cli.Printable(text)))
}

func (c *canvas) gridLine(x1, y1, x2, y2 float64) {
	c.add(`<path d="M%.1f %.1fL%.1f %.1f" stroke="#ddd"/>`, x1, y1, x2, y2)
}

// axis maps exponents from low to high onto pixels.
type axis struct{ low, high, from, to float64 }

func newAxis(exponents []float64, from, to float64) axis {
	if len(exponents) == 0 {
		exponents = []float64{0}
	}
	low := math.Floor(slices.Min(exponents))
	return axis{low, max(math.Ceil(slices.Max(exponents)), low+1), from, to}
}

func (a axis) at(exponent float64) float64 {
	return a.from + (exponent-a.low)/(a.high-a.low)*(a.to-a.from)
}

// sizeExponent puts size 0 one step below size 1.
func sizeExponent(r Row) float64 { return math.Log2(max(float64(r.Bytes), 0.5)) }

func (c *canvas) chart(offset int, title string, rows []Row, lines []series) {
	var xs, ys []float64
	for _, r := range rows {
		xs = append(xs, sizeExponent(r))
		for _, s := range lines {
			if v := s.value(r); v > 0 {
				ys = append(ys, math.Log10(v))
			}
		}
	}
	x, y := newAxis(xs, left, right), newAxis(ys, bottom, top)
	c.add(`<g transform="translate(%d)">`, offset)
	c.text(left, top-12, `font-weight="bold"`, title)
	c.grid(x, y)
	for i, s := range lines {
		c.curve(x, y, rows, s)
		if len(lines) > 1 {
			c.text(float64(right-42*(len(lines)-i)+6), top-12, `fill="`+s.colour+`"`, s.name)
		}
	}
	c.add(`</g>`)
}

func (c *canvas) grid(x, y axis) {
	for e := x.low; e <= x.high; e += math.Ceil((x.high - x.low + 1) / maxSizeLabels) {
		c.gridLine(x.at(e), top, x.at(e), bottom)
		c.text(x.at(e), bottom+18, `text-anchor="middle"`, Size(int64(math.Exp2(e))))
	}
	for e := y.low; e <= y.high; e++ {
		c.gridLine(left, y.at(e), right, y.at(e))
		c.text(left-8, y.at(e)+4, `text-anchor="end"`, strconv.FormatFloat(math.Pow10(int(e)), 'f', -1, 64))
	}
	c.add(`<rect x="%d" y="%d" width="%d" height="%d" fill="none" stroke="#666"/>`, left, top, right-left, bottom-top)
	c.text((left+right)/2, bottom+40, `text-anchor="middle"`, "Message size (bytes)")
}

func (c *canvas) curve(x, y axis, rows []Row, s series) {
	var points []string
	for _, r := range rows {
		if v := s.value(r); v > 0 {
			px, py := x.at(sizeExponent(r)), y.at(math.Log10(v))
			points = append(points, fmt.Sprintf("%.1f,%.1f", px, py))
			c.add(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"><title>%d bytes: %.2f</title></circle>`, px, py, s.colour, r.Bytes, v)
		}
	}
	c.add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), s.colour)
}
