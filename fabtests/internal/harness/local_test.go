package harness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
)

// someSizes lie on both sides of the limits for an inject and for a fragment.
const (
	someSizes = " -S l:1,4096,307200" // in digits, for the C programs
	someRows  = "1 4k 300k"
)

// checkedRuns has every program with each of its operations, and with its data check where it has one.
var checkedRuns = []string{
	"fi_pingpong -c", "fi_pingpong -c -e msg", "fi_pingpong -c -m tagged",
	"fi_msg_pingpong -v", "fi_msg_pingpong -v -o tagged",
	"fi_rdm_pingpong -v", "fi_rdm_tagged_pingpong -v", "fi_rdm_cntr_pingpong -v",
	"fi_msg_bw -v -W 4", "fi_msg_bw -v -W 4 -o tagged", "fi_rdm_bw -v -W 4", "fi_rdm_tagged_bw -v -W 4",
	"fi_rdm_bw_mt -v -n 2", "fi_rdm_bw_mt -v -n 2 -g",
	"fi_rma_pingpong", "fi_rma_pingpong -v -o writedata", "fi_rma_pingpong -v -o read", "fi_rma_pingpong -e msg",
	"fi_rma_bw -v -W 4", "fi_rma_bw -v -W 4 -o writedata", "fi_rma_bw -v -W 4 -o read", "fi_rma_bw -W 4 -e msg",
}

func each(t *testing.T, lines []string, test func(t *testing.T, line string)) {
	t.Helper()
	for _, line := range lines {
		t.Run(strings.ReplaceAll(line, "/", "_"), func(t *testing.T) {
			t.Parallel()
			test(t, line)
		})
	}
}

func TestLocalOnEachProvider(t *testing.T) {
	for _, provider := range []string{"tcp", "shm"} {
		t.Run(provider, func(t *testing.T) {
			if _, err := fabric.GetInfo(t.Context(), fabric.Hints{Provider: provider}); err != nil {
				testenv.Missing(t, "%v", err)
			}
			each(t, checkedRuns, func(t *testing.T, line string) {
				p := ours(t, blocking(line+" --local -I 10"+someSizes), "FI_PROVIDER="+provider).start().exits(0)
				p.prints(someRows)
				setUp := `^fi_\w+: provider ` + provider + `, (rdm|msg) endpoint, (ordinary|registered) slices, from \S+://\S+ to \S+://\S+\n$`
				if !regexp.MustCompile(setUp).MatchString(p.Stderr.String()) {
					t.Errorf("it did not say just what it ran on: %v", p)
				}
			})
		})
	}
}

// Linking is slow, so only a long run builds every command.
func TestCommands(t *testing.T) {
	t.Parallel()
	programs := []Program{PingPong}
	if testenv.Long() {
		programs = All()
	}
	for _, p := range programs {
		run := command(t, "go", "run ../../cmd/"+p.name+" --local -I 2 -S 64 --json").start().exits(0)
		run.Await(&run.Stdout, `"program":"`+p.name+`"`)
	}
}

func TestLocalDatagrams(t *testing.T) {
	each(t, []string{"fi_pingpong -c -e dgram", "fi_pingpong -p udp", "fi_dgram_pingpong -v", "fi_dgram_pingpong -v -E", "fi_dgram_pingpong -r"},
		func(t *testing.T, line string) {
			ours(t, blocking(line+" --local -I 10 -S l:0,1,1k")).start().exits(0).prints("0 1 1k")
		})
}

func TestLocalWithOptions(t *testing.T) {
	each(t, []string{
		"fi_rdm_tagged_pingpong -v -r", "fi_rdm_tagged_pingpong -r -b", "fi_rdm_pingpong -E -U -j 0 --heap", "fi_msg_pingpong -b -r",
		"fi_rdm_tagged_bw -v -t counter -W 3", "fi_rdm_tagged_bw -b -v -w 0 -W 5 --use-fi-more --register", "fi_msg_bw -E -U",
		"fi_rdm_bw -v --alloc", "fi_rma_bw -v -W 4 --alloc -p shm,tcp", "fi_rma_pingpong --heap",
		"fi_msg_bw -v -o tagged -t counter", "fi_pingpong -e msg -m tagged",
		"fi_rma_pingpong --register -b -l", "fi_rma_pingpong -o read -b -l", "fi_rma_bw -b --use-fi-more", "fi_rma_bw -b -v -w 0",
		"fi_rma_bw -t counter -o writedata -W 4", "fi_rdm_bw -s 127.0.0.1 -p TCP",
		"fi_rdm_bw -a x -C 1 -Q -M mr_local -i 0 -e msg --threading safe --data-progress auto --no-rx-cq-data --debug-assert",
	}, func(t *testing.T, line string) {
		ours(t, blocking(line+" --local -I 10"+someSizes)).start().exits(0).prints(someRows)
	})
}

