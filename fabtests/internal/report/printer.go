package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// Format is a way to print rows.
type Format int

// The formats.
const (
	Table    Format = iota // that of fabtests
	AckTable               // that of fi_pingpong
	Machine                // fabtests -m
	JSON                   // an object on each line
)

// Run says what was measured.
type Run struct {
	Program  string `json:"program"`
	Provider string `json:"provider"`
	Endpoint string `json:"endpoint"`
	// Args are echoed by the Machine format.
	Args []string `json:"-"`
}

// Printer prints each row as it comes, and keeps them all for a plot.
type Printer struct {
	Out    io.Writer
	Format Format
	Run    Run
	rows   []Row
}

// Print writes r, after the header if it is the first.
func (p *Printer) Print(r Row) error {
	var header, line string
	switch p.Format {
	case JSON:
		p.rows = append(p.rows, r)
		return json.NewEncoder(p.Out).Encode(p.object(r))
	case Machine:
		header = "---\n" + strings.Join(append([]string{p.Run.Program}, p.Run.Args...), " ") + " :\n"
		line = machineLine(r)
	case Table, AckTable:
		header, line = tableLines(r, p.Format == AckTable)
	}
	if len(p.rows) == 0 {
		line = header + line
	}
	p.rows = append(p.rows, r)
	_, err := io.WriteString(p.Out, line)
	return err
}

func tableLines(r Row, acks bool) (header, line string) {
	header = "bytes   iters   "
	line = fmt.Sprintf("%-8s%-8s", Size(int64(r.Bytes)), count(r.Iterations))
	if acks {
		header = "bytes   #sent   #ack     "
		line += fmt.Sprintf("%-9s", ackCell(r))
	}
	header += "total       time     MB/sec    usec/xfer   Mxfers/sec"
	// The spaces keep the cells apart when a number outgrows its column.
	line += fmt.Sprintf("%-8s%8.2fs %9.2f %10.2f %10.2f",
		Size(r.total()), r.Elapsed.Seconds(), r.mbPerSecond(), r.usecPerTransfer(), 1/r.usecPerTransfer())
	if p := r.Percentiles; p != nil {
		header += fmt.Sprintf(" %10s %10s %10s", "p50", "p99", "p99.9")
		line += fmt.Sprintf("     %10.2f %10.2f %10.2f", p.P50, p.P99, p.P999)
	}
	return header + "\n", line + "\n"
}

func ackCell(r Row) string {
	switch {
	case r.Acked < r.Iterations:
		return "+" + count(r.Iterations-r.Acked)
	case r.Acked > r.Iterations:
		return "-" + count(r.Acked-r.Iterations)
	}
	return "=" + count(r.Acked)
}

func machineLine(r Row) string {
	line := fmt.Sprintf("- { xfer_size: %d, iterations: %d, total: %d, time: %f, MB/sec: %f, usec/xfer: %f, Mxfers/sec: %f",
		r.Bytes, r.Iterations, r.total(), r.Elapsed.Seconds(), r.mbPerSecond(), r.usecPerTransfer(), 1/r.usecPerTransfer())
	if p := r.Percentiles; p != nil {
		line += fmt.Sprintf(", p50: %f, p99: %f, p99.9: %f", p.P50, p.P99, p.P999)
	}
	return line + " }\n"
}

type object struct {
	Run
	Bytes        int     `json:"bytes"`
	Iterations   int     `json:"iterations"`
	TotalBytes   int64   `json:"total_bytes"`
	Seconds      float64 `json:"seconds"`
	MBPerSec     float64 `json:"mb_per_sec"`
	UsecPerXfer  float64 `json:"usec_per_xfer"`
	MxfersPerSec float64 `json:"mxfers_per_sec"`
	*Percentiles
}

func (p *Printer) object(r Row) object {
	return object{
		Run: p.Run, Bytes: r.Bytes, Iterations: r.Iterations, TotalBytes: r.total(), Seconds: r.Elapsed.Seconds(),
		MBPerSec: r.mbPerSecond(), UsecPerXfer: r.usecPerTransfer(), MxfersPerSec: 1 / r.usecPerTransfer(),
		Percentiles: r.Percentiles,
	}
}
