//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A report is a whole run.
type report struct {
	setting string
	tables  []table
}

func (r report) outcomes() (all []outcome) {
	for _, t := range r.tables {
		all = append(all, t.outcomes...)
	}
	return all
}

// those returns the names of the rows that pass the test.
func (r report) those(test func(outcome) bool) (names []string) {
	for _, o := range r.outcomes() {
		if test(o) {
			names = append(names, o.name)
		}
	}
	return names
}

// tolerance is how much slower than the other checkout a row may be before the summary names it.
const tolerance = 1.10

func (r report) summary() (text string) {
	judged := func(verdicts ...verdict) []string {
		return r.those(func(o outcome) bool { return o.target > 0 && slices.Contains(verdicts, o.verdict()) })
	}
	met, short := judged(metTarget, metGoal), judged(missed)
	if len(met)+len(short) > 0 {
		text += fmt.Sprintf("\nRows that meet their target: %d of %d.%s\n", len(met), len(met)+len(short), naming("Missed", short))
	}
	if n := len(judged(partial)); n > 0 {
		text += fmt.Sprintf("\nRows not judged, for want of a peer: %d.\n", n)
	}
	changed := func(above float64) []string {
		return r.those(func(o outcome) bool {
			c, ok := o.change()
			return ok && c.median > above
		})
	}
	if compared, slower := changed(0), changed(tolerance); len(compared) > 0 {
		text += fmt.Sprintf("\nRows at most 10%% slower than before: %d of %d.%s\n", len(compared)-len(slower), len(compared), naming("Slower", slower))
	}
	return text
}

func naming(label string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return " " + label + ": `" + strings.Join(names, "`, `") + "`."
}

func (r report) ourFailures() error {
	if failed := r.those(func(o outcome) bool { return o.ourSeries().err != nil }); len(failed) > 0 {
		return errors.New("our side failed in " + strings.Join(failed, ", "))
	}
	return nil
}
