package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestNotation(t *testing.T) {
	got := []string{Size(0), Size(1023), Size(1100), Size(1280), Size(1536), Size(20480000), Size(3 << 29), count(999), count(1999), count(2e6), count(2e9)}
	if diff := cmp.Diff(strings.Fields("0 1023 1k 1.2k 1.5k 19m 1.5g 999 1k 2m 2b"), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// The first three are as libfabric 2.6 prints them.
func TestFormats(t *testing.T) {
	small := Row{Bytes: 1, Iterations: 10, Transfers: 2, Elapsed: 143 * time.Microsecond}
	sampled := small
	sampled.Percentiles = &Percentiles{7, 8.5, 20}
	for _, c := range []struct {
		format Format
		row    Row
		want   string
	}{
		{Table, small, `
bytes   iters   total       time     MB/sec    usec/xfer   Mxfers/sec
1       10      20          0.00s      0.14       7.15       0.14
`},
		{AckTable, Row{Bytes: 1536, Iterations: 10, Transfers: 2, Acked: 10, Elapsed: 715 * time.Microsecond}, `
bytes   #sent   #ack     total       time     MB/sec    usec/xfer   Mxfers/sec
1.5k    10      =10      30k         0.00s     42.97      35.75       0.03
`},
		{Machine, small, `
---
fi_rma_pingpong -m localhost :
- { xfer_size: 1, iterations: 10, total: 20, time: 0.000143, MB/sec: 0.139860, usec/xfer: 7.150000, Mxfers/sec: 0.139860 }
`},
		{Table, sampled, `
bytes   iters   total       time     MB/sec    usec/xfer   Mxfers/sec        p50        p99      p99.9
1       10      20          0.00s      0.14       7.15       0.14           7.00       8.50      20.00
`},
		{JSON, sampled, `
{"program":"fi_rma_pingpong","provider":"tcp","endpoint":"rdm","bytes":1,"iterations":10,"total_bytes":20,"seconds":0.000143,` +
			`"mb_per_sec":0.13986013986013987,"usec_per_xfer":7.15,"mxfers_per_sec":0.13986013986013984,"p50_usec":7,"p99_usec":8.5,"p999_usec":20}
`},
	} {
		var out strings.Builder
		p := Printer{Out: &out, Format: c.format, Run: Run{"fi_rma_pingpong", "tcp", "rdm", []string{"-m", "localhost"}}}
		if err := p.Print(c.row); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(c.want[1:], out.String()); diff != "" {
			t.Errorf("format %d (-want +got):\n%s", c.format, diff)
		}
	}
}

func TestPlotIsWellFormed(t *testing.T) {
	for _, sizes := range [][]int{{0}, {64}, {1 << 20, 0, 1}} {
		p := Printer{Out: io.Discard, Run: Run{Provider: "<b>&\x1b"}}
		for _, size := range sizes {
			if err := p.Print(Row{Bytes: size, Iterations: 1, Transfers: 1, Percentiles: &Percentiles{}}); err != nil {
				t.Fatal(err)
			}
		}
		svg := p.Plot()
		var err error
		for decoder := xml.NewDecoder(bytes.NewReader(svg)); err == nil; {
			_, err = decoder.Token()
		}
		if text := string(svg); !errors.Is(err, io.EOF) || strings.Contains(text, "NaN") || strings.Contains(text, "Inf") ||
			strings.Count(text, "<circle") < len(sizes) {
			t.Errorf("sizes %v: %v\n%s", sizes, err, svg)
		}
	}
}
