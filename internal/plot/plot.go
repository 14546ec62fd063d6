// Package plot draws the benchmarks' results as SVG. It is no part of the library.
package plot

import (
	"fmt"
	"html"
	"strings"
)

const width = 960

// colours stay apart for colour-blind readers.
var colours = []string{"#0072b2", "#e69f00", "#009e73", "#d55e00"}

// A Picture is drawn from the top down. The zero value is empty.
type Picture struct {
	elements strings.Builder
	height   float64
}

// SVG returns what has been drawn.
func (p *Picture) SVG() []byte {
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%.0[2]f" viewBox="0 0 %[1]d %.0[2]f" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
%[3]s</svg>
`, width, p.height, p.elements.String())
}

// Heading adds a line of large text.
func (p *Picture) Heading(text string) {
	p.text(width/2, p.height+25, `text-anchor="middle" font-size="16"`, text)
	p.height += 35
}

// A Bar is one time over another.
type Bar struct {
	Label string
	Ratio float64
}

// Ratios adds a bar for each, of another colour if it is above 1.
func (p *Picture) Ratios(title string, bars []Bar) {
	const left, right, pitch = 310, width - 70, 22
	p.Heading(title)
	x := axis{high: 1, from: left, to: right}
	for _, b := range bars {
		x.high = max(x.high, b.Ratio)
	}
	for _, b := range bars {
		y, colour := p.height+pitch/2, colours[0]
		if b.Ratio > 1 {
			colour = colours[3]
		}
		p.text(left-10, y+4, `text-anchor="end"`, b.Label)
		p.line(left, y, x.at(b.Ratio), y, colour, 14)
		p.line(x.at(1), p.height, x.at(1), p.height+pitch, "#222", 1)
		p.text(width-25, y+4, `text-anchor="end"`, fmt.Sprintf("%.2f", b.Ratio))
		p.height += pitch
	}
	p.text(x.at(1), p.height+14, `text-anchor="middle"`, "1")
	p.height += 20
}

// axis maps values from low to high onto pixels.
type axis struct{ low, high, from, to float64 }

func (a axis) at(value float64) float64 {
	return a.from + (value-a.low)/(a.high-a.low)*(a.to-a.from)
}

func (p *Picture) add(format string, args ...any) { fmt.Fprintf(&p.elements, format+"\n", args...) }

func (p *Picture) text(x, y float64, attributes, text string) {
	p.add(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, html.EscapeString(text))
}

func (p *Picture) line(x1, y1, x2, y2 float64, colour string, thickness int) {
	p.add(`<path d="M%.1f %.1fL%.1f %.1f" stroke="%s" stroke-width="%d"/>`, x1, y1, x2, y2, colour, thickness)
}
