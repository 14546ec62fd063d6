//go:build linux

package main

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

// outcomeOf has a Must of 1 and an Aim of 0.5. Its times are ours, two peers' and a baseline's; nil is missing.
func outcomeOf(ours, first, second, baseline []float64) outcome {
	o := newOutcome(new(lab), row{
		name: "a/row", title: "a <b> & c", must: 1, aim: 0.5, size: 1,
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
		{outcomeOf(one(1), one(2), one(3), nil), metAim},
		{outcomeOf(one(2), one(2), one(3), nil), metMust},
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

func TestPageKeepsItsProse(t *testing.T) {
	small, large := outcomeOf([]float64{3}, []float64{2}, nil, nil), outcomeOf([]float64{90}, []float64{200}, nil, nil)
	large.size = 2
	r := report{tables: []table{
		{section{title: "Bars"}, []outcome{small}},
		{section{title: "Curves", sweep: true}, []outcome{small, large}},
	}}
	page := filepath.Join(t.TempDir(), "speed.md")
	if err := os.WriteFile(page, []byte("above\n"+figuresStart+"stale\n"+figuresEnd+"below\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(r.writePage(page), r.writePage(page)); err != nil {
		t.Fatal(err)
	}
	written, err := os.ReadFile(page)
	text := string(written)
	if err != nil || !strings.HasPrefix(text, "above\n") || !strings.HasSuffix(text, "below\n") || strings.Contains(text, "stale") {
		t.Fatalf("error %v, page:\n%s", err, text)
	}
	for want, count := range map[string]int{"### Bars": 1, "speed.svg": 1, "1.50 (1.50-1.50)": 2, "MISSED": 2, "30.00": 1} {
		if got := strings.Count(text, want); got != count {
			t.Errorf("%q is there %d times, want %d:\n%s", want, got, count, text)
		}
	}

	picture, err := os.ReadFile(strings.TrimSuffix(page, "md") + "svg")
	if err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Texts  []string   `xml:"text"`
		Curves []struct{} `xml:"polyline"`
	}
	if err := xml.Unmarshal(picture, &svg); err != nil || len(svg.Curves) != 2 || !strings.Contains(strings.Join(svg.Texts, "\n"), small.title) {
		t.Errorf("error %v, plot:\n%s", err, picture)
	}
}
