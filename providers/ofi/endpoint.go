//go:build ofi && linux && cgo

package ofi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

type endpoint struct {
	domain   *domain
	number   int // in the order of opening
	attr     driver.EndpointAttr
	name     string
	bound    []byte    // the name in C
	resident *resident // for shared memory

	// c is nil once the endpoint has ended, and then the errors are the answer to every post.
	c                       *libfabric.Endpoint
	transmitErr, receiveErr error
	bounces                 bounces
	shutDown                bool
	failure                 error // of the completion queue

	peers   []*peer // by their records' indexes
	byAddr  map[libfabric.Addr]*peer
	removed []*peer
	blocked []*peer // those with a queue
	link            // for MSG

	contexts   libfabric.Contexts
	operations []*operation // by the numbers of their contexts
	spare      []*operation
	backlog    fifo.Queue[*operation] // receives that C does not have yet
	claims     map[any]*operation

	serial, withdrawn      uint64 // withdrawn is the last operation whose cancellation C confirmed
	transmitsInC, recvsInC int
	lost                   int // injects that failed, and transmits that Abandon ended
	stats                  driver.Stats
}

func (d *domain) newEndpoint(a driver.EndpointAttr) *endpoint {
	return &endpoint{domain: d, attr: a, byAddr: make(map[libfabric.Addr]*peer), claims: make(map[any]*operation)}
}

func (d *domain) OpenEndpoint(a driver.EndpointAttr) (driver.Endpoint, error) {
	if a.Adopt != nil && d.software && !d.local {
		_ = a.Adopt.Close() // C cannot adopt the socket, and needs its port
	}
	source, err := d.source(context.Background(), a.Source, false)
	if err != nil {
		return nil, err
	}
	d.loop.Lock()
	defer d.loop.Unlock()
	e := d.newEndpoint(a)
	if d.local {
		err = e.openResident(source)
	} else {
		err = e.openAt(source)
	}
	if err != nil {
		return nil, err
	}
	a.AV.Join(e)
	return e, nil
}

func (e *endpoint) openAt(source []byte) error {
	d := e.domain
	if d.loop.Closed() {
		return fault.Closed("domain")
	}
	info := d.attrs.Between(source, nil)
	defer info.Free()
	err := e.open(info)
	if err != nil {
		return err
	}
	if e.bound, err = e.c.Name(); err == nil && e.name == "" {
		e.name, err = d.form.fromRaw(e.bound)
	}
	if err != nil {
		e.closeC()
	}
	return err
}

func (e *endpoint) open(info *libfabric.Info) (err error) {
	d := e.domain
	if e.c, err = d.c.OpenEndpoint(info, d.events, !d.deaf); err != nil {
		return explainOpen(err)
	}
	if e.number == 0 {
		d.opened++
		e.number = d.opened
	}
	d.attach(e)
	d.tieRegions()
	return nil
}

func (e *endpoint) Name() string { return e.name }

func (e *endpoint) Peer() *addr.Record {
	if e.connection == nil {
		return nil
	}
	return e.connection.record
}

func (e *endpoint) Post(op *driver.Op) (err error) {
	if err := e.checkTag(op); err != nil {
		return err
	}
	if op.Kind.Receives() {
		err = e.postReceive(op)
	} else {
		err = e.postTransmit(op)
	}
	e.afterRead()
	// An operation can move without a sign on the wait object, until C is polled again.
	e.domain.rearm()
	return err
}

// checkTag refuses a tag that C would silently change.
func (e *endpoint) checkTag(op *driver.Op) error {
	unused := e.domain.attrs.UnusedTagBits
	if op.Kind == driver.OpSendTagged && op.Tag&unused != 0 || op.Kind == driver.OpRecvTagged && op.Tag&^op.Ignore&unused != 0 {
		return fault.Invalid("the tag %#x exceeds this provider's largest, %#x", op.Tag, ^unused)
	}
	return nil
}

func (e *endpoint) poll() (worked bool) {
	worked = e.read() > 0
	if e.backlog.Len() > 0 {
		e.pushBacklog()
	}
	if len(e.blocked) > 0 {
		worked = e.pushBlocked() || worked
	}
	e.afterRead()
	return worked
}

// read handles one batch of completions, and returns their number.
func (e *endpoint) read() int {
	n, err := e.c.Read()
	if err != nil {
		e.failure = err
	}
	for i := range n {
		var r libfabric.Result
		e.c.Result(i, &r)
		var o *operation
		if number := e.contexts.Number(&r); number >= 0 && number < len(e.operations) && e.operations[number].state == inC {
			o = e.operations[number]
		}
		if r.Err == libfabric.ErrAddrNotAvail && e.domain.shySource && r.Flags&(libfabric.Recv|libfabric.RemoteWrite) != 0 {
			r.Err, r.Overflow = 0, 0
		}
		switch {
		case r.Err == 0 && r.Flags&libfabric.RemoteWrite != 0:
			e.remoteWrite(o, &r)
		case o != nil:
			o.complete(&r)
		case r.Err != 0:
			e.domain.warn("serving a peer", r.Err)
		}
	}
	return n
}

func (o *operation) complete(r *libfabric.Result) {
	var err error
	switch {
	case r.Err != 0:
		err = o.explain(r)
	case o.request.Flags&libfabric.Peek != 0 && o.ep.peeked(o, r):
		return
	case o.part == body:
		o.part = tailDue
		o.ep.list(o.peer)
		return
	}
	if o.kind().Receives() {
		o.ep.finishReceive(o, r, err)
	} else {
		o.ep.finishTransmit(o, err)
	}
}

