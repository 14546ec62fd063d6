//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

var fabtestsTime = regexp.MustCompile(`usec/xfer: ([0-9.]+)`)

// parseFabtests reads the output of -m, which has six decimals.
func parseFabtests(_, client string) (r workload.Result, err error) {
	m := fabtestsTime.FindStringSubmatch(client)
	if m == nil {
		return r, errors.New("no usec/xfer")
	}
	r.Usec, err = strconv.ParseFloat(m[1], 64)
	return r, err
}

// parsePingpong reads fi_pingpong's table. Every cell has two decimals, so the larger is the more exact.
func parsePingpong(size int) func(_, client string) (workload.Result, error) {
	return func(_, client string) (r workload.Result, err error) {
		cells, err := lastRow(client, strings.Fields, "usec/xfer", "MB/sec")
		if err != nil {
			return r, err
		}
		if r.Usec = cells[0]; cells[1] > cells[0] {
			r.Usec = float64(size) / cells[1]
		}
		return r, nil
	}
}

// parseUCX takes the mean over the whole run, as the others report, from the more exact of two cells.
func parseUCX(_, client string) (r workload.Result, err error) {
	commas := func(line string) []string { return strings.Split(line, ",") }
	cells, err := lastRow(client, commas, "overall_lat", "overall_mr", "99.0_percentile_lat")
	if err != nil {
		return r, err
	}
	if r.Usec, r.P99 = cells[0], cells[2]; cells[1] > 1000*cells[0] {
		r.Usec = 1e6 / cells[1]
	}
	return r, nil
}

// lastRow returns the named columns of the last row of a table, which may stand among lines of a log.
func lastRow(output string, split func(string) []string, columns ...string) ([]float64, error) {
	var header, last []string
	for line := range strings.Lines(output) {
		if cells := split(strings.TrimSpace(line)); slices.Contains(cells, columns[0]) {
			header = cells
		} else if len(cells) == len(header) {
			last = cells
		}
	}
	values := make([]float64, len(columns))
	for i, name := range columns {
		at := slices.Index(header, name)
		if at < 0 || at >= len(last) {
			return nil, fmt.Errorf("no %s", name)
		}
		var err error
		if values[i], err = strconv.ParseFloat(last[at], 64); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// parseJSON reads the last line that the client printed.
func parseJSON(_, client string) (r workload.Result, err error) {
	client = strings.TrimSpace(client)
	err = json.Unmarshal([]byte(client[strings.LastIndexByte(client, '\n')+1:]), &r)
	return r, err
}

// parseWorkers takes times from the client, and costs from whichever end has more.
func parseWorkers(server, client string) (workload.Result, error) {
	r, clientErr := parseJSON("", client)
	s, serverErr := parseJSON("", server)
	r.Allocs, r.PeerKiB, r.CPUPercent = max(r.Allocs, s.Allocs), max(r.PeerKiB, s.PeerKiB), max(r.CPUPercent, s.CPUPercent)
	return r, errors.Join(clientErr, serverErr)
}
