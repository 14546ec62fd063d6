package progress

import (
	"runtime"
	"sync"
	"testing"
)

// Holders that give up their thread make contenders wait in every way: spinning, asleep and in the queue.
func TestLockExcludes(t *testing.T) {
	const goroutines, rounds = 8, 20_000
	l, count := New(), 0
	var all sync.WaitGroup
	for range goroutines {
		all.Go(func() {
			for i := range rounds {
				l.Lock()
				before := count
				if i%64 == 0 {
					runtime.Gosched()
				}
				count = before + 1
				l.Unlock()
			}
		})
	}
	if all.Wait(); count != goroutines*rounds {
		t.Errorf("%d of %d increments are there", count, goroutines*rounds)
	}
}
