package cq

import (
	"context"

	"github.com/go-ofi/gofabric/internal/queue"
)

// Counter counts finished operations, whether or not they write an [Entry]: injects and
// blocking calls count too. Get one from Domain.OpenCounter.
type Counter queue.Counter

// Value returns how many operations have succeeded and failed (fi_cntr_read, fi_cntr_readerr).
// It never blocks.
func (c *Counter) Value() (ok, failed uint64) { return (*queue.Counter)(c).Value() }

// Wait blocks until threshold operations have succeeded (fi_cntr_wait). It ends early, with that
// operation's error, if there is a failure that no earlier Wait or Value has reported.
func (c *Counter) Wait(ctx context.Context, threshold uint64) error {
	return (*queue.Counter)(c).Wait(ctx, threshold)
}

// Close ends waits on the counter with fabric.ErrClosed (fi_close).
func (c *Counter) Close() error { return (*queue.Counter)(c).Close() }
