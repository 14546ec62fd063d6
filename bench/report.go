//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A report is a whole run.
type report struct {
	setting string
	tables  []table
}

func (r report) summary() string {
	names := map[verdict][]string{}
	for _, t := range r.tables {
		for _, o := range t.outcomes {
			if o.must > 0 {
				names[o.verdict()] = append(names[o.verdict()], "`"+o.name+"`")
			}
		}
	}
	met := len(names[metMust]) + len(names[metAim])
	if met+len(names[missed])+len(names[partial]) == 0 {
		return ""
	}
	text := fmt.Sprintf("\nRows that meet their Must: %d of %d.", met, met+len(names[missed]))
	if len(names[missed]) > 0 {
		text += " Missed: " + strings.Join(names[missed], ", ") + "."
	}
	if n := len(names[partial]); n > 0 {
		text += fmt.Sprintf(" Rows not judged, for want of a peer: %d.", n)
	}
	return text + "\n"
}

func (r report) ourFailures() error {
	var failed []string
	for _, t := range r.tables {
		for _, o := range t.outcomes {
			if o.ourSeries().err != nil {
				failed = append(failed, o.name)
			}
		}
	}
	if len(failed) > 0 {
		return errors.New("our side failed in " + strings.Join(failed, ", "))
	}
	return nil
}

// What lies between these lines of a page is replaced.
const (
	figuresStart = "<!-- figures: written by bench -->\n"
	figuresEnd   = "<!-- end of figures -->\n"
)

func readPage(name string) (before, after string, err error) {
	text, err := os.ReadFile(name)
	if err != nil {
		return "", "", fmt.Errorf("-page: %w", err)
	}
	before, rest, _ := strings.Cut(string(text), figuresStart)
	_, after, ok := strings.Cut(rest, figuresEnd)
	if !ok {
		return "", "", fmt.Errorf("-page: %s needs the line %q, and after it %q", name, figuresStart, figuresEnd)
	}
	return before, after, nil
}

func (r report) writePage(name string) error {
	before, after, err := readPage(name)
	if err != nil {
		return err
	}
	figures := r.setting + r.summary()
	if picture := r.plot(); picture != "" {
		plotName := strings.TrimSuffix(name, filepath.Ext(name)) + ".svg"
		if err := os.WriteFile(plotName, []byte(picture), 0o666); err != nil {
			return err
		}
		figures += fmt.Sprintf("\n![Our time over the better peer's](<%s>)\n", filepath.Base(plotName))
	}
	for _, t := range r.tables {
		figures += t.markdown()
	}
	return os.WriteFile(name, []byte(before+figuresStart+"\n"+figures+"\n"+figuresEnd+after), 0o666)
}
