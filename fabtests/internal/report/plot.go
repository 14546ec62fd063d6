package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/internal/plot"
)

// Plot draws the rows so far as SVG: latency and bandwidth against size. Without rows it returns nil.
func (p *Printer) Plot() []byte {
	if len(p.rows) == 0 {
		return nil
	}
	rows := slices.SortedStableFunc(slices.Values(p.rows), func(a, b Row) int { return cmp.Compare(a.Bytes, b.Bytes) })
	curve := func(name string, value func(Row) float64) plot.Curve {
		c := plot.Curve{Name: name}
		for _, r := range rows {
			c.Points = append(c.Points, plot.Point{Bytes: r.Bytes, Value: value(r)})
		}
		return c
	}
	latency := []plot.Curve{curve("mean", Row.usecPerTransfer)}
	if rows[0].Percentiles != nil {
		latency = append(latency,
			curve("p50", func(r Row) float64 { return r.Percentiles.P50 }),
			curve("p99", func(r Row) float64 { return r.Percentiles.P99 }),
			curve("p99.9", func(r Row) float64 { return r.Percentiles.P999 }))
	}
	var picture plot.Picture
	picture.Heading(cli.Printable(fmt.Sprintf("%s on %s (%s)", p.Run.Program, p.Run.Provider, p.Run.Endpoint)))
	picture.Charts(
		plot.Chart{Title: "Latency (usec/xfer)", Curves: latency},
		plot.Chart{Title: "Bandwidth (MB/sec)", Curves: []plot.Curve{curve("mean", Row.mbPerSecond)}})
	return picture.SVG()
}
