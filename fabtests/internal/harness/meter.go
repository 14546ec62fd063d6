package harness

import (
	"context"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/go-ofi/gofabric/fabtests/internal/report"
)

// Samples are in picoseconds, since a transfer of a stream takes only tens of nanoseconds.
const (
	picosPerNano  = 1000
	picosPerMicro = 1e6
	longestSample = int64(time.Hour) * picosPerNano
	sampleDigits  = 3
)

const never = -1

// meter times the rounds of one size.
type meter struct {
	watchdog *watchdog
	// next is the first round at which the clock is to be read.
	next int

	interrupt context.Context
	progress  *report.Progress
	row       report.Row
	warmup    int
	rounds    int // with the warm-up
	start     time.Time

	samples   *hdrhistogram.Histogram // nil unless percentiles are wanted
	stride    int                     // the rounds in one sample
	lastRound int
	lastTime  time.Duration
}

func (r *run) newMeter(size, transfers int) *meter {
	timed := r.timedRounds(size)
	m := &meter{
		watchdog: &r.watchdog, interrupt: r.interrupt, progress: r.progress,
		row:  report.Row{Bytes: size, Iterations: timed, Transfers: transfers},
		next: r.warmup, warmup: r.warmup, rounds: r.warmup + timed, stride: 1,
	}
	if r.percentiles {
		m.samples = hdrhistogram.New(1, longestSample, sampleDigits)
		m.samples.Reset() // so that its pages are not faulted in on the clock
	}
	if r.pattern.windowed() {
		m.stride = r.window
	}
	return m
}

// due reports whether round i must begin with a call of mark. It is all that most rounds pay.
func (m *meter) due(i int) bool { return i == m.next || m.watchdog.asking.Load() }

// mark starts the clock, takes a sample, or answers the watchdog. It fails if the user has interrupted.
func (m *meter) mark(i int) error {
	if m.watchdog.alive() && i > m.warmup {
		m.progress.Show(m.row.Bytes, i-m.warmup, m.row.Iterations, time.Since(m.start))
	}
	if i == m.next {
		if i == m.warmup {
			m.start, m.lastRound = time.Now(), i
		} else {
			m.sample(i, time.Since(m.start))
		}
		if m.next = never; m.samples != nil {
			m.next = i + m.stride
		}
	}
	return m.interrupt.Err()
}

func (m *meter) sample(i int, now time.Duration) {
	picos := int64(now-m.lastTime) * picosPerNano / int64((i-m.lastRound)*m.row.Transfers)
	_ = m.samples.RecordValue(min(picos, longestSample)) // it refuses only what is out of range
	m.lastRound, m.lastTime = i, now
}

// stop reads the clock after the last round.
func (m *meter) stop() {
	m.row.Elapsed = time.Since(m.start)
	if m.samples == nil {
		return
	}
	m.sample(m.rounds, m.row.Elapsed)
	at := func(percent float64) float64 { return float64(m.samples.ValueAtPercentile(percent)) / picosPerMicro }
	m.row.Percentiles = &report.Percentiles{P50: at(50), P99: at(99), P999: at(99.9)}
}