// afterRead acts on what read has found but could not act on, in the middle of a batch.
func (e *endpoint) afterRead() {
	switch {
	case e.c == nil:
	case e.failure != nil:
		cause := fault.New(fault.ErrUnreachable, "the endpoint has failed in C libfabric: %w", e.failure)
		e.end(cause, cause)
	case e.broken:
		e.hungUp(nil)
	}
}

// closeC closes C's endpoint. What it held is still pending, but C has let go of the memory.
func (e *endpoint) closeC() {
	d := e.domain
	for e.failure == nil && e.read() > 0 { //nolint:revive // reading is the work
	}
	if d.attrs.RegionPerEndpoint { // its regions must go first
		for _, o := range e.operations {
			o.deregister()
		}
		d.warn("closing regions", errors.Join(e.bounces.deregister(), d.untieRegions(e)))
	}
	if e.connected {
		e.c.Shutdown()
	}
	if e.resident != nil {
		e.resident.moveOut(d.closeLater(e.c))
	} else {
		d.warn("closing an endpoint", e.c.Close())
	}
	e.c = nil
	d.detach(e)
	for _, o := range e.operations {
		if o.state == inC && o.landsLate() {
			abandon(o.scratch)
			o.scratch = nil
		}
		if o.conceal(); o.state == claimed {
			e.recycle(o)
		}
	}
	d.warn("releasing buffers", errors.Join(e.bounces.deregister(), e.bounces.unmap()))
	clear(e.claims)
	for _, p := range e.byAddr {
		p.addr = libfabric.NoAddr
	}
	clear(e.byAddr)
}

// end closes C's endpoint for good, and fails all that is pending.
func (e *endpoint) end(transmitErr, receiveErr error) {
	if e.c != nil {
		e.closeC()
	}
	e.transmitErr, e.receiveErr = transmitErr, receiveErr
	e.backlog, e.blocked = fifo.Queue[*operation]{}, nil
	for _, o := range e.pending(func(*operation) bool { return true }) {
		if o.kind().Receives() {
			o.fail(receiveErr)
		} else {
			o.peer.queue = fifo.Queue[*operation]{}
			o.fail(transmitErr)
		}
	}
	e.attr.Changed.Notify()
}

// reset ends an operation that C holds. An unconnected endpoint opens again under its name, with the
// receives that it had.
func (e *endpoint) reset(culprit *operation, cause error) {
	if e.closeC(); culprit.state == inC {
		culprit.fail(cause)
	}
	wasReset := fault.New(fault.ErrUnreachable, "the endpoint was reset, to abort an operation that had started")
	if e.connection != nil {
		e.disconnected(wasReset, wasReset, wasReset)
		return
	}
	if e.resident != nil { // its peers would go on writing to the old memory
		e.end(wasReset, wasReset)
		return
	}
	bound := e.bound
	if err := e.openAt(bound); err != nil || !bytes.Equal(e.bound, bound) {
		wasReset = errors.Join(wasReset, cmp.Or(err, errors.New("this provider cannot give it its name again, so open another")))
		e.end(wasReset, wasReset)
		return
	}
	for _, p := range slices.Concat(e.peers, e.removed) {
		if p != nil {
			e.domain.warn("inserting an address again", e.introduce(p))
		}
	}
	e.backlog = fifo.Queue[*operation]{}
	for _, o := range e.pending(func(*operation) bool { return true }) {
		switch receives := o.kind().Receives(); {
		case receives && o.flags&peekFlags == 0 && o.cause == nil:
			e.requeue(o)
		case receives || o.state == inC:
			o.fail(cmp.Or(o.cause, wasReset))
		}
	}
	e.pushBacklog()
}

func (e *endpoint) Stats() driver.Stats {
	s := e.stats
	for _, p := range e.blocked {
		if !p.refusedSince.IsZero() {
			s.Dialling++
		}
	}
	return s
}

func (e *endpoint) Shutdown() {
	e.shutDown = true
	closed := fault.Closed("endpoint")
	for e.backlog.Len() > 0 {
		e.backlog.Pop().fail(closed)
	}
	for _, o := range e.pending(func(o *operation) bool { return o.kind().Receives() }) {
		o.withdraw(closed)
	}
}

func (e *endpoint) Drained() bool { return e.stats.TxPending == 0 }

func (e *endpoint) Abandon() error {
	closed := fault.Closed("endpoint")
	// An unconnected endpoint that C holds nothing of stays open, for the messages that C has kept.
	if e.c != nil && (e.connection != nil || e.stats.TxPending+e.stats.RxPosted > 0) {
		e.closeC()
		e.lost += len(e.pending(func(o *operation) bool { return !o.kind().Receives() && !o.injected() && !o.detached }))
		e.end(closed, closed)
		e.stats.Connections = 0
	}
	if e.lost > 0 {
		return fault.New(fault.ErrUnreachable, "%d of the transmits that were accepted may not have arrived", e.lost)
	}
	return nil
}

func (e *endpoint) Close() error {
	e.domain.loop.Lock()
	e.release()
	e.domain.loop.Unlock()
	if e.resident != nil {
		closeVacated()
	}
	return nil
}

func (e *endpoint) release() {
	e.end(fault.Closed("endpoint"), fault.Closed("endpoint"))
	e.domain.tieRegions()
	e.attr.AV.Leave(e)
	if e.connection != nil {
		e.attr.AV.Release(e.connection.record)
	}
	e.contexts.Free()
	e.operations, e.spare = nil, nil
}
