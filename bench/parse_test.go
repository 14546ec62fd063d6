//go:build linux

package main

import (
	"math"
	"testing"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

const (
	ucxHeader      = "iterations,99.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
	pingpongHeader = "bytes   #sent   #ack     total       time     MB/sec    usec/xfer   Mxfers/sec\n"
)

func TestParse(t *testing.T) {
	for _, c := range []struct {
		name   string
		parse  func(server, client string) (workload.Result, error)
		output string
		want   float64 // zero for an error
	}{
		{"fabtests", parseFabtests, "---\nfi_rma_pingpong -m :\n- { xfer_size: 64, time: 0.001170, MB/sec: 218.803419, usec/xfer: 0.292500, Mxfers/sec: 3.418804 }\n", 0.2925},
		{"fabtests without -m", parseFabtests, pingpongHeader, 0},
		{"fi_pingpong, fast", parsePingpong(64), pingpongHeader + "64 2k =2k 250k 0.02s 158.02 0.41 2.47\n", 64 / 158.02},
		{"fi_pingpong, slow", parsePingpong(1), pingpongHeader + "1 2k =2k 3.9k 0.02s 0.18 5.60 0.18\n", 5.6},
		{"fi_pingpong with no row", parsePingpong(1), pingpongHeader, 0},
		{"UCX, fast", parseUCX, ucxHeader + "20000,0.052,0.090,0.087,699.55,699.55,11111111,11461413\n", 1e6 / 11461413},
		{"UCX, slow, in a log", parseUCX, "UCX WARN a\n" + ucxHeader + "9,9000.1,8100.0,8012.345,1,1,123,125\nUCX WARN b\n", 8012.345},
		{"UCX with no table", parseUCX, "UCX ERROR connect failed\n", 0},
		{"JSON", parseJSON, "ready\n{\"usec\": 1.5}\n", 1.5},
		{"no JSON", parseJSON, "", 0},
	} {
		got, err := c.parse("", c.output)
		if (err != nil) != (c.want == 0) || math.Abs(got.Usec-c.want) > 1e-9 {
			t.Errorf("%s: got %v and error %v, want %v", c.name, got.Usec, err, c.want)
		}
	}
}
