package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

// A call is the client's side of a request. It holds one of the session's places until the server has answered.
type call struct {
	id      uint64
	entry   chan cq.Entry
	posted  bool // it has a receive whose entry it has yet to take
	inDoubt bool // its request was cut off, so an answer may never come
	request []byte
}

// call needs a place, and sees to it that the place is freed.
func (s *session) call(ctx context.Context, method string, args []byte, b Bulk) ([]byte, error) {
	c, ok := s.spare.Get().(*call)
	if !ok {
		c = &call{entry: make(chan cq.Entry, 1)}
	}
	c.id, c.inDoubt = s.lastID.Add(1), false
	var bulk lent
	defer bulk.takeBack()
	h, err := s.prepare(ctx, args, b, &bulk)
	if err == nil {
		err = s.expect(c)
	}
	if err != nil {
		s.leave(c)
		return nil, notRun(s.explain(err))
	}
	c.request = h.append(c.request[:0], method)
	if err := s.send(ctx, c, args); err != nil {
		s.ep.Cancel(c)
		go s.drain(c)
		return nil, notRun(s.explain(err))
	}
	if c.inDoubt {
		go s.abandon(c)
		return nil, cmp.Or(ctx.Err(), fabric.ErrAborted)
	}
	return s.finish(ctx, c, &bulk)
}

func (s *session) prepare(ctx context.Context, args []byte, b Bulk, bulk *lent) (h header, err error) {
	if len(args) > s.limits.args {
		return h, fmt.Errorf("%w: the arguments have %d bytes, and MaxArgs is %d; use Bulk, or raise it at both ends", fabric.ErrInvalid, len(args), s.limits.args)
	}
	if deadline, ok := ctx.Deadline(); ok {
		if h.timeout = time.Until(deadline); h.timeout <= 0 {
			return h, context.DeadlineExceeded
		}
	}
	h.send, h.recv, err = bulk.lend(s, b)
	return h, err
}

// expect posts the receive for the server's next message to c.
func (s *session) expect(c *call) error {
	err := s.ep.Post(&fabric.Op{
		Kind: fabric.OpRecvTagged, Peer: s.server, Tag: c.id & idMask, Ignore: ^uint64(idMask),
		MaxAlloc: max(s.limits.reply, 8+pushChunk), Token: c,
	})
	if c.posted = err == nil; err != nil {
		s.end(err)
	}
	return err
}

// send fails only if the request cannot have arrived. Otherwise the call's receive tells what became of it.
func (s *session) send(ctx context.Context, c *call, args []byte) error {
	op := fabric.Op{Kind: fabric.OpSendTagged, Peer: s.server, Tag: kindRequest.tag(c.id)}
	if len(c.request)+len(args) <= s.short {
		c.request = append(c.request, args...)
		if op.Buf, op.Flags = c.request, injected; s.woken.Load() > 0 {
			op.Flags |= fabric.More
		}
		_, err := s.ep.Do(ctx, &op)
		return err
	}
	if !acquire(ctx, s.live, s.long) {
		return errors.Join(ctx.Err(), s.cause())
	}
	defer func() { <-s.long }()
	op.Vec = [][]byte{c.request, args}
	err := s.sendLong(ctx, &op)
	if errors.Is(err, fabric.ErrCanceled) {
		return err
	}
	if c.inDoubt = errors.Is(err, fabric.ErrAborted); err != nil && !c.inDoubt {
		s.sendFailed(err)
	}
	return nil
}

// sendFailed ends the session, unless the server is closing. That refuses sends while its last replies and its
// farewell are on their way, and the session's own receive tells when they have come.
func (s *session) sendFailed(err error) {
	if !errors.Is(err, io.EOF) {
		s.end(err)
	}
}

// next returns the server's next message to c.
func (s *session) next(ctx context.Context, c *call) (kind, []byte, error) {
	if !c.posted {
		if err := s.expect(c); err != nil {
			return 0, nil, err
		}
	}
	entry, err := s.await(ctx, c)
	if err != nil {
		return 0, nil, err
	}
	c.posted = false
	k, _ := splitTag(entry.Tag)
	if entry.Err != nil && !errors.Is(entry.Err, fabric.ErrCanceled) {
		s.end(entry.Err)
	}
	return k, entry.Buf, entry.Err
}

func (s *session) finish(ctx context.Context, c *call, bulk *lent) ([]byte, error) {
	for begun := false; ; begun = true {
		k, message, err := s.next(ctx, c)
		if err == nil && k != kindPull && k != kindPush {
			s.leave(c)
			return s.outcome(ctx, k, message)
		}
		if err == nil {
			if err = bulk.serve(ctx, s, k, message); errors.Is(err, errProtocol) {
				s.end(err)
			}
		}
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			unanswered := !begun && k == 0 && !c.posted && s.farewell.Load()
			go s.abandon(c)
			if unanswered {
				return nil, notRun(errFarewell)
			}
			return nil, s.explain(err)
		}
	}
}

func (s *session) outcome(ctx context.Context, k kind, message []byte) ([]byte, error) {
	switch {
	case k == kindReply && len(message) <= s.limits.reply:
		return message, nil
	case k == kindRefusal:
		return nil, notRun(parseError(message))
	case k != kindFailure:
		return nil, errProtocol
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 { // the handler has noticed before ctx
		return nil, fmt.Errorf("%w: %w", context.DeadlineExceeded, parseError(message))
	}
	return nil, parseError(message)
}

// explain tells an endpoint that was closed after a loss from a client that was closed.
func (s *session) explain(err error) error {
	if cause := s.cause(); cause != nil && errors.Is(err, fabric.ErrClosed) {
		return cause
	}
	return err
}

// abandon tells the server that the caller has gone, and waits in its place.
func (s *session) abandon(c *call) {
	op := fabric.Op{Kind: fabric.OpSendTagged, Flags: injected, Peer: s.server, Tag: kindCancel.tag(c.id)}
	if c.inDoubt {
		op.Flags, op.Tag = injected|fabric.Fence, kindQuery.tag(c.id)
	}
	if _, err := s.ep.Do(s.live, &op); err != nil {
		s.sendFailed(err)
	}
	s.drain(c)
}

// drain drops c's messages, up to the last. It ends with the session at the latest.
func (s *session) drain(c *call) {
	for c.posted || s.live.Err() == nil {
		k, _, err := s.next(context.Background(), c)
		if k == kindRunning || k == kindAbsent {
			c.inDoubt = false
		}
		if err != nil || !c.inDoubt && k != kindRunning && k != kindPull && k != kindPush {
			break
		}
	}
	s.leave(c)
}

func (s *session) leave(c *call) {
	if !c.posted {
		s.spare.Put(c)
	}
	<-s.places
}
