package harness

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// Many sizes make each one's time short, and the first two rows show that the ends stay in step.
func TestLocalChoosesIterationsByTime(t *testing.T) {
	lines := []string{
		"fi_pingpong -e dgram", "fi_dgram_pingpong -v", "fi_dgram_pingpong -r", "fi_rdm_pingpong -r", "fi_rdm_bw -b -t counter",
		"fi_rma_bw -b -W 300", "fi_msg_bw -b", "fi_msg_pingpong -E -r", "fi_rma_bw -e msg -b",
	}
	for _, line := range checkedRuns {
		lines = append(lines, line+" -p tcp", line+" -p shm,tcp")
	}
	each(t, lines, func(t *testing.T, line string) {
		p := ours(t, blocking(line+" --local --json -S r:100,1,1000")).start()
		for size := 100; size <= 101; size++ {
			var row struct {
				Bytes   int
				Seconds float64
			}
			if err := json.Unmarshal([]byte(p.Line()), &row); err != nil || row.Bytes != size || row.Seconds < shortestTimed.Seconds()/2 {
				t.Fatalf("want a row for %d bytes that ran for its share of the time (%v): %v", size, err, p)
			}
		}
	})
}

func TestFirstRun(t *testing.T) {
	t.Parallel()
	p := ours(t, blocking("fi_pingpong --local")).start().exits(0)
	p.prints("64 256 1k 4k 64k 1m")
	if p.says("provider tcp", "127.0.0.1", "ordinary slices"); strings.Count(p.Stdout.String(), " =") != 6 {
		t.Errorf("not every round trip was acknowledged: %v", p)
	}
}

func TestTrialsEndInOneOfTheTargetLength(t *testing.T) {
	const target = longestTimed
	for _, round := range []time.Duration{10, time.Microsecond, time.Millisecond, time.Second} {
		for _, coldStart := range []time.Duration{0, 8 * time.Millisecond, time.Second} {
			var last, all time.Duration
			for plan, stall := (trialPlan{target: target, iterations: 1}), coldStart; plan.iterations > 0; stall = 0 {
				last = time.Duration(plan.iterations) * round
				all += last
				plan.advance(last + stall)
			}
			if last < target/2 || all > target*3/2+3*round {
				t.Errorf("rounds of %v after a stall of %v: the result took %v, and all trials %v", round, coldStart, last, all)
			}
		}
	}
}
