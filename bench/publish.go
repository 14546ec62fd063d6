//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

const (
	pageFile, plotFile, readmeFile = "docs/performance.md", "docs/performance.svg", "README.md"
	// What lies between these lines of a page is replaced.
	figuresStart = "<!-- figures: written by bench -->\n"
	figuresEnd   = "<!-- end of figures -->\n"
)

var readmeRows = []string{
	"core/tcp/pingpong/64b", "core/tcp/stream/64b", "core/shm/pingpong/64b",
	"core/shm/pingpong/64k", "core/shm/pingpong-alloc/64k", "core/shm/rma/1m", "core/shm/rma-alloc/1m",
}

// published returns the rows that help a user choose. Each is set against the better of all that it shows.
func published() []section {
	rows := map[string]row{}
	for _, s := range catalogue() {
		for _, r := range s.rows {
			rows[r.name] = r
		}
	}
	pick := func(s section, rivals []string, names ...string) section {
		s.rows = nil
		for _, name := range names {
			r := rows[name]
			r.peers = slices.DeleteFunc(slices.Concat(r.peers, r.baselines), func(c contender) bool { return !slices.Contains(rivals, c.name) })
			r.baselines = nil
			s.rows = append(s.rows, r)
		}
		return s
	}
	libraries, conn := []string{libfabricName, ucxName}, []string{carrierNames[workload.TCP]}
	sections := []section{
		pick(core(), libraries,
			"core/tcp/pingpong/64b", "core/tcp/sread/64b", "core/tcp/stream/64b", "calls/tcp/polleach/64b", "core/tcp/pingpong/1m", "core/tcp/rma/64b",
			"core/shm/pingpong/64b", "core/shm/stream/64b", "core/shm/polleach/64b", "core/shm/pingpong/64k", "core/shm/pingpong-alloc/64k",
			"core/shm/pingpong/1m", "memory/shm/used/1m", "core/shm/rma/64b", "core/shm/rma-alloc/64b", "core/shm/rma/1m", "core/shm/rma-alloc/1m"),
		pick(noisy(), libraries, "core/tcp/pingpong/64b/noisy", "core/tcp/rma/64b/noisy", "core/shm/rma-alloc/64b/noisy"),
		pick(besideNetConn(), conn,
			"fabnet/tcp/pingpong/64b", "fabnet/shm/pingpong/64b", "core/tcp/fabnet/64k", "core/shm/fabnet/64k", "grpc/shm/unary/64b",
			"load/tcp/goroutines/64b", "core/tcp/cpu/64b", "core/shm/cpu/64b", "core/tcp/far-send/1m", "core/tcp/far-fabnet/1m", "core/tcp/tls/64b", "core/tcp/tls/1m"),
		pick(bestPaths(), providers, "auto/auto/idlepeers/64b", "auto/auto/hosts/64b", "auto/auto/allreduce/8b", "auto/auto/allreduce/1m"),
		remoteCalls(), scatteredPages(),
	}
	for _, provider := range providers {
		sections = append(sections, sweep(provider, 16, 4*mib, 4))
	}
	return sections
}

// A page is a Markdown file, without its figures.
type page struct{ path, above, below string }

func readPage(root, name string) (page, error) {
	path := filepath.Join(root, name)
	text, err := os.ReadFile(path)
	if err != nil {
		return page{}, err
	}
	above, rest, _ := strings.Cut(string(text), figuresStart)
	_, below, ok := strings.Cut(rest, figuresEnd)
	if !ok {
		return page{}, fmt.Errorf("%s needs the line %q, and after it %q", name, figuresStart, figuresEnd)
	}
	return page{path, above, below}, nil
}

func readPages(root string) (performance, readme page, err error) {
	performance, err = readPage(root, pageFile)
	readme, readmeErr := readPage(root, readmeFile)
	return performance, readme, errors.Join(err, readmeErr)
}

func (p page) write(figures string) error {
	return os.WriteFile(p.path, []byte(p.above+figuresStart+"\n"+figures+"\n"+figuresEnd+p.below), 0o666)
}

// publish prints the figures of the performance page and of the README, writes them there, and draws the plot.
func (r report) publish(w io.Writer, root string) error {
	var tables string
	for _, t := range r.tables {
		if !t.sweep {
			tables += t.markdown(t.publicColumns(ratioCell))
		}
	}
	headline := table{outcomes: slices.DeleteFunc(r.outcomes(), func(o outcome) bool { return !slices.Contains(readmeRows, o.name) })}
	summary := headline.grid(headline.publicColumns(medianRatioCell))
	fmt.Fprintf(w, "%s\n### For the README\n\n%s", tables, summary)

	performance, readme, err := readPages(root)
	if err != nil {
		return err
	}
	picture := fmt.Sprintf("\n![Our time over the better peer's, and time against size](%s)\n", filepath.Base(plotFile))
	return errors.Join(
		performance.write(r.setting+tables+picture),
		readme.write(summary),
		os.WriteFile(filepath.Join(root, plotFile), r.plot(), 0o666))
}
