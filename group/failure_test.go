package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

// wantBlame starts a job, does harm to rank 2 once all are running, and checks what the others say.
func wantBlame(t *testing.T, role string, harm os.Signal) {
	t.Helper()
	ranks := jobs.StartRanks(t, large(), role)
	for _, p := range ranks {
		p.Line()
	}
	ranks[2].Signal(harm)
	for _, p := range slices.Delete(ranks, 2, 3) {
		if _, stderr, err := p.Wait(); err == nil || !strings.Contains(stderr, "rank 2 is dead") {
			t.Errorf("a rank ended with %v: %s", err, stderr)
		}
	}
}

func TestDeadRank(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		for _, role := range []string{"barriers", "alltoalls"} {
			t.Run(role, func(t *testing.T) { wantBlame(t, role, os.Kill) })
		}
	})
}

// thenBarrier goes on to a barrier, since a rank that only sends may finish a collective that others cannot.
func thenBarrier(ctx context.Context, g *Group, err error) error {
	if err != nil {
		return err
	}
	return g.Barrier(ctx)
}

func TestRankThatLeavesEarly(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		for k := kindBarrier; k <= kindReduceScatter; k++ {
			j := start(t, min(large(), 7))
			if k%2 == 0 {
				must(t, j.groups[2].Close())
			} else {
				must(t, j.endpoints[2].Close()) // and so its domain
			}
			j.groups = slices.Delete(slices.Clone(j.groups), 2, 3)
			for range 2 {
				wantAll(t, j.each(func(g *Group) error {
					err := checks[k](t.Context(), g, int(k%3)*35_000, 1)
					return fmt.Errorf("%v: %w", k, thenBarrier(t.Context(), g, err))
				}), fabric.ErrUnreachable, "rank 2 left")
			}
		}
	})
}

func TestRankMayLeaveAfterItsPart(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		j := start(t, 4)
		for _, g := range j.groups {
			must(t, errors.Join(checks[kindBroadcast](t.Context(), g, 100, 0), g.Close()))
			wantAll(t, []error{g.Barrier(t.Context())}, fabric.ErrClosed)
		}
	})
}

func TestGivingUpNamesAllWhoAreLate(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		j := start(t, large())
		late := []int{1, len(j.groups) - 2}
		errs := j.each(func(g *Group) error {
			ctx := t.Context()
			switch {
			case slices.Contains(late, g.rank):
				<-g.Done() // with no call under way
				return g.Err()
			case g.rank == 0:
				for _, other := range j.groups {
					for !slices.Contains(late, other.rank) && other != g && other.log.count() < 2 {
						time.Sleep(time.Millisecond)
					}
				}
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, 20*time.Millisecond)
				defer cancel()
			}
			return g.Barrier(ctx)
		})
		host, _ := os.Hostname()
		wantAll(t, errs[:1], context.DeadlineExceeded)
		wantAll(t, errs, fabric.ErrAborted, "rank 0 gave up waiting in Barrier", fmt.Sprintf("rank 1 (process %d on %s)", os.Getpid(), host))
		wantRanks(t, errs, late...)
	})
}

// The root is far ahead, and closes, while the other is busy for longer than PeerTimeout.
func TestBusyRankGetsTheLastBroadcasts(t *testing.T) {
	onFirstProvider(t)
	timeout := time.Second
	if jobs.Emulated() {
		timeout *= 10
	}
	for _, load := range []struct{ count, size int }{{1, 100}, {5000, 8}, {200, 0}, {3, 3 << 20}} {
		all := configs(t, 2)
		all[0].PeerTimeout, all[1].PeerTimeout = timeout, timeout
		j, errs := joinAll(context.Background(), t, all)
		must(t, errors.Join(errs...))
		size := cmp.Or(load.size, j.groups[0].job.injectSize)
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() {
			if err := errors.Join(j.each(func(g *Group) (err error) {
				time.Sleep(time.Duration(g.rank) * timeout * 3 / 2)
				for i := 0; i < load.count && err == nil; i++ {
					err = checks[kindBroadcast](t.Context(), g, size, 0)
				}
				return errors.Join(err, g.Close())
			})...); err != nil {
				t.Errorf("%d broadcasts of %d bytes: %v", load.count, size, err)
			}
		})
	}
}

func TestEndedContextStopsARankThatOnlySends(t *testing.T) {
	onFirstProvider(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantAll(t, []error{start(t, 2).groups[0].Broadcast(ctx, nil, 0)}, context.Canceled)
}

func TestDoneWhenTheDomainCloses(t *testing.T) {
	onFirstProvider(t)
	j := start(t, 2)
	must(t, errors.Join(j.groups[0].Err(), j.endpoints[0].Close()))
	<-j.groups[0].Done()
	wantAll(t, []error{j.groups[0].Err()}, fabric.ErrClosed)
}

func TestCloseEndsACollective(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		g := start(t, 2).groups[0]
		ended := make(chan error, 1)
		go func() { ended <- g.Barrier(t.Context()) }()
		for g.job.ep.Stats().RxPosted == 0 && len(ended) == 0 {
			time.Sleep(time.Millisecond)
		}
		must(t, g.Close())
		wantAll(t, []error{<-ended}, fabric.ErrClosed)
	})
}
