//go:build linux

package workload

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// Interval is the time from one paced request to the next.
const Interval = time.Second / 5000

// paced measures the CPU time of a server that answers a request at every Interval.
func paced(s Spec, channels []channel) (Result, error) {
	l := &lane{channel: channels[0], server: s.Server, out: buffer(s.Size), in: buffer(s.Size)}
	if !s.Server {
		return timed(s, 2, l.runPaced)
	}
	if err := l.run(s.Warmup); err != nil {
		return Result{}, err
	}
	percent, err := cpuPercent(func() error { return l.run(s.Iterations) })
	return Result{CPUPercent: percent}, err
}

// runPaced keeps to a timetable, so that a late request does not lower the rate.
func (l *lane) runPaced(n int) error {
	start := time.Now()
	for i := range n {
		SleepUntil(start.Add(time.Duration(i) * Interval))
		if err := l.roundTrip(); err != nil {
			return err
		}
	}
	return nil
}

// SleepUntil sleeps in the kernel, since Go's timers can be a millisecond late.
func SleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		span := unix.NsecToTimespec(int64(left))
		_ = unix.Nanosleep(&span, nil) // only a signal ends it early
	}
}

// cpuPercent is how much of one core the whole process uses while work runs.
func cpuPercent(work func() error) (float64, error) {
	var before, after unix.Timespec
	start := time.Now()
	beforeErr := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before)
	err := work()
	afterErr := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after)
	return 100 * float64(after.Nano()-before.Nano()) / float64(time.Since(start)), errors.Join(err, cmp.Or(beforeErr, afterErr))
}
