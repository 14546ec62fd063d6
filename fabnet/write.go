package fabnet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// writer is the sending half of a connection.
type writer struct {
	deadline deadline
	ep       *fabric.Endpoint
	chunk    int

	mu       sync.Mutex
	window   int
	credit   int // what is left of it
	finished bool

	pathHolds int // bytes
	askedAt   time.Time
}

func (w *writer) init(ep *fabric.Endpoint) {
	w.ep, w.chunk, w.window, w.credit = ep, max(1, min(chunkSize, ep.Info().InjectSize)), window, window
	w.deadline.renew()
}

func (w *writer) write(p []byte) (n int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx := w.deadline.context()
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	for n < len(p) {
		piece := p[n:min(n+w.chunk, len(p))]
		if err := w.send(ctx, piece, n+len(piece) < len(p)); err != nil {
			if ctx.Err() != nil && errors.Is(err, fabric.ErrCanceled) {
				return n, context.Cause(ctx)
			}
			return n, brokenPipe(err)
		}
		n += len(piece)
	}
	return n, nil
}

// send takes all of piece or none of it.
func (w *writer) send(ctx context.Context, piece []byte, more bool) error {
	for w.credit < charge(len(piece)) {
		if err := w.awaitRefill(ctx); err != nil {
			return err
		}
	}
	op := fabric.Op{Kind: fabric.OpSend, Flags: fabric.Inject | fabric.NoCompletion, Buf: piece}
	if more {
		op.Flags |= fabric.More
	}
	if _, err := w.ep.Do(ctx, &op); err != nil {
		return err
	}
	w.credit -= charge(len(piece))
	return nil
}

// awaitRefill can always be withdrawn, since an empty message is never half received.
func (w *writer) awaitRefill(ctx context.Context) error {
	refill, err := w.ep.Do(ctx, &fabric.Op{Kind: fabric.OpRecvTagged, Ignore: math.MaxUint64})
	if err != nil {
		return err
	}
	if refill.Tag > uint64(w.window-w.credit) {
		return fmt.Errorf("the peer confirmed %d bytes, of %d that were sent", refill.Tag, w.window-w.credit)
	}
	w.credit += int(refill.Tag)
	w.grow(int(refill.Tag))
	return nil
}

// grow widens the window by what the peer has just read, so that it doubles each round trip until the path is full.
func (w *writer) grow(by int) {
	if time.Since(w.askedAt) > time.Second {
		w.askedAt = time.Now()
		if peers := w.ep.Peers(); len(peers) > 0 && len(peers[0].Paths) > 0 {
			w.pathHolds = int(min(peers[0].Paths[0].RTT.Seconds()*fastestPath, maxWindow))
		}
	}
	by = max(0, min(by, w.pathHolds-w.window))
	w.window, w.credit = w.window+by, w.credit+by
}

// settled reports whether the peer is known to hold all that was written. It waits for a Write that is being ended.
func (w *writer) settled() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	peers := w.ep.Peers()
	return len(peers) == 1 && peers[0].TxPending+peers[0].Unconfirmed == 0
}

// finish ends the stream. That takes no credit, so it never waits.
func (w *writer) finish() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished {
		return nil
	}
	err := w.ep.TryInject(nil, av.Any)
	w.finished = err == nil
	return err
}
