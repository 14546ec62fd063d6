package fabnet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// writer is the sending half of a connection.
type writer struct {
	deadline deadline
	ep       *fabric.Endpoint
	chunk    int

	mu       sync.Mutex
	credit   int // what is left of the window
	finished bool
}

func (w *writer) init(ep *fabric.Endpoint) {
	w.ep, w.chunk, w.credit = ep, max(1, min(chunkSize, ep.Info().InjectSize)), window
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
	if refill.Tag > uint64(window-w.credit) {
		return fmt.Errorf("the peer confirmed %d bytes, of %d that were sent", refill.Tag, window-w.credit)
	}
	w.credit += int(refill.Tag)
	return nil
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
