package fabric

import (
	"context"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

const (
	// abortGrace is how long a provider may take to give an operation's memory back, before its connection is reset.
	abortGrace    = time.Second
	maxSpareCalls = 1024
)

// Send sends buf, and returns when it is the caller's again (fi_send, and the wait for its entry). Within
// the peer's credit that does not depend on a receive. See [Endpoint.Do] for what ctx does.
func (e *Endpoint) Send(ctx context.Context, buf []byte, to av.Addr) error {
	_, err := e.Do(ctx, &Op{Kind: OpSend, Peer: to, Buf: buf})
	return err
}

// Inject is [Endpoint.TryInject], but waits for room instead of returning [ErrAgain].
func (e *Endpoint) Inject(ctx context.Context, buf []byte, to av.Addr) error {
	_, err := e.Do(ctx, &Op{Kind: OpSend, Flags: injected, Peer: to, Buf: buf})
	return err
}

// Recv waits for a message, and puts it in buf (fi_recv, and the wait for its entry). On a MSG endpoint
// whose peer has closed cleanly it returns io.EOF, once all its messages are read. See [Endpoint.Do]
// for what ctx does.
func (e *Endpoint) Recv(ctx context.Context, buf []byte, from av.Addr) (cq.Entry, error) {
	return e.Do(ctx, &Op{Kind: OpRecv, Peer: from, Buf: buf})
}

// Do waits for room, runs op and returns its entry, which is not queued. The error is the entry's.
// However it returns, op's memory is the caller's again.
//
// When ctx ends, Do returns at once, even if the peer is stopped, and no other operation notices. The error
// is [ErrCanceled] if op had no effect, and [ErrAborted] if it may have had some or all. Both also match
// ctx.Err(). On ofi, one that has started gets a second to finish, and then its endpoint is reset.
func (e *Endpoint) Do(ctx context.Context, op *Op) (entry cq.Entry, err error) {
	switch {
	case e == nil || e.inner == nil || op == nil:
		err = e.errNoOp()
	case ctx == nil:
		err = errNoContext
	default:
		e.loop.Lock()
		err = e.do(ctx, op, &entry)
		e.loop.Unlock()
	}
	if err != nil && entry.Err == nil {
		entry.Err = err
	}
	return entry, err
}

func (e *Endpoint) do(ctx context.Context, op *Op, entry *cq.Entry) error {
	switch {
	case op.Flags&MultiRecv != 0:
		return e.wrap(op, fault.Invalid("a MultiRecv buffer has many entries, so it must be posted"))
	case op.Flags&injected == injected && op.Kind < OpFetchAtomic:
		return e.submitWhenRoom(ctx, op, nil)
	}
	call := e.domain.newCall()
	err := e.submitWhenRoom(ctx, op, call)
	if err == nil {
		if call.Done {
			e.loop.Skip()
		} else {
			e.await(ctx, call)
		}
		*entry = call.Entry
		err = entry.Err
	}
	e.domain.recycle(call)
	return err
}

func (e *Endpoint) submitWhenRoom(ctx context.Context, op *Op, call *driver.Call) error {
	cut := ctx.Err()
	if cut == nil || op.Flags&(Discard|Peek|Claim) == Discard { // which is to leave its tombstone even so
		if e.postFast(op, call) {
			return nil
		}
		err := e.submit(op, call)
		if !full(err) {
			return err
		}
		err, cut = e.awaitRoom(ctx, op, func() (bool, error) {
			err := e.submit(op, call)
			return !full(err), err
		})
		if cut == nil {
			return e.wrap(op, err)
		}
		return e.wrap(op, fault.Waiting(fault.Canceled(cut), e.roomFor(op)))
	}
	return e.wrap(op, fault.Canceled(cut))
}

func (e *Endpoint) await(ctx context.Context, call *driver.Call) {
	done := func() bool { return call.Done }
	cut := e.loop.Wait(ctx, &call.Ended, done)
	if cut == nil {
		return
	}
	call.Handle.Withdraw(fault.Canceled(cut))
	if call.Done {
		return
	}
	grace, cancel := context.WithTimeout(context.Background(), abortGrace)
	defer cancel()
	if e.loop.Wait(grace, &call.Ended, done) != nil {
		call.Handle.Abort(fault.New(ErrAborted, "it had started, and did not finish within %v more: %w", abortGrace, cut))
		_ = e.loop.Wait(context.Background(), &call.Ended, done)
	}
}

func (d *Domain) newCall() *driver.Call {
	n := len(d.spareCalls)
	if n == 0 {
		return new(driver.Call)
	}
	call := d.spareCalls[n-1]
	d.spareCalls = d.spareCalls[:n-1]
	return call
}

func (d *Domain) recycle(call *driver.Call) {
	if len(d.spareCalls) < maxSpareCalls {
		*call = driver.Call{}
		d.spareCalls = append(d.spareCalls, call)
	}
}
