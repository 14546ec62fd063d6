package progress

import (
	"testing"
	"time"
)

// spunShare returns the share of its waits that a waiter spins through, if it works and waits in turn.
func spunShare(b budget, work, wait time.Duration, bulk bool) float64 {
	var now, spun time.Duration
	for range 100_000 {
		now, b.bulk = now+work, bulk
		earned := b.earns(now)
		limit := b.limit(earned)
		if now += wait; wait <= limit {
			b.spun(earned-wait, now)
			spun += wait
		} else {
			b.spun(-limit, now-wait+limit)
			b.slept(wait-limit, now)
		}
	}
	return float64(spun) / float64(100_000*wait)
}

func TestWhichWaitsAreSpunThrough(t *testing.T) {
	const µs = time.Microsecond
	for name, c := range map[string]struct {
		budget     budget
		work, wait time.Duration
		bulk, spun bool
	}{
		"a small ping-pong":                {work: 5 * µs, wait: 10 * µs, spun: true},
		"a long ping-pong":                 {work: 150 * µs, wait: 120 * µs, bulk: true, spun: true},
		"a skew between long computations": {work: 2000 * µs, wait: 120 * µs, spun: true},
		"10,000 requests a second":         {work: 40 * µs, wait: 60 * µs},
		"the same, with Spin set":          {budget: budget{fixed: 100 * µs}, work: 40 * µs, wait: 60 * µs, spun: true},
	} {
		if share := spunShare(c.budget, c.work, c.wait, c.bulk); c.spun && share < 0.99 || !c.spun && share > 0.02 {
			t.Errorf("%s: %.3f of the waits are spun through", name, share)
		}
	}
}

func TestASleeperSoonTriesToSpinAgain(t *testing.T) {
	const wait = 100 * time.Microsecond // as long as a peer that sleeps too takes to answer
	var b budget
	now := time.Duration(0)
	for ; b.limit(fairWait) < wait; now += wait {
		b.slept(wait, now)
	}
	if now > 20*time.Millisecond {
		t.Errorf("it took %v", now)
	}
}
