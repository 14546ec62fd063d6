package harness

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

func TestBadCommandLines(t *testing.T) {
	for _, c := range []struct {
		program    Program
		args, says string
	}{
		{RDMBandwidth, "-S 4x", `"4x" is not a size`},
		{RDMBandwidth, "-S -1", "is not a size"},
		{RDMBandwidth, "-S l:", "is not a size"},
		{RDMBandwidth, "-S 9999999g", "is not a size"},
		{RDMBandwidth, "-S r:1,0,9", "step above 0"},
		{RDMBandwidth, "-S r:9,1,1", "r:start,step,end"},
		{RDMBandwidth, "-S r:0,1,1g", "more than"},
		{RDMBandwidth, "-I 0", "whole number from 1"},
		{RDMBandwidth, "-I 1.5", "whole number"},
		{RDMBandwidth, "-W 0", "whole number from 1"},
		{RDMBandwidth, "-P 70000", "to 65535"},
		{RDMBandwidth, "-c busy", "it takes spin, sread"},
		{RDMBandwidth, "--timeout soon", "it takes seconds"},
		{RDMBandwidth, "--pin-core 3-1", "it takes cores"},
		{RDMBandwidth, "-b 3001", "-b=3001"},
		{RDMBandwidth, "here there", "is not one host"},
		{RDMBandwidth, "--local here", "takes no host"},
		{RDMBandwidth, "--json -m", "exclude each other"},
		{RDMBandwidth, "--heap --register", "exclude each other"},
		{RMABandwidth, "--alloc --heap", "exclude each other"},
		{RDMBandwidth, "-Z", "fi_rdm_bw -h"},
		{RDMBandwidth, "-local", "write --local"},
		{RDMBandwidth, "-plot out.svg", "write --plot"},
		{RDMBandwidth, "-timeout=5", "write --timeout"},
		{RDMBandwidth, "--plot out.PNG", "only SVG"},
		{RDMBandwidth, "-D cuda", "device memory"},
		{RDMBandwidth, "-H", "FI_HMEM"},
		{RDMBandwidth, "-R", "dmabuf"},
		{RDMBandwidth, "-k", "FI_MSG_PREFIX"},
		{RDMBandwidth, "-K", "fork"},
		{RDMBandwidth, "-F fi_sockaddr_ib", "fi_sockaddr_ib"},
		{RMAPingPong, "-v", "-o writedata"},
		{RMAPingPong, "-S l:0,1", "size 0"},
		{RMAPingPong, "-t counter", "-t counter"},
		{RMAPingPong, "-o tagged", "it takes write, writedata, read"},
		{PingPong, "-e raw", "it takes rdm, msg, dgram"},
	} {
		_, err := c.program.parse(strings.Fields(c.args), io.Discard)
		if cli.Status(err) != cli.StatusUsage || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s %s: got %v, want a usage error with %q", c.program.name, c.args, err, c.says)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string][]int{
		"64":                  {64},
		" 4K ":                {4096},
		"1 MiB":               {1 << 20},
		"1.5k":                {1536},
		"L:1m, 2,3KB,":        {1 << 20, 2, 3072},
		"1,2":                 {1, 2},
		"r:0,1,2":             {0, 1, 2},
		"r:1k,1k,3500":        {1024, 2048, 3072},
		"r:1_000,1e3,2000.0b": {1000, 2000},
	} {
		o, err := RDMPingPong.parse([]string{"host", "-S", text}, io.Discard)
		if diff := cmp.Diff(want, o.sizes.list); err != nil || diff != "" || o.host != "host" {
			t.Errorf("-S %q: %v, host %q, (-want +got):\n%s", text, err, o.host, diff)
		}
	}
	for p, want := range map[pattern][3]int{utility: {46, 0, 6 << 20}, pingPong: {46, 1, 8 << 20}} {
		if all := p.allSizes(); [3]int{len(all.list), all.list[0], all.largest()} != want {
			t.Errorf("all is %v; want the count, first and last %v", all.list, want)
		}
	}
}

func TestDefaultIterations(t *testing.T) {
	got := map[string][]int{}
	for _, p := range []Program{PingPong, RDMPingPong, RMABandwidth, RDMThreadedBandwidth} {
		for _, size := range []int{64<<10 - 1, 64 << 10, 1 << 20} {
			got[p.name] = append(got[p.name], p.defaults().timedRounds(size))
		}
	}
	want := map[string][]int{
		"fi_pingpong": {10, 10, 10}, "fi_rdm_pingpong": {10000, 1000, 100},
		"fi_rma_bw": {20000, 2000, 200}, "fi_rdm_bw_mt": {1000, 1000, 1000},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestHelp(t *testing.T) {
	for _, p := range All() {
		var out bytes.Buffer
		if _, err := p.parse([]string{"-h"}, &out); !errors.Is(err, cli.ErrHelp) || !strings.Contains(out.String(), p.name+" [flags] HOST") {
			t.Errorf("%s -h: %v\n%s", p.name, err, &out)
		}
	}
}
