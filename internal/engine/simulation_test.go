package engine_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// TestSimulation runs random scenarios through package fabric and the engine, over memlink and on a
// fake clock, and holds them to the model. A failure is shrunk, and printed with its trace and the
// -rapid.seed that repeats it. -rapid.checks sets the number of scenarios.
func TestSimulation(t *testing.T) {
	seed, checks := uint64(1), 300
	if testenv.Long() {
		seed, checks = rand.Uint64(), 50_000
	}
	setDefault(t, "rapid.seed", seed)
	setDefault(t, "rapid.checks", checks)
	setDefault(t, "rapid.nofailfile", true)
	// A panic in one of the engine's goroutines would leave no other trace of it.
	fmt.Printf("simulating with -rapid.seed=%v\n", flag.Lookup("rapid.seed").Value)

	rapid.Check(t, func(rt *rapid.T) {
		if w := simulate(t, scenarios.Draw(rt, "scenario")); len(w.failures) > 0 {
			rt.Log("\n" + strings.Join(w.trace, "\n"))
			rt.Fatal(w.failures[0])
		}
	})
}

// The model is worth no more than the faults that it catches.
func TestSimulationCatchesBreaches(t *testing.T) {
	for name, breach := range map[string]memlink.Breach{
		"corrupts": memlink.Corrupts, "reads late": memlink.ReadsLate, "ignores recall": memlink.IgnoresRecall, "loses puts": memlink.LosesPuts,
	} {
		t.Run(name, func(t *testing.T) {
			const most = 3000
			for seed := range most {
				s := scenarios.Example(seed)
				s.Faults.Breach, s.Faults.Lend, s.Faults.Direct, s.Faults.Resume = breach, true, true, false
				if w := simulate(t, s); len(w.failures) > 0 {
					t.Logf("scenario %d: %s", seed, w.failures[0])
					return
				}
			}
			t.Errorf("%d scenarios have passed", most)
		})
	}
}

func setDefault(t *testing.T, name string, value any) {
	t.Helper()
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if !given {
		must(0, flag.Lookup(name).Value.Set(fmt.Sprint(value)))
	}
}

func simulate(t *testing.T, s scenario) *world {
	w := &world{scenario: s}
	defer func() {
		if stuck := recover(); stuck != nil { // synctest has found goroutines that wait for ever
			w.failures = append(w.failures, fmt.Sprint(stuck))
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, s.Faults.Seed) // endpoint ids decide crossed dials
		w.run()
	})
	return w
}
