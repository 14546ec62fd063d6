//go:build ofi && linux && cgo

package ofi

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// sparesWithScratch bounds the memory that finished operations keep for later ones.
const sparesWithScratch = 256

type opState uint8

const (
	spare   opState = iota
	queued          // here, because C had no room or it must wait its turn
	inC             // posted
	claimed         // finished, but C knows a message by its context
)

// operation is a driver.Op from its acceptance to its completion.
type operation struct {
	ep      *endpoint
	request libfabric.Request
	pieces  [libfabric.MaxPieces]libfabric.Piece
	state   opState
	serial  uint64 // the order of posting

	flags driver.Flags
	token any
	call  *driver.Call
	peer  *peer // nil for a receive from any sender
	// cause is why it was withdrawn, for when C confirms that.
	cause      error
	claimedLen int
	part       part
	watched    bool // it writes to a region whose owner relies on the last byte
	detached   bool // its caller has left, and it reports nothing

	// C sees one piece of memory: buf, or else scratch. What arrives in scratch goes on to buf or vec.
	buf     []byte
	vec     [][]byte
	scratch []byte
	staged  bool

	// These are set from expose to conceal.
	exposed   bool
	pin       runtime.Pinner
	bounce    *bounceBuffer
	ownRegion bool
}

func (o *operation) kind() driver.OpKind { return o.request.Kind }

const injectFlags = driver.Inject | driver.NoCompletion

func (o *operation) injected() bool { return o.flags&injectFlags == injectFlags }

// fills reports whether data comes into the operation's memory.
func (o *operation) fills() bool {
	k := o.kind()
	return k.Receives() || k == driver.OpRead || k >= driver.OpFetchAtomic
}

// landsLate reports whether the peer may write the operation's memory even after the endpoint has closed.
func (o *operation) landsLate() bool { return o.kind() == driver.OpRead && o.ep.domain.local }

func (e *endpoint) newOperation() *operation {
	if n := len(e.spare); n > 0 {
		o := e.spare[n-1]
		e.spare = e.spare[:n-1]
		return o
	}
	o := &operation{ep: e, request: libfabric.Request{Context: e.contexts.Add()}}
	e.operations = append(e.operations, o)
	return o
}

// describe starts the request afresh. It goes field by field, since a copy of a temporary stalls on the stores that built it.
func (o *operation) describe(kind driver.OpKind, size int, tag uint64) {
	r := &o.request
	r.Kind, r.Flags, r.Len, r.Pieces = kind, libfabric.Completion, size, nil
	r.Tag, r.Ignore, r.Data = tag, 0, 0
}

// enrol gives o its place in the order, and says where it is to be reported.
func (o *operation) enrol(p *peer, flags driver.Flags, call *driver.Call, token any) {
	o.ep.serial++
	o.state, o.serial, o.peer = queued, o.ep.serial, p
	o.flags, o.token, o.call = flags, token, call
	if call != nil {
		call.Handle = o
	}
}

// accept copies what is needed of op, which is valid only during Post.
func (o *operation) accept(op *driver.Op, p *peer) {
	o.describe(op.Kind, op.Len, op.Tag)
	o.enrol(p, op.Flags, op.Call, op.Token)
	// C lets go of memory only when it has finished, so a call that is to leave sooner must not lend its own.
	mayLeave := op.Call != nil && !op.Kind.Receives() && op.Len <= injectSize
	o.staged = op.Vec != nil || op.Flags&driver.Inject != 0 || op.Kind >= driver.OpAtomic || o.landsLate() || mayLeave
	switch {
	case !o.staged:
		o.buf = op.Buf
	case op.Kind >= driver.OpAtomic:
		o.buf, o.scratch = op.Result, slices.Grow(o.scratch[:0], 3*op.Len)[:3*op.Len]
		gather(o.scratch[:0], op)
		copy(o.scratch[2*op.Len:], op.Compare)
	case o.fills():
		o.buf, o.vec, o.scratch = op.Buf, slices.Clone(op.Vec), slices.Grow(o.scratch[:0], op.Len)[:op.Len]
	default:
		o.scratch = gather(slices.Grow(o.scratch[:0], op.Len), op)
	}
}

func gather(into []byte, op *driver.Op) []byte {
	into = append(into, op.Buf...)
	for _, piece := range op.Vec {
		into = append(into, piece...)
	}
	return into
}

