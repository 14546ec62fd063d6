//go:build linux

package main

import (
	"encoding/xml"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

// outcomeOf has a target of 1 and a goal of 0.5. Its times are ours, two peers' and a baseline's; nil is missing.
func outcomeOf(ours, first, second, baseline []float64) outcome {
	o := newOutcome(new(lab), row{
		name: "a/row", title: "a <b> & c", target: 1, goal: 0.5, size: 1,
		ours: contender{name: ourName}, peers: []contender{{name: "first"}, {name: "second"}}, baselines: []contender{{name: "baseline"}},
	})
	for i, times := range [][]float64{ours, first, second, baseline} {
		o.series[i].missing = times == nil
		for _, usec := range times {
			o.series[i].runs = append(o.series[i].runs, workload.Result{Usec: usec})
		}
	}
	return o
}

func TestRatioIsAgainstTheBetterPeer(t *testing.T) {
	o := outcomeOf([]float64{3, 90, 2}, []float64{1, 8, 9}, []float64{4, 5, 4}, []float64{1, 1, 1})
	if got, _ := o.ratio(); got != (ratio{median: 0.75, low: 0.5, high: 18}) {
		t.Errorf("got %+v", got)
	}
}

func TestVerdict(t *testing.T) {
	one := func(v float64) []float64 { return []float64{v} }
	allocating := outcomeOf(one(1), one(4), one(4), nil)
	allocating.noAllocs, allocating.series[0].runs[0].Allocs = true, 1
	failedPeer := outcomeOf(one(1), one(4), one(4), nil)
	failedPeer.series[2].err = errors.New("it hung")
	absolute := outcomeOf(one(2), one(4), one(4), nil)
	absolute.absolute = true
	for i, c := range []struct {
		outcome
		want verdict
	}{
		{outcomeOf(one(1), one(2), one(3), nil), metGoal},
		{outcomeOf(one(2), one(2), one(3), nil), metTarget},
		{outcomeOf(one(2.1), one(3), one(2), nil), missed},
		{outcomeOf(one(1), one(2), nil, nil), partial},
		{outcomeOf(one(3), one(2), nil, nil), missed},
		{outcomeOf(one(1), nil, nil, one(5)), partial},
		{allocating, missed},
		{failedPeer, partial},
		{absolute, missed},
	} {
		if got := c.verdict(); got != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestSummaryNamesWhatGotSlower(t *testing.T) {
	compared := func(name string, ours, before []float64) outcome {
		o := outcomeOf(ours, nil, nil, before)
		o.name, o.before = name, &o.baselines[0]
		return o
	}
	r := report{tables: []table{{outcomes: []outcome{
		compared("drift", []float64{1, 2, 2}, []float64{1, 1, 2}),
		compared("worse", []float64{1.2, 2.4, 1}, []float64{1, 2, 1}),
	}}}}
	if got, want := r.summary(), "than before: 1 of 2. Slower: `worse`."; !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPublishedRowsExist(t *testing.T) {
	var names []string
	for _, s := range published() {
		for i, r := range s.rows {
			if names = append(names, r.name); len(r.peers) == 0 {
				t.Errorf("row %d of %q is not in the catalogue, or has no peer", i, s.title)
			}
		}
	}
	for _, name := range readmeRows {
		if !slices.Contains(names, name) {
			t.Errorf("the README's %s is not measured", name)
		}
	}
	if _, _, err := readPages(".."); err != nil {
		t.Error(err)
	}
}

func TestPagesKeepTheirProse(t *testing.T) {
	loss, small, large := outcomeOf([]float64{3}, []float64{2}, nil, nil), outcomeOf([]float64{1}, []float64{2}, nil, nil), outcomeOf([]float64{90}, []float64{200}, nil, nil)
	loss.name, large.size = readmeRows[0], 2
	r := report{tables: []table{
		{section{title: "Bars"}, []outcome{loss}},
		{section{title: "Curves", sweep: true}, []outcome{small, large}},
	}}
	root := t.TempDir()
	write(t, filepath.Join(root, pageFile), "above\n"+figuresStart+"stale\n"+figuresEnd+"below\n")
	write(t, filepath.Join(root, readmeFile), "no markers")
	if err := r.publish(io.Discard, root); err == nil || !strings.Contains(err.Error(), "needs the line") {
		t.Errorf("a README without markers gave %v", err)
	}
	write(t, filepath.Join(root, readmeFile), read(t, filepath.Join(root, pageFile)))
	if err := errors.Join(r.publish(io.Discard, root), r.publish(io.Discard, root)); err != nil {
		t.Fatal(err)
	}
	for name, counts := range map[string]map[string]int{
		pageFile:   {"### Bars": 1, "Curves": 0, "performance.svg": 1, "1.50 (1.50-1.50)": 1, "Target": 0, "MISSED": 0, "stale": 0},
		readmeFile: {"###": 0, "1.50 |": 1, "stale": 0},
	} {
		text := read(t, filepath.Join(root, name))
		if !strings.HasPrefix(text, "above\n") || !strings.HasSuffix(text, "below\n") {
			t.Errorf("%s lost its prose:\n%s", name, text)
		}
		for want, count := range counts {
			if got := strings.Count(text, want); got != count {
				t.Errorf("%q is in %s %d times, want %d:\n%s", want, name, got, count, text)
			}
		}
	}

	picture := read(t, filepath.Join(root, plotFile))
	var svg struct {
		Texts  []string   `xml:"text"`
		Points []struct{} `xml:"g>circle"`
	}
	if err := xml.Unmarshal([]byte(picture), &svg); err != nil || len(svg.Points) != 4 || !slices.Contains(svg.Texts, loss.title) {
		t.Errorf("error %v, plot:\n%s", err, picture)
	}
}
