package fabric

import (
	"context"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

// injected is the pair of flags that makes an operation fi_inject.
const injected = Inject | NoCompletion

// TryInject sends a copy of buf, of up to Info.InjectSize bytes (fi_inject). The buffer is the caller's
// again on return. Success writes no entry. If the session ends with injects unconfirmed, there is
// one entry for them all, and Close reports them.
func (e *Endpoint) TryInject(buf []byte, to av.Addr) error {
	return e.Post(&Op{Kind: OpSend, Flags: injected, Peer: to, Buf: buf})
}

// PostSend starts to send buf (fi_send), which is the library's until its entry is in the TxCQ.
func (e *Endpoint) PostSend(buf []byte, to av.Addr, token any) error {
	return e.Post(&Op{Kind: OpSend, Peer: to, Buf: buf, Token: token})
}

// PostRecv offers buf for one message (fi_recv). It is the library's until its entry is in the RxCQ.
func (e *Endpoint) PostRecv(buf []byte, from av.Addr, token any) error {
	return e.Post(&Op{Kind: OpRecv, Peer: from, Buf: buf, Token: token})
}

// Post starts op, and never blocks. If it returns nil, op completes exactly once, in the TxCQ or the
// RxCQ; a peer that is not connected yet is dialled meanwhile. If it returns an error, op had no effect.
// [ErrAgain] means that the completion queue, or the queue for that one peer, is full.
func (e *Endpoint) Post(op *Op) error {
	if e == nil || e.inner == nil || op == nil {
		return e.errNoOp()
	}
	loop := e.loop
	if loop.Lock(); e.postFast(op, nil) {
		loop.Unlock()
		return nil
	}
	err := e.submit(op, nil)
	if full(err) { // a program that only posts must not depend on the watchdog for room
		loop.Poll()
		err = e.submit(op, nil)
	}
	loop.Unlock()
	return err
}

// needsSlot reports whether op's success would add an entry to a queue.
func needsSlot(op *Op, call *driver.Call) bool { return op.Flags&NoCompletion == 0 && call == nil }

func full(err error) bool { return err == ErrAgain } //nolint:errorlint // it is never wrapped

func (e *Endpoint) errNoOp() error {
	if e == nil || e.inner == nil {
		return errNotOpened("endpoint")
	}
	return fault.Invalid("the Op is nil")
}

// submit hands op to the provider, under the lock.
func (e *Endpoint) submit(op *Op, call *driver.Call) error {
	queue, receives := e.txCQ, driver.OpKind(op.Kind).Receives()
	if receives {
		queue = e.rxCQ
	}
	if e.released || e.shutDown && !receives {
		return e.wrap(op, fault.Closed("endpoint"))
	}
	err := e.translate(op)
	switch {
	case err != nil:
	case needsSlot(op, call) && queue.Closed():
		err = fault.Closed("completion queue")
	case needsSlot(op, call) && queue.Full():
		err = ErrAgain
	default:
		e.op.Call = call
		err = e.inner.Post(&e.op)
	}
	e.forget()
	if err == nil || full(err) {
		return err
	}
	return e.wrap(op, err)
}

func (e *Endpoint) wrap(op *Op, err error) error {
	return fault.Wrap(e.info.Provider, op.Kind.String(), e.nameOf(op.Peer), err)
}

func (e *Endpoint) nameOf(peer av.Addr) string {
	if peer == av.Any {
		return e.Peer()
	}
	return peer.String()
}

// Cancel ends one posted operation that has this token (fi_cancel), without waiting for its peer. If it
// returns true, that operation completes at once: with [ErrCanceled] if it had no effect, and otherwise
// with [ErrAborted]. On ofi and udp it finds only those that have not started. A token that is not
// comparable matches nothing.
func (e *Endpoint) Cancel(token any) bool {
	if e == nil || e.inner == nil || !driver.Comparable(token) {
		return false
	}
	e.loop.Lock()
	defer e.loop.Unlock()
	return !e.released && e.inner.Cancel(token)
}

// Ready waits until a post to that peer has room, which is how to wait out [ErrAgain] without
// spinning. It returns ErrAgain at once if the TxCQ is full, since only reading it can make room.
// Like a post, it returns the [ErrUnreachable] that tells of an earlier session's loss, once.
func (e *Endpoint) Ready(ctx context.Context, to av.Addr) error {
	if err := e.usable(ctx); err != nil {
		return err
	}
	e.loop.Lock()
	defer e.loop.Unlock()
	op := &Op{Kind: OpSend, Peer: to}
	err, cut := e.awaitRoom(ctx, op, func() (bool, error) {
		err := e.room(to)
		return !full(err) || e.txCQ.Full(), err
	})
	if cut != nil {
		return cut
	}
	if err == nil || full(err) {
		return err
	}
	return e.wrap(op, err)
}

func (e *Endpoint) room(to av.Addr) error {
	if e.shutDown {
		return fault.Closed("endpoint")
	}
	r, err := e.record(to, true)
	if err == nil {
		err = e.inner.Room(r)
	}
	if err == nil && e.txCQ.Full() {
		return ErrAgain
	}
	return err
}

// awaitRoom calls try each time that op may have room, until it is done. It returns try's last error, or that of
// the peer if it fails meanwhile, and why the wait was cut short.
func (e *Endpoint) awaitRoom(ctx context.Context, op *Op, try func() (done bool, err error)) (err, cut error) {
	for done := false; !done && cut == nil; {
		w := e.waiters(op)
		signal, failures := &e.changed, uint64(0)
		if w != nil {
			signal, failures = &w.Signal, w.Failures
		}
		cut = e.loop.Wait(ctx, signal, func() bool {
			if w != nil && w.Failures != failures {
				done, err = true, w.Err
			} else {
				done, err = try()
			}
			return done || e.waiters(op) != w
		})
		if w != nil {
			w.NotifyOne() // in case this call has left a place unused
		}
	}
	return err, cut
}

// roomFor says what op waits for while it has no room.
func (e *Endpoint) roomFor(op *Op) string {
	if driver.OpKind(op.Kind).Receives() {
		return "room among the RxDepth receives that are posted"
	}
	text := "room among the TxDepth transmits that are pending"
	inner, ok := e.inner.(driver.Connector)
	if r, err := e.record(op.Peer, true); ok && err == nil && inner.Waiting(r) != "" {
		text += ", of which the oldest waits for " + inner.Waiting(r)
	}
	return text
}

// waiters returns where op waits for room, or nil if that is with all others.
func (e *Endpoint) waiters(op *Op) *driver.Waiters {
	inner, ok := e.inner.(driver.PeerWaiter)
	if r, err := e.record(op.Peer, true); ok && err == nil && !driver.OpKind(op.Kind).Receives() {
		return inner.Waiters(r)
	}
	return nil
}
