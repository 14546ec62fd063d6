//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

// A table is a section that has been measured.
type table struct {
	section
	outcomes []outcome
}

type column struct {
	header string
	text   bool // aligned to the left
	cell   func(i int, o outcome) string
}

// publicColumns are for users, to whom the project's targets mean nothing.
func (t table) publicColumns(ratio func(int, outcome) string) []column {
	columns := []column{{"Case", true, func(_ int, o outcome) string { return o.title }}}
	var names []string
	for _, o := range t.outcomes {
		for _, s := range o.series {
			names = addNew(names, s.name)
		}
	}
	if at := slices.Index(names, beforeName); at > 0 {
		names = slices.Insert(slices.Delete(names, at, at+1), 1, beforeName)
	}
	for _, name := range names {
		columns = append(columns, column{name, false, func(_ int, o outcome) string { return o.cell(name) }})
	}
	return append(columns, column{"Ratio", false, ratio})
}

func (t table) columns() []column {
	return append(t.publicColumns(ratioCell),
		column{"Change", false, func(_ int, o outcome) string { return spread(o.change()) }},
		column{"Target", false, func(_ int, o outcome) string { return bound(o.target) }},
		column{"Goal", false, func(_ int, o outcome) string { return bound(o.goal) }},
		column{"Result", true, func(_ int, o outcome) string { return strings.TrimSpace(string(o.verdict()) + " " + o.note) }},
		column{"Growth", false, t.growthCell},
		column{"Our p50 / p99", false, func(_ int, o outcome) string { return percentilesCell(o.ourSeries()) }},
		column{"Their p50 / p99", false, func(_ int, o outcome) string { return percentilesCell(o.betterPeer()) }},
		column{"Allocations", false, allocsCell},
	)
}

func (o outcome) cell(name string) string {
	i := slices.IndexFunc(o.series, func(s *series) bool { return s.name == name })
	switch {
	case i < 0:
		return ""
	case o.series[i].missing:
		return "missing"
	case !o.series[i].measured():
		return "failed"
	default:
		return number(o.series[i].median(o.figure))
	}
}

func ratioCell(_ int, o outcome) string { return spread(o.ratio()) }

func medianRatioCell(i int, o outcome) string {
	median, _, _ := strings.Cut(ratioCell(i, o), " ")
	return median
}

func spread(r ratio, ok bool) string {
	if !ok {
		return ""
	}
	if r.high < 0.1 {
		return fmt.Sprintf("%.3f (%.3f-%.3f)", r.median, r.low, r.high)
	}
	return fmt.Sprintf("%.2f (%.2f-%.2f)", r.median, r.low, r.high)
}

func bound(v float64) string {
	if v == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f", v)
}

func (t table) growthCell(i int, o outcome) string {
	if !t.sweep || i == 0 {
		return ""
	}
	half := t.outcomes[i-1]
	if 2*half.size != o.size || !half.ourSeries().measured() || !o.ourSeries().measured() {
		return ""
	}
	return fmt.Sprintf("%.2f", o.ourSeries().median(meanTime)/half.ourSeries().median(meanTime))
}

func percentilesCell(s *series) string {
	if s == nil || !s.measured() || s.runs[0].P50 == 0 {
		return ""
	}
	return number(s.median(func(r workload.Result) float64 { return r.P50 })) + " / " + number(s.median(func(r workload.Result) float64 { return r.P99 }))
}

func allocsCell(_ int, o outcome) string {
	if !o.noAllocs || !o.ourSeries().measured() {
		return ""
	}
	return fmt.Sprintf("%.2f", o.allocs())
}

func (t table) markdown(columns []column) string {
	return fmt.Sprintf("\n### %s\n\n%s\n\n%s%s", t.title, t.intro, t.grid(columns), t.failures())
}

// grid pads its cells, so that it reads as well in a terminal. Columns with nothing in them are left out.
func (t table) grid(columns []column) string {
	lines := make([]string, 2+len(t.outcomes))
	for _, c := range columns {
		cells := []string{c.header, ""}
		for i, o := range t.outcomes {
			cells = append(cells, c.cell(i, o))
		}
		if strings.Join(cells[2:], "") == "" {
			continue
		}
		width := 0
		for _, cell := range cells {
			width = max(width, utf8.RuneCountInString(cell))
		}
		if cells[1] = strings.Repeat("-", width-1) + ":"; c.text {
			cells[1], width = strings.Repeat("-", width), -width
		}
		for i, cell := range cells {
			lines[i] += fmt.Sprintf("| %*s ", width, cell)
		}
	}
	return strings.Join(lines, "|\n") + "|\n"
}

func (t table) failures() (text string) {
	for _, o := range t.outcomes {
		for _, s := range o.series {
			if s.err != nil {
				text += fmt.Sprintf("\n%s failed in %s: %s\n", s.name, o.name, plain(s.err.Error()))
			}
		}
	}
	return text
}

var markup = strings.NewReplacer("\n", "; ", "<", `\<`, "[", `\[`, "`", "\\`", "*", `\*`)

// plain keeps text from another program on one line, and from being read as Markdown.
func plain(text string) string { return markup.Replace(text) }
