package harness

import (
	"bytes"
	"errors"
	"io"
	"reflect"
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
		{RDMBandwidth, "--pin-core ,", "it takes cores"},
		{RDMBandwidth, "-I 1.000", "may or may not separate thousands"},
		{RDMBandwidth, "-I 1,0000", "whole number"},
		{RDMBandwidth, "-I 1 000", "a value with spaces needs quotes"},
		{RDMBandwidth, "-S 1,500", "write 1500 or l:1,500"},
		{RDMBandwidth, "-S l:64,4,096", "without separators of thousands"},
		{RDMBandwidth, "-S 64-1m", "r:start,step,end"},
		{RDMBandwidth, "--timeout 1,500", "thousands or a fraction"},
		{RDMBandwidth, "--json=maybe", "yes or no"},
		{RDMBandwidth, "--plot --local", "--plot needs a value"},
		{RDMBandwidth, "-S", "--size needs a value"},
		{RDMBandwidth, "--side", "--side-address or --side-sync"},
		{RDMBandwidth, "--nonesuch", "unknown flag"},
		{RDMBandwidth, "-é", "unknown shorthand"},
		{RDMBandwidth, "9228", "a port goes in -P"},
		{RDMBandwidth, "here there", "is not one host"},
		{RDMBandwidth, "--local here", "takes no host"},
		{RDMBandwidth, "--json -m", "exclude each other"},
		{RDMBandwidth, "--heap --register", "exclude each other"},
		{RMABandwidth, "--alloc --heap", "exclude each other"},
		{RDMBandwidth, "-Z", "fi_rdm_bw -h"},
		{RDMBandwidth, "--plot out.PNG", "only SVG"},
		{RDMBandwidth, "-D ze", "it takes cuda"},
		{PingPong, "-D cuda --alloc", "exclude each other"},
		{RMAPingPong, "-D CUDA", "-D needs -o writedata or -o read"},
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

// In the typed lines, ~ stands for a space that quotes have kept from the shell.
func TestFlagsAsPeopleTypeThem(t *testing.T) {
	for clean, typed := range map[string][]string{
		"-I 1000": {
			"-I 1,000", "-I 1~000", "-I 1'000", "-I 1_000", "-I1000", "-I=1K", "-I 1e3", "-I 1E+03", "-I 0x3e8", "-I +1000", "-I 1000,",
			`-I "1000"`, "-I “1000”", "-I 1000\r", "--I 1000", "--iterations=1000", "-iterations 1000", "--ITER 1000", "–I 1000",
		},
		"-I 1500000":    {"-I 1,500,000", "-I 1.500.000", "-I 1.5M", "-I 1,5m"},
		"-S 4096":       {"-S 4,096", "-S 4~096", "-S 4KiB", "-S 4 KiB", "-S 4~kB", "-S 4096 bytes", "-S 0x1000", "-S 4k,", "-S '4k'"},
		"-S 65536":      {"-S 65,536", "-S 64Ki"},
		"-S 1m b":       {"-S 1,048,576 b", "-S 1,024k b,", "'b' -S 1 MB"},
		"-S l:64,256":   {"-S 64,256", "-S 64, 256", "-S 64 , 256,", "-S L:~64;256", "-S [64,~256]", "-S 64~256"},
		"-S all":        {"-S ALL", "-S all,"},
		"-S 64 1.2.3.4": {"-S 64, 1.2.3.4"},

		"--pin-core 0,1":   {"--pin-core 0,1,", "--pin-core 0, 1", "--pin_core=0~1", "--pincore 0-1", "--pin-core 0~–~1", "--pin 0..1", "--pin-core 0,1,1"},
		"--pin-core 0,2,4": {"--pin-core 0-5:2"},
		"--timeout 90":     {"--timeout 90s", "--timeout 1m30s", "--timeout 1,5min", "--timeout 90 seconds", "--timeout 90,000ms", "--timeout 9e1", "-timeout=90~SEC"},
		"--timeout 0.5":    {"--timeout 0,5", "--timeout .5", "--timeout 500 msec"},
		"--timeout 0":      {"--timeout never", "--timeout Off", "--timeout inf", "--timeout -1"},

		"-e msg":              {"-e FI_EP_MSG", "-e MSG", "-e ep_msg", "-emsg", "--Endpoint=fi-ep-msg,"},
		"-o writedata":        {"-o write_data", "-o Write-Data"},
		"-t counter -c fd":    {"-t cntr -c FI_WAIT_FD", "-t FI_CNTR -c fd --threading FI_THREAD_SAFE --control-progress FI_PROGRESS_CONTROL_UNIFIED"},
		"-F fi_sockaddr_in6":  {"-F FI_SOCKADDR_IN6", "-F sockaddr_in6", "-F ipv6"},
		"-b=3001":             {"-b 3001", "-b3001", "--side-sync 3001"},
		"-b -v -U -S 1k host": {"-bvUS1k host", "host -vbUS 1k", "-v -U -S 1k -b host"},
		"--local --json":      {"-local -json", "—local ––json", "--LOCAL --json=yes", "--local=on --json true", "--local --json --percentiles=no", "--local\r --json 1"},
		"--plot a.svg":        {"-plot a.svg", `--plot="a.svg"`},
		"-p tcp,~shm host":    {"-p tcp, shm host"},
		"-p tcp, -- host":     {"-p tcp, host"},
	} {
		parse := func(line string) *options {
			args := strings.Split(line, " ")
			for i := range args {
				args[i] = strings.ReplaceAll(args[i], "~", " ")
			}
			o, err := RMABandwidth.parse(args, io.Discard)
			if o.args = nil; err != nil {
				t.Errorf("%s: %v", line, err)
			}
			return o
		}
		want := parse(clean)
		if reflect.DeepEqual(want, parse("-w 10")) {
			t.Errorf("%s had no effect", clean)
		}
		for _, line := range typed {
			if got := parse(line); !reflect.DeepEqual(want, got) {
				t.Errorf("%s differs from %s:\n%+v\n%+v", line, clean, got, want)
			}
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
		for _, args := range []string{"-h", "--help", "help", "HELP", "-help", "-?", "/?", "-S 64 help"} {
			var out bytes.Buffer
			if _, err := p.parse(strings.Fields(args), &out); !errors.Is(err, cli.ErrHelp) || !strings.Contains(out.String(), p.name+" [flags] HOST") {
				t.Errorf("%s %s: %v\n%s", p.name, args, err, &out)
			}
		}
	}
}
