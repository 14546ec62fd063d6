package fabnet

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

type chunk [chunkSize]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// reader is the receiving half of a connection. What has arrived waits in the endpoint, which keeps messages
// until they are received. A receive that a deadline interrupts stays posted for the next Read.
type reader struct {
	deadline deadline
	ep       *fabric.Endpoint

	mu     sync.Mutex
	buf    *chunk // posted, or holding unread; otherwise nil
	unread []byte
	owed   int   // window that was freed, and that the peer does not know of
	err    error // how the stream ended
	entry  [1]cq.Entry
}

func (r *reader) init(ep *fabric.Endpoint) {
	r.ep = ep
	r.deadline.renew()
}

func (r *reader) read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx := r.deadline.context()
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	// Only a full message suggests that another is here, which is worth a look but no wait.
	for more := true; more && n < len(p); {
		if len(r.unread) == 0 && !r.fill(ctx, n == 0) {
			break
		}
		copied := copy(p[n:], r.unread)
		n += copied
		more = len(r.unread) == cap(r.unread)
		if r.unread = r.unread[copied:]; len(r.unread) == 0 {
			chunks.Put(r.buf)
			r.buf, r.unread = nil, nil
		}
	}
	switch {
	case n > 0 || len(p) == 0:
		return n, nil
	case r.err != nil:
		return 0, r.err
	}
	return 0, context.Cause(ctx)
}

// fill puts the next message in unread. It gives up if the stream has ended, or if ctx does.
func (r *reader) fill(ctx context.Context, wait bool) bool {
	if r.err != nil {
		return false
	}
	if r.buf == nil {
		r.buf, _ = chunks.Get().(*chunk)
		if err := r.ep.PostRecv(r.buf[:], av.Any, nil); err != nil {
			return r.end(err)
		}
	}
	if wait {
		if _, err := r.ep.RxCQ().Wait(ctx, r.entry[:]); err != nil {
			return ctx.Err() == nil && r.end(err)
		}
	} else if n, _ := r.ep.RxCQ().Poll(r.entry[:]); n == 0 {
		return false
	}
	entry := &r.entry[0]
	switch {
	case entry.Err != nil:
		return r.end(entry.Err)
	case entry.Len == 0:
		return r.end(io.EOF)
	}
	r.unread, entry.Buf = r.buf[:entry.Len], nil
	r.refill(charge(entry.Len))
	return true
}

func (r *reader) end(cause error) bool {
	r.buf, r.err = nil, io.EOF
	if !errors.Is(cause, io.EOF) || errors.Is(cause, fabric.ErrUnreachable) {
		r.err = reset(cause)
	}
	return false
}

// refill gives window back. A peer that is gone needs none, and the stream's end will tell of that.
func (r *reader) refill(freed int) {
	if r.owed += freed; r.owed < refillAt {
		return
	}
	op := fabric.Op{Kind: fabric.OpSendTagged, Flags: fabric.Inject | fabric.NoCompletion, Tag: uint64(r.owed)}
	if err := r.ep.Post(&op); !errors.Is(err, fabric.ErrAgain) {
		r.owed = 0
	}
}
