package fabric

import (
	"context"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

// RecvQueueAttr configures a [RecvQueue].
type RecvQueueAttr struct {
	// CQ is the default RxCQ of the endpoints that share the queue, and gets the receives that end without
	// a message. If it is nil, the queue opens one of its own, and closes it.
	CQ *cq.Queue
	// Depth is as EndpointAttr.RxDepth, and MaxKeptBytes covers all the endpoints together.
	Depth, MaxKeptBytes int
}

// RecvQueue is one set of receives for many MSG endpoints (fi_srx_context), so that a server needs no
// buffers for each connection. A receive completes in the RxCQ of the endpoint whose message it took, with
// that endpoint's PeerAddr as the Source.
type RecvQueue struct{ ep *Endpoint }

// OpenRecvQueue opens a queue for EndpointAttr.RecvQueue. It needs [CapSharedRecv].
func (d *Domain) OpenRecvQueue(a RecvQueueAttr) (*RecvQueue, error) {
	e, attr, err := d.newEndpoint(MSG, &EndpointAttr{RxCQ: a.CQ, RxDepth: a.Depth, MaxKeptBytes: a.MaxKeptBytes})
	if err != nil {
		return nil, err
	}
	sharer, ok := d.inner.(driver.RecvSharer)
	if !ok || e.info.Caps&CapSharedRecv == 0 {
		err = fault.New(ErrUnsupported, "this provider lacks the capability %v", CapSharedRecv)
	} else {
		e.inner, err = sharer.OpenRecvQueue(attr)
	}
	if err != nil {
		return nil, d.fabric.wrap("open receive queue", err)
	}
	if _, err := d.enrol(e); err != nil {
		return nil, err
	}
	return &RecvQueue{e}, nil
}

func (q *RecvQueue) endpoint() *Endpoint { return orZero(q).ep }

// CQ returns the queue of RecvQueueAttr.CQ.
func (q *RecvQueue) CQ() *cq.Queue { return q.endpoint().RxCQ() }

// PostRecv is as [Endpoint.PostRecv].
func (q *RecvQueue) PostRecv(buf []byte, token any) error {
	return q.endpoint().PostRecv(buf, av.Any, token)
}

// Post is as [Endpoint.Post], for receives from av.Any.
func (q *RecvQueue) Post(op *Op) error { return q.endpoint().Post(op) }

// Do is as [Endpoint.Do], for receives from av.Any.
func (q *RecvQueue) Do(ctx context.Context, op *Op) (cq.Entry, error) {
	return q.endpoint().Do(ctx, op)
}

// Cancel is as [Endpoint.Cancel].
func (q *RecvQueue) Cancel(token any) bool { return q.endpoint().Cancel(token) }

// Close ends the posted receives with [ErrClosed] (fi_close). Its endpoints receive nothing more. A message
// that is arriving gets 10 s to finish.
func (q *RecvQueue) Close() error { return q.endpoint().Close() }