func (o *operation) memory() []byte {
	if o.staged {
		return o.scratch
	}
	return o.buf
}

// deliver moves the n bytes that have arrived to the caller's memory, unless C put them there.
func (o *operation) deliver(n int) {
	if n == 0 || !o.staged && o.bounce == nil {
		return
	}
	data := o.request.Memory
	if o.kind() >= driver.OpAtomic {
		data = data[o.request.Len:]
	}
	data = data[:n]
	copy(o.buf, data)
	for _, piece := range o.vec {
		data = data[copy(piece, data):]
	}
}

// submit hands o to C. If C has no room it returns false, and o is still queued. If C refuses o, that is
// its error.
func (o *operation) submit() (taken bool, err error) {
	if err := o.expose(); err != nil {
		return true, err
	}
	o.request.Peer = libfabric.NoAddr
	if o.peer != nil {
		o.request.Peer = o.peer.addr
	}
	r := &o.request
	if o.part != whole {
		r = o.cut()
	}
	errno := o.ep.c.Post(r)
	if errno == 0 {
		o.state = inC
		return true, nil
	}
	if errno == libfabric.ErrAgain || errno == libfabric.ErrNoMemory && o.kind().Receives() { // shm 1.17 says so
		return false, nil
	}
	return true, o.explain(&libfabric.Result{Err: errno})
}

func (e *endpoint) recycle(o *operation) {
	o.forget()
	o.state, o.part, o.watched, o.detached = spare, whole, false, false
	if cap(o.scratch) > injectSize || len(e.spare) >= sparesWithScratch {
		o.scratch = nil
	}
	e.spare = append(e.spare, o)
}

func (o *operation) forget() {
	o.conceal()
	o.token, o.call, o.peer, o.cause, o.buf, o.vec = nil, nil, nil, nil, nil, nil
}

// pending returns the operations that have not completed and are wanted, oldest first.
func (e *endpoint) pending(wanted func(*operation) bool) []*operation {
	var found []*operation
	for _, o := range e.operations {
		if (o.state == queued || o.state == inC) && wanted(o) {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, func(a, b *operation) int { return cmp.Compare(a.serial, b.serial) })
	return found
}

// fail completes an operation that is in no queue, and that C does not hold.
func (o *operation) fail(cause error) {
	if o.kind().Receives() {
		o.ep.finishReceive(o, &libfabric.Result{Source: libfabric.NoAddr}, cause)
	} else {
		o.ep.finishTransmit(o, cause)
	}
}

// withdraw reports whether it has completed o with cause, and so without effect.
func (o *operation) withdraw(cause error) bool {
	e := o.ep
	switch {
	case o.state == queued:
		e.unqueue(o)
		o.fail(cause)
		return true
	case o.state != inC || !o.kind().Receives() || e.domain.noCancel:
		return false
	}
	o.cause, e.withdrawn = cause, 0
	serial := o.serial
	e.c.Cancel(o.request.Context)
	for o.state == inC && e.read() > 0 { //nolint:revive // reading is the work
	}
	e.afterRead()
	return e.withdrawn == serial
}

func (e *endpoint) unqueue(o *operation) {
	q := &e.backlog
	if !o.kind().Receives() {
		q = &o.peer.queue
	}
	for i := range q.Len() {
		if *q.At(i) == o {
			q.Remove(i)
			return
		}
	}
}

func (e *endpoint) Cancel(token any) bool {
	for _, o := range e.pending(func(o *operation) bool { return o.call == nil && !o.injected() && o.token == token }) {
		if o.withdraw(fault.ErrCanceled) {
			return true
		}
	}
	return false
}

// Withdraw implements driver.Handle.
func (o *operation) Withdraw(cause error) { o.withdraw(cause) }

// Abort implements driver.Handle. C lets go of an operation that has started only when its endpoint closes,
// so a transmit goes on without its caller if the memory is ours.
func (o *operation) Abort(cause error) {
	switch e := o.ep; {
	case o.withdraw(cause) || o.state != inC:
	case o.staged && !o.kind().Receives():
		e.report(o, cause)
		o.detached, o.call, o.token, o.buf, o.vec = true, nil, nil, nil, nil
	default:
		e.reset(o, cause)
	}
}
