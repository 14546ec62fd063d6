//go:build ofi && linux && cgo

package ofi

import (
	"cmp"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/pages"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

const peekFlags = driver.Peek | driver.Claim | driver.Discard

func (e *endpoint) postReceive(op *driver.Op) error {
	p, err := e.peerOf(op.Peer)
	switch {
	case err != nil:
		return err
	case e.stats.RxPosted >= e.attr.RxDepth:
		return fault.ErrAgain
	}
	o, err := e.operationFor(op)
	if err != nil {
		return err
	}
	o.accept(op, p)
	o.match(op.Tag, op.Ignore)
	e.stats.RxPosted++
	if op.Flags&peekFlags != 0 {
		err = o.setPeekFlags()
	}
	if err = cmp.Or(e.receiveErr, err); err != nil {
		o.fail(err)
		return nil
	}
	e.backlog.Push(o)
	e.pushBacklog()
	if e.shutDown { // it may take a message that C has kept, but waits for none
		e.read()
		o.withdraw(fault.Closed("endpoint"))
	}
	return nil
}

func (o *operation) match(tag, ignore uint64) {
	o.request.Tag, o.request.Ignore = tag&^ignore, ignore&^o.ep.domain.attrs.UnusedTagBits // CXI refuses those bits
}

// operationFor returns a fresh operation, or for a claim the one whose context C knows the message by.
func (e *endpoint) operationFor(op *driver.Op) (*operation, error) {
	if op.Flags&peekFlags != 0 && op.Kind != driver.OpRecvTagged {
		return nil, fault.New(fault.ErrUnsupported, "C libfabric can peek only at tagged messages")
	}
	if op.Flags&driver.Claim == 0 {
		return e.newOperation(), nil
	}
	o, peeks := e.claims[op.Token], op.Flags&driver.Peek != 0
	switch {
	case peeks && o != nil:
		return nil, fault.Invalid("a message is claimed under this token already")
	case peeks:
		o = e.newOperation()
		e.claims[op.Token] = o
	case o == nil || o.state != claimed:
		return nil, fault.Invalid("no message is claimed under this token")
	default:
		delete(e.claims, op.Token)
	}
	return o, nil
}

// setPeekFlags never passes on a discard, which in C's tcp writes to freed memory if the message is still
// arriving. The message is claimed, and then received into scratch.
func (o *operation) setPeekFlags() error {
	if !o.takesPayload() {
		o.buf, o.vec, o.staged, o.request.Len = nil, nil, false, 0
	}
	if o.flags&(driver.Claim|driver.Discard) != 0 {
		o.request.Flags |= libfabric.Claim
	}
	if o.flags&driver.Peek != 0 {
		o.request.Flags |= libfabric.Peek
	} else if o.flags&driver.Discard != 0 {
		return o.prepareDiscard()
	}
	return nil
}

func (o *operation) prepareDiscard() (err error) {
	o.request.Flags &^= libfabric.Peek
	o.staged, o.request.Len = true, o.claimedLen
	o.scratch, err = pages.Alloc(o.claimedLen)
	return err
}

// peeked moves a discard on to its second step, and reports whether there is one.
func (e *endpoint) peeked(o *operation, r *libfabric.Result) bool {
	o.claimedLen = r.Len
	if o.flags&driver.Discard == 0 {
		return false
	}
	o.conceal()
	if err := o.prepareDiscard(); err != nil {
		o.fail(err)
	} else {
		e.requeue(o)
	}
	return true
}

// requeue takes back a receive that C no longer holds, to be posted again.
func (e *endpoint) requeue(o *operation) {
	if o.state == inC {
		e.recvsInC--
	}
	o.state = queued
	e.backlog.Push(o)
}

func (o *operation) takesPayload() bool { return o.flags&(driver.Peek|driver.Discard) == 0 }

// pushBacklog hands C the receives that it has room for, which may be far fewer than RxDepth.
func (e *endpoint) pushBacklog() {
	for e.backlog.Len() > 0 {
		o := *e.backlog.At(0)
		taken, err := o.submit()
		if !taken {
			return
		}
		e.backlog.Pop()
		if err != nil {
			o.fail(err)
		} else {
			e.recvsInC++
		}
	}
}

func (e *endpoint) finishReceive(o *operation, r *libfabric.Result, err error) {
	if o.state == inC {
		e.recvsInC--
	}
	e.stats.RxPosted--
	matched := err == nil || r.Err == libfabric.ErrTruncated
	stored := 0
	if matched && o.takesPayload() {
		stored = min(r.Len, o.request.Len)
		o.deliver(stored)
		e.stats.MessagesReceived++
		e.stats.BytesReceived += uint64(r.Len + r.Overflow)
	}
	if entry := e.attr.Rx.Complete(o.call, o.flags, e.wrap(o, err)); entry != nil {
		from := o.peer
		if from == nil {
			from = e.sender(r)
		}
		entry.Token, entry.Flags, entry.Source = o.token, o.kind().EntryFlags(), from.handle()
		if matched {
			describeArrival(entry, r)
		}
		if matched && o.buf != nil {
			entry.Buf = o.buf[:stored]
		}
	}
	switch {
	case o.flags&(driver.Peek|driver.Claim) != driver.Peek|driver.Claim:
		e.recycle(o)
	case err == nil:
		o.forget()
		o.state = claimed
	default:
		delete(e.claims, o.token)
		e.recycle(o)
	}
	e.attr.Changed.Notify()
}

func describeArrival(entry *cq.Entry, r *libfabric.Result) {
	entry.Len = r.Len + r.Overflow
	if entry.Flags&cq.Tagged != 0 {
		entry.Tag = r.Tag
	}
	if r.Flags&libfabric.RemoteData != 0 {
		entry.Flags |= cq.RemoteData
		entry.Data = r.Data
	}
}

// remoteWrite reports a peer's write with data. On some providers it has used up the receive o.
func (e *endpoint) remoteWrite(o *operation, r *libfabric.Result) {
	entry := e.attr.Rx.Report(nil, 0, nil)
	entry.Flags, entry.Source = cq.RemoteWrite, e.sender(r).handle()
	describeArrival(entry, r)
	if o != nil && o.kind().Receives() && e.domain.attrs.DataTakesReceive {
		e.requeue(o)
	}
}
