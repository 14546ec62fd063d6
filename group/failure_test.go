package group

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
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
		for k := kindBarrier; k <= kindAllreduce; k++ {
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

func TestCallsThatDoNotMatch(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		for says, odd := range map[string]func(g *Group) error{
			"Barrier":               func(g *Group) error { return g.Barrier(t.Context()) },
			"Allgather of 4 bytes":  func(g *Group) error { return checks[kindAllgather](t.Context(), g, 4, 0) },
			"Allgather of 90 bytes": func(g *Group) error { return checks[kindAllgather](t.Context(), g, 90, 0) },
		} {
			wantAll(t, start(t, 2).each(func(g *Group) error {
				if g.rank == 1 {
					return odd(g)
				}
				return checks[kindAllgather](t.Context(), g, 8, 0)
			}), fabric.ErrInvalid, "rank 1 called "+says, "rank 0 called Allgather of 8 bytes")
		}
	})
}

func TestRankThatGivesUp(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		j := start(t, large())
		late, gaveUp := len(j.groups)-1, make(chan struct{})
		errs := j.each(func(g *Group) error {
			ctx := t.Context()
			switch g.rank {
			case 0:
				defer close(gaveUp)
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, 20*time.Millisecond)
				defer cancel()
			case late:
				<-gaveUp
			}
			return thenBarrier(ctx, g, g.Barrier(ctx))
		})
		wantAll(t, errs[:1], context.DeadlineExceeded)
		wantAll(t, errs, fabric.ErrAborted, fmt.Sprintf("rank 0 gave up waiting for rank %d in Barrier", late))
	})
}

func TestCloseEndsACollective(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		g := start(t, 2).groups[0]
		ended := make(chan error, 1)
		go func() { ended <- g.Barrier(t.Context()) }()
		for g.ep.Stats().RxPosted == 0 && len(ended) == 0 {
			time.Sleep(time.Millisecond)
		}
		must(t, g.Close())
		wantAll(t, []error{<-ended}, fabric.ErrClosed)
	})
}
