// Package fabtests is the conformance suite: one set of cases for every provider, on the public API alone.
//
//	func TestConformance(t *testing.T) {
//		fabtests.Test(t, fabtests.Config{Provider: "tcp"})
//	}
//
// Each case states the rule that it checks, and the endpoint types and capabilities that it needs. It
// runs wherever the provider declares those, and must then pass. There is no way to exclude one.
//
// The command runfabtests runs the same cases outside a test, also between two hosts.
package fabtests

import (
	"regexp"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/fabtests/internal/cases"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

// Config says what to test.
type Config struct {
	// Provider is one name for fabric.Hints.Provider. The test must import that provider.
	Provider string
	// Host is the address of this host that endpoints bind to. Empty means 127.0.0.1.
	Host string
	// TimeScale multiplies every timeout, for a slow or emulated machine. Zero means 1.
	TimeScale float64
	// MaxSize is the most bytes in one transfer. Zero means 8 MiB, and the least is 128 KiB.
	MaxSize int
}

// Test runs every case that applies to the provider, several at a time, as subtests of t with names such
// as "message/sizes/RDM/two-processes".
//
// The second process is the test binary again, with only t selected, and Test does not return in it. So
// whatever the test does before it calls Test must be safe to repeat.
func Test(t *testing.T, c Config) {
	t.Helper()
	stage.ServeIfChild(cases.All())

	jobs, err := stage.Plan(t.Context(), stage.Config(c), cases.All())
	if err != nil {
		t.Fatal(err)
	}
	child := stage.InChild("-test.run=" + selectOnly(t.Name()))
	stage.Each(jobs, func(job stage.Job) {
		run := func(place string, launch stage.Launcher) {
			t.Run(job.String()+place, func(t *testing.T) {
				if err := job.Run(t.Context(), launch); err != nil {
					t.Errorf("rule: %s\n%v", job.Case.Rule, err)
				}
			})
		}
		if job.Case.Cast != stage.Apart {
			run("/one-process", stage.InGoroutine(cases.All()))
		}
		if job.Case.Cast != stage.Solo {
			run("/two-processes", child)
		}
	})
}

func selectOnly(test string) string {
	levels := strings.Split(test, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	return strings.Join(levels, "/")
}
