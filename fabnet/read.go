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
// until they are received. Only one that is known to be there whole goes straight to the caller's buffer. The
// wait for any other uses a chunk, which stays posted for the next Read if a deadline passes.
type reader struct {
	deadline deadline
	ep       *fabric.Endpoint

	mu             sync.Mutex
	buf            *chunk // posted, or holding unread; otherwise nil
	unread         []byte
	arrived, taken uint64 // bytes of whole messages
	streaming      bool   // the last message was full, which suggests that more are there
	owed           int    // window that was freed, and that the peer does not know of
	err            error  // how the stream ended
	entry          [1]cq.Entry
}

func (r *reader) init(ep *fabric.Endpoint) {
	r.ep = ep
	r.deadline.renew()
}

func (r *reader) read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx := r.deadline.context()
	for n < len(p) && ctx.Err() == nil {
		if len(r.unread) > 0 {
			n += r.copyUnread(p[n:])
			continue
		}
		whole := r.buf == nil && r.nextIsWhole()
		if r.err != nil || n > 0 && !whole {
			break
		}
		if whole && len(p)-n >= chunkSize {
			entry, _ := r.ep.Recv(context.Background(), p[n:n+chunkSize], av.Any)
			n += len(r.take(&entry))
		} else {
			r.await(ctx)
		}
	}
	switch {
	case n > 0:
		return n, nil
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case len(p) == 0:
		return 0, nil
	}
	return 0, r.err
}

func (r *reader) copyUnread(p []byte) int {
	n := copy(p, r.unread)
	if r.unread = r.unread[n:]; len(r.unread) == 0 {
		chunks.Put(r.buf)
		r.buf, r.unread = nil, nil
	}
	return n
}

// nextIsWhole relies on refills being empty, so that all bytes received are the stream's.
func (r *reader) nextIsWhole() bool {
	if r.arrived <= r.taken && r.streaming {
		r.arrived = r.ep.Stats().BytesReceived
	}
	return r.arrived > r.taken
}

// await puts the next message in unread, unless the stream or ctx ends first.
func (r *reader) await(ctx context.Context) {
	if r.buf == nil {
		r.buf, _ = chunks.Get().(*chunk)
		if err := r.ep.PostRecv(r.buf[:], av.Any, nil); err != nil {
			r.end(err)
			return
		}
	}
	if _, err := r.ep.RxCQ().Wait(ctx, r.entry[:]); err == nil {
		r.unread, r.entry[0].Buf = r.take(&r.entry[0]), nil
	} else if ctx.Err() == nil {
		r.end(err)
	}
}

// take returns the bytes of a receive, which has none if the stream has ended.
func (r *reader) take(entry *cq.Entry) []byte {
	if entry.Err != nil || entry.Len == 0 {
		r.end(entry.Err)
		return nil
	}
	r.taken += uint64(entry.Len)
	r.streaming = entry.Len == chunkSize
	r.refill(charge(entry.Len))
	return entry.Buf
}

func (r *reader) end(cause error) {
	r.buf, r.err = nil, io.EOF
	if cause != nil && (!errors.Is(cause, io.EOF) || errors.Is(cause, fabric.ErrUnreachable)) {
		r.err = reset(cause)
	}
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
