package cpeer

import (
	"errors"
	"slices"

	"github.com/go-ofi/gofabric/internal/engine/flow"
	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/tcp/internal/cwire"
)

const (
	// maxUnacked is how many of the engine's frames go by before C is asked to confirm them.
	maxUnacked = 1 << 16
	// maxQueued is more than the engine and a C peer that reads at all can make the adapter hold.
	maxQueued = 32 << 20
)

var errCannotAbort = errors.New("this end reset the connection, because a transfer was canceled and C libfabric cannot take one back")

// outbound is the way from the engine to C.
type outbound struct {
	queued   []byte // in C's form
	deferred []byte // frames that must wait for the end of a payload
	blocked  bool   // the stream will say when it is writable
	hangUp   bool   // follows the queue

	taken         uint64 // frames of the engine's
	sending       uint64 // the one whose transfer is under way
	unsent        uint64 // of that transfer
	sendingAccess bool
	confirmDue    bool // when it has ended
	chunkLen      int  // what is left of its chunk

	acked       uint64 // C has confirmed the frames up to this one
	asked       uint64 // and has been asked to, up to this one
	unconfirmed bool   // an operation has gone since
	awaiting    fifo.Queue[awaited]
	reads       fifo.Queue[uint64]
}

// awaited is what one of C's acknowledgements will confirm.
type awaited struct {
	number uint64
	access bool
}

func (a *Adapter) accessing() bool {
	for i := range a.awaiting.Len() {
		if a.awaiting.At(i).access {
			return true
		}
	}
	return a.reads.Len() > 0
}

// Write implements link.Link. It takes everything, so that credit never waits behind what C does not read.
func (a *Adapter) Write(batch, payload []byte) (n int, borrowed bool) {
	n = len(batch) + len(payload)
	for len(batch) > 0 && a.failure == nil {
		if a.chunkLen > 0 {
			part := batch[:min(len(batch), a.chunkLen)]
			a.queued, batch = append(a.queued, part...), batch[len(part):]
			a.sent(len(part))
			continue
		}
		var h wire.Header
		body, length, _ := h.Decode(batch)
		batch = batch[length:]
		a.taken++
		a.send(&h, body)
	}
	if a.failure == nil && len(payload) > 0 {
		a.flush(payload)
		a.sent(len(payload))
	}
	if a.flush(nil); len(a.queued)+len(a.deferred) > maxQueued {
		a.fail(wire.Violation("it does not read the answers to what it sends"))
	}
	return n, false
}

func (a *Adapter) sent(n int) {
	a.chunkLen -= n
	if a.unsent -= uint64(n); a.unsent == 0 {
		a.queued, a.deferred = append(a.queued, a.deferred...), a.deferred[:0]
		if a.confirmDue {
			a.confirmDue = false
			a.confirm()
		}
	}
}

// flush writes the queue and then a payload, and queues what the stream does not take.
func (a *Adapter) flush(payload []byte) {
	n, offered := 0, len(a.queued)+len(payload)
	if !a.blocked && offered > 0 {
		n, _ = a.Stream.Write(a.queued, payload)
		a.blocked = n < offered
	}
	if payload = payload[max(0, n-len(a.queued)):]; n < len(a.queued) {
		a.queued = a.queued[n:]
	} else {
		a.queued = a.queued[:0]
	}
	if a.queued = append(a.queued, payload...); a.hangUp && len(a.queued) == 0 {
		a.hangUp = false
		a.CloseWrite()
	}
}

// Flush implements link.Link.
func (a *Adapter) Flush() bool { return a.Stream.Flush() && len(a.queued) == 0 }

// Backlog implements link.Buffered.
func (a *Adapter) Backlog() int {
	if buffered, ok := a.Stream.(link.Buffered); ok {
		return len(a.queued) + buffered.Backlog()
	}
	return len(a.queued)
}

