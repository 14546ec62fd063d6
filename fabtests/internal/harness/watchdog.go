package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

const (
	minWatchPeriod = 25 * time.Millisecond
	maxWatchPeriod = 200 * time.Millisecond
	// lossGrace is how long a run may stand still after its peer has gone, which one that is done may do first.
	lossGrace = 400 * time.Millisecond
)

// watchdog ends the waits of a run that has stopped moving. It asks for a sign of life a few times a second,
// so that a timed loop pays one load for it, and reads no clock.
type watchdog struct {
	asking  atomic.Bool
	timeout time.Duration

	mu     sync.Mutex
	limit  time.Duration // zero while there is no peer to wait for
	events []*eq.Queue
	served *cq.Counter // the peer's reads, which are signs of life too
	reads  uint64
	lost   error
}

// alive answers the watchdog, and reports whether it was asking.
func (w *watchdog) alive() bool { return w.asking.Load() && w.asking.Swap(false) }

// expect starts the timeout, lengthened by extra.
func (w *watchdog) expect(extra time.Duration) {
	w.alive()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timeout > 0 {
		w.limit = w.timeout + extra
	}
}

// follow makes the loss of an endpoint's peer end the run. served may be nil.
func (w *watchdog) follow(events *eq.Queue, served *cq.Counter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events, w.served = append(w.events, events), served
}

// lose says that the peer has gone.
func (w *watchdog) lose(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lost = cause
}

// run calls giveUp when the peer is lost or silent, and returns when ctx ends.
func (w *watchdog) run(ctx context.Context, giveUp func(error)) {
	period := min(max(cmp.Or(w.timeout/8, maxWatchPeriod), minWatchPeriod), maxWatchPeriod)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	// Ticks are counted, not timed, so that a process that was suspended does not blame its peer.
	for silence := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if !w.asking.Swap(true) {
			silence = 0
			continue
		}
		silence += period
		switch limit, served, lost := w.look(); {
		case served:
			silence = 0
		case lost != nil && silence >= lossGrace:
			giveUp(lost)
		case limit > 0 && silence >= limit+2*period: // the library has the same timeout, and knows more about the cause
			giveUp(cli.Fail(cli.StatusNoData, "%w for %v (--timeout)", errSilent, w.timeout))
		}
	}
}

var errSilent = errors.New("the peer has not answered")

func (w *watchdog) look() (limit time.Duration, served bool, lost error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.served != nil {
		reads, _ := w.served.Value()
		served, w.reads = reads != w.reads, reads
	}
	for _, events := range w.events {
		for event, ok := events.Poll(); ok; event, ok = events.Poll() {
			if event.Kind == eq.PeerLost || event.Kind == eq.Shutdown {
				w.lost = fmt.Errorf("lost the peer: %w", cmp.Or(event.Err, io.EOF))
			}
		}
	}
	return w.limit, served, w.lost
}
