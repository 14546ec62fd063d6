package report

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// quietFor is how long a size runs before its progress is worth showing.
const quietFor = time.Second

// Progress is a line that is rewritten in place. The nil one shows nothing.
type Progress struct {
	terminal io.Writer
	width    int // of what is showing
}

// NewProgress returns nil unless f is a terminal.
func NewProgress(f *os.File) *Progress {
	if !term.IsTerminal(int(f.Fd())) {
		return nil
	}
	return &Progress{terminal: f}
}

// Show says that done of a size's iterations took elapsed.
func (p *Progress) Show(bytes, done, iterations int, elapsed time.Duration) {
	if p == nil || elapsed < quietFor || done <= 0 {
		return
	}
	share := float64(done) / float64(iterations)
	line := fmt.Sprintf("%s: %.0f%% of %s iterations, %.0f s left",
		Size(int64(bytes)), 100*share, count(iterations), elapsed.Seconds()*(1/share-1))
	p.width = max(p.width, len(line))
	_, _ = fmt.Fprintf(p.terminal, "\r%-*s", p.width, line)
}

// Clear wipes the line, before something else is printed.
func (p *Progress) Clear() {
	if p != nil && p.width > 0 {
		_, _ = fmt.Fprintf(p.terminal, "\r%*s\r", p.width, "")
		p.width = 0
	}
}