// send takes one frame of the engine's.
func (a *Adapter) send(h *wire.Header, body []byte) {
	if h.Kind == wire.Abort { // before the acknowledgement that it carries
		a.abort(h)
	}
	a.acknowledge(h.Ack)
	switch h.Kind {
	case wire.Message, wire.Write, wire.Read, wire.Response:
		a.sendOperation(h, body)
		return
	case wire.Chunk:
		if a.chunkLen = int(h.Size); h.Flags&wire.WantAck != 0 {
			a.await(a.taken, a.sendingAccess)
		} else if h.Size == a.unsent {
			a.unconfirmed = true
		}
		return
	case wire.Credit:
		a.credit.Raise(flow.Limits{Messages: h.Tag, Bytes: h.Size, Notices: h.Data}, h.Flags&wire.Answer != 0)
		a.schedule()
	case wire.ClearToSend:
		a.clear(h)
	case wire.Closing:
		a.closing = true
		a.schedule()
	case wire.Bye:
		// C hangs up when it has read to the end. A probe that it left unread would make its own close a reset.
		if a.hangUp = a.unconfirmed || a.awaiting.Len() > 0; !a.hangUp {
			a.acked, a.byeDue = a.taken, true
			a.schedule()
		}
	default:
	}
	if h.Flags&wire.WantAck != 0 || a.taken-a.asked > maxUnacked {
		a.confirm()
	}
}

func (a *Adapter) sendOperation(h *wire.Header, body []byte) {
	a.queued = append(a.encode(a.queued, h), body...)
	a.sending, a.unsent, a.sendingAccess = a.taken, h.Size-uint64(len(body)), h.Kind == wire.Write
	switch {
	case h.Kind == wire.Read:
		a.reads.Push(a.taken)
	case h.Kind == wire.Response:
		if a.responses--; a.responses == wire.MaxReads-1 {
			a.schedule()
		}
	case a.unsent > 0:
	case h.Flags&wire.WantAck != 0:
		a.await(a.taken, h.Kind == wire.Write)
	default:
		a.unconfirmed = true
	}
}

func (a *Adapter) encode(to []byte, h *wire.Header) []byte {
	to = slices.Grow(to, cwire.MaxHeaderLen)
	return to[:len(to)+a.frames.Encode(h, to[len(to):][:cwire.MaxHeaderLen])]
}

// control sends C a frame of the adapter's own.
func (a *Adapter) control(h *wire.Header) {
	if a.unsent > 0 {
		a.deferred = a.encode(a.deferred, h)
	} else {
		a.queued = a.encode(a.queued, h)
	}
}

func (a *Adapter) await(number uint64, access bool) {
	a.awaiting.Push(awaited{number, access})
	a.asked, a.unconfirmed = number, false
}

// confirm sees to it that the engine's frames so far are acknowledged once C has their operations.
func (a *Adapter) confirm() {
	switch last := a.awaiting.Len() - 1; {
	case a.unsent > 0: // C's acknowledgements keep their order, and this transfer may want one
		a.confirmDue = true
	case a.unconfirmed:
		a.control(&wire.Header{Kind: wire.Write, Flags: wire.WantAck}) // a write of nothing, which C can acknowledge
		a.await(a.taken, false)
	case last >= 0:
		a.awaiting.At(last).number, a.asked = a.taken, a.taken
	default:
		a.acked, a.asked = a.taken, a.taken
		a.schedule()
	}
}

func (a *Adapter) abort(h *wire.Header) {
	switch why := wire.Reason(h.Tag); {
	case h.Flags&wire.Yours == 0:
		if h.ID == a.sending && a.unsent > 0 {
			a.fail(errCannotAbort)
		}
	case why != wire.Unmatched:
		a.fail(why.Denial()) // all that C can be told is that the connection has ended
	case a.waiting != nil && a.waiting.id == h.ID:
		a.waiting.matches = 0 // none of it has been read yet
	default:
		a.fail(errCannotAbort)
	}
}