func TestLocalSpinning(t *testing.T) {
	each(t, []string{"fi_rdm_tagged_pingpong", "fi_rdm_cntr_pingpong", "fi_rdm_bw"}, func(t *testing.T, line string) {
		ours(t, line+" -c spin --local -v -I 5 -w 1 -S 0").start().exits(0).prints("0")
	})
}

func TestJSONPercentilesAndPlot(t *testing.T) {
	each(t, []string{"fi_pingpong", "fi_rdm_tagged_bw -W 8", "fi_rdm_bw_mt -n 2"}, func(t *testing.T, line string) {
		plot := filepath.Join(t.TempDir(), "plot.svg")
		p := ours(t, blocking(line+" --local -I 100 -S l:64,4KiB --json --percentiles"))
		p.Cmd.Args = append(p.Cmd.Args, "--plot", plot)
		var sizes []int
		for text := range strings.Lines(p.start().exits(0).Stdout.String()) {
			var row struct {
				Provider          string
				Bytes, Iterations int
				Seconds           float64
				Mean              float64 `json:"usec_per_xfer"`
				P50               float64 `json:"p50_usec"`
				P99               float64 `json:"p99_usec"`
				P999              float64 `json:"p999_usec"`
			}
			if err := json.Unmarshal([]byte(text), &row); err != nil {
				t.Fatalf("%v: %v", err, p)
			}
			// With so few samples p99.9 is the largest, which cannot be below the mean or beyond the whole time.
			ordered := slices.IsSorted([]float64{0.001, row.P50, row.P99, row.P999, row.Seconds * 1e6})
			if row.Provider != "tcp" || row.Iterations != 100 || !ordered || row.P999 < row.Mean {
				t.Errorf("implausible row %s", text)
			}
			sizes = append(sizes, row.Bytes)
		}
		if !slices.Equal(sizes, []int{64, 4096}) {
			t.Errorf("sizes %v: %v", sizes, p)
		}
		if svg, err := os.ReadFile(plot); err != nil || !strings.Contains(string(svg), "4096 bytes") {
			t.Errorf("the plot is %q, %v", svg, err)
		}
	})
}

func TestLocalFailures(t *testing.T) {
	for _, c := range []struct {
		line   string
		status int
		says   string
	}{
		{"fi_pingpong -p tpc", 61, "the nearest of"},
		{"fi_pingpong -p udp -e rdm", 61, "only DGRAM"},
		{"fi_rma_bw -e dgram", 61, "no provider matches"},
		{"fi_rdm_bw -f nowhere", 61, `no fabric is named "nowhere"`},
		{"fi_dgram_pingpong -S 1m", 61, "udp sends at most"},
		{"fi_rdm_bw -j 1g", 61, "injects at most"},
		{"fi_rma_bw -S 1g -W 500k -I 1m", 12, "the server failed"},
		{"fi_rdm_bw --plot /no/such/folder/plot.svg", 1, "--plot"},
		{"fi_rdm_bw -p tpc --expect-error 61", 0, "no provider matches"},
		{"fi_rdm_bw -S 1 -I 1 --expect-error 61", 1, "it succeeded"},
	} {
		t.Run(strings.ReplaceAll(c.line, "/", "_"), func(t *testing.T) {
			t.Parallel()
			ours(t, blocking(c.line+" --local")).start().exits(c.status).says(c.says)
		})
	}
}

func TestBadSettingDoesNotLeadToDatagrams(t *testing.T) {
	ours(t, blocking("fi_pingpong --local"), "FI_TCP_IFACE=nonesuch").start().exits(61).says("FI_TCP_IFACE")
}
