// Package report prints the programs' results: libfabric's tables, JSON, a plot, and a line of progress.
package report

import (
	"fmt"
	"strconv"
	"time"
)

// Row is the result for one message size.
type Row struct {
	Bytes, Iterations int
	// Transfers is how many each iteration makes: 2 for a round trip.
	Transfers int
	Elapsed   time.Duration
	// Acked is the client's count of replies, in fi_pingpong.
	Acked int
	// Percentiles is nil unless they were asked for.
	Percentiles *Percentiles
}

// Percentiles are of the time for one transfer, in microseconds.
type Percentiles struct {
	P50  float64 `json:"p50_usec"`
	P99  float64 `json:"p99_usec"`
	P999 float64 `json:"p999_usec"`
}

func (r Row) total() int64 { return int64(r.Bytes) * int64(r.Iterations) * int64(r.Transfers) }

// usec is never zero, even on a coarse clock, so that rates are finite.
func (r Row) usec() float64 { return float64(max(r.Elapsed, 1)) / float64(time.Microsecond) }

func (r Row) usecPerTransfer() float64 {
	return r.usec() / float64(r.Iterations) / float64(r.Transfers)
}

func (r Row) mbPerSecond() float64 { return float64(r.total()) / r.usec() }

// Size writes n in binary units, with one truncated decimal below 10: 1280 is 1.2k.
func Size(n int64) string {
	for i, suffix := range []string{"g", "m", "k"} {
		unit := int64(1) << (30 - 10*i)
		whole, tenths := n/unit, n%unit*10/unit
		switch {
		case whole == 0:
		case whole < 10 && tenths > 0:
			return fmt.Sprintf("%d.%d%s", whole, tenths, suffix)
		default:
			return fmt.Sprintf("%d%s", whole, suffix)
		}
	}
	return strconv.FormatInt(n, 10)
}

// count writes n in decimal units, truncated: 1999 is 1k.
func count(n int) string {
	unit := 1_000_000_000
	for _, suffix := range []string{"b", "m", "k"} {
		if n >= unit {
			return strconv.Itoa(n/unit) + suffix
		}
		unit /= 1000
	}
	return strconv.Itoa(n)
}
