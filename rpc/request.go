package rpc

import (
	"context"
	"crypto/x509"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// Handler serves one call, and may block. Many run at once. Its ctx has the caller's deadline, and ends if the
// caller gives up or is lost, or when the handler returns. The reply is sent after that, so it must not be
// changed again. It may be a part of r.Args.
type Handler func(ctx context.Context, r *Request) (reply []byte, err error)

// Request is one call, as its handler sees it.
type Request struct {
	Method string
	// Args is the handler's until it returns.
	Args []byte
	// Peer is the name of the client's endpoint.
	Peer string
	// Certificates is the client's chain, with TLS, its own first. It must not be changed.
	Certificates []*x509.Certificate
	// SendLen and RecvLen are the lengths of the caller's [Bulk], as it claims them. Check them before allocating.
	SendLen, RecvLen int64

	server     *Server
	caller     *caller
	method     *method
	id         uint64
	send, recv loan
	ctx        context.Context
	cancel     context.CancelFunc
	transfers  chan struct{} // holds one for each Pull and Push; nil without bulk
}

func newRequest(s *Server, c *caller, id uint64, m *method, h header, args []byte) *Request {
	r := &Request{
		Method: m.name, Args: args, Peer: c.name, Certificates: c.certificates, SendLen: h.send.size, RecvLen: h.recv.size,
		server: s, caller: c, method: m, id: id, send: h.send, recv: h.recv,
	}
	if h.timeout > 0 {
		r.ctx, r.cancel = context.WithTimeout(context.Background(), h.timeout)
	} else {
		r.ctx, r.cancel = context.WithCancel(context.Background())
	}
	if r.SendLen > 0 || r.RecvLen > 0 {
		r.transfers = make(chan struct{}, transfersPerCall)
	}
	return r
}

var epoch = time.Now() // time.Since reads one clock, where time.Now reads two

// run answers exactly once, however the handler ends.
func (r *Request) run(flags fabric.Flags) {
	var k kind
	var message []byte
	defer func() {
		if k == 0 {
			// The value may hold secrets, so it stays here.
			r.server.log.Error("rpc: a handler panicked", "method", r.method.name, "peer", r.caller.name, "value", recover(), "stack", string(debug.Stack()))
			k, message = kindFailure, (&Error{CodePanic, "the handler panicked; see the server's log"}).marshal()
		}
		r.server.answer(r, k, message, flags)
	}()
	start := time.Since(epoch)
	reply, err := r.method.handler(r.ctx, r)
	r.method.record(time.Since(epoch) - start)
	switch most := r.caller.limits.reply; {
	case err != nil:
		k, message = kindFailure, asError(err).marshal()
	case len(reply) > most:
		text := fmt.Sprintf("the reply has %d bytes, and MaxReply is %d; use Bulk, or raise it at both ends", len(reply), most)
		k, message = kindFailure, (&Error{CodeReplyTooLong, text}).marshal()
	default:
		k, message = kindReply, reply
	}
}

// Pull fills into, as if it were joined, from the caller's Bulk.Send at offset. A range beyond SendLen is
// [fabric.ErrInvalid]. It fails once ctx or the call has ended. However it returns, into is the handler's again.
func (r *Request) Pull(ctx context.Context, offset int64, into ...[]byte) error {
	return r.transfer(ctx, "pull", fabric.OpRead, r.send, offset, into)
}

// Push is [Request.Pull] the other way, to the caller's Bulk.Recv. The bytes are there when the call returns its reply.
func (r *Request) Push(ctx context.Context, offset int64, from ...[]byte) error {
	return r.transfer(ctx, "push", fabric.OpWrite, r.recv, offset, from)
}

func (r *Request) transfer(ctx context.Context, verb string, op fabric.OpKind, l loan, offset int64, parts [][]byte) (err error) {
	n := total(parts)
	switch {
	case ctx == nil:
		err = fmt.Errorf("%w: it needs a context", fabric.ErrInvalid)
	case !inRange(offset, n, l.size):
		err = fmt.Errorf("%w: the caller has lent %d", fabric.ErrInvalid, l.size)
	case n > 0:
		err = r.move(ctx, op, l, offset, parts)
	}
	if err != nil {
		return fmt.Errorf("rpc: %s %d bytes at %d: %w", verb, n, offset, err)
	}
	return nil
}

func (r *Request) move(ctx context.Context, op fabric.OpKind, l loan, offset int64, parts [][]byte) error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	if ctx != r.ctx {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.ctx, cancel)()
	}
	if !acquire(ctx, ctx, r.transfers) {
		return ctx.Err()
	}
	defer func() { <-r.transfers }()
	switch {
	case l.remote != nil:
		access := fabric.Op{Kind: op, Flags: fabric.Background, Remote: *l.remote, Offset: uint64(offset), Vec: parts}
		if len(parts) == 1 {
			access.Buf, access.Vec = parts[0], nil
		}
		return r.do(ctx, &access)
	case op == fabric.OpRead:
		return r.pullByMessage(ctx, offset, parts)
	default:
		return r.pushByMessages(ctx, offset, parts)
	}
}

func (r *Request) do(ctx context.Context, op *fabric.Op) error {
	op.Peer = r.caller.addr
	entry, err := r.server.ep.Do(ctx, op)
	if err == nil && op.Kind == fabric.OpRecvTagged && int64(entry.Len) != total(op.Vec) {
		return errProtocol
	}
	return err
}

func (r *Request) pullByMessage(ctx context.Context, offset int64, into [][]byte) error {
	r.server.mu.Lock()
	r.caller.lastPull++
	id := r.caller.lastPull
	r.server.mu.Unlock()
	ask := fabric.Op{Kind: fabric.OpSendTagged, Flags: injected, Tag: kindPull.tag(r.id), Buf: appendNumbers(nil, offset, total(into), id)}
	if err := r.do(ctx, &ask); err != nil {
		return err
	}
	return r.do(ctx, &fabric.Op{Kind: fabric.OpRecvTagged, Flags: fabric.Discard, Tag: kindData.tag(uint64(id)), Vec: into})
}

// pushByMessages sends chunks that each stand alone, so that the client never waits for one that was cancelled.
func (r *Request) pushByMessages(ctx context.Context, offset int64, from [][]byte) error {
	for all, size, done := join(from), total(from), int64(0); done < size; done += pushChunk {
		vec, _ := all.cut([][]byte{appendNumbers(nil, offset+done)}, done, min(pushChunk, size-done))
		if err := r.do(ctx, &fabric.Op{Kind: fabric.OpSendTagged, Tag: kindPush.tag(r.id), Vec: vec}); err != nil {
			return err
		}
	}
	return nil
}
