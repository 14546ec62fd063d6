package cpeer

import (
	"bytes"

	"github.com/go-ofi/gofabric/internal/engine/flow"
	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/wire"
)

const (
	unlimited = 1 << 62
	maxChunk  = 1 << 30
)

// inbound is the way from C to the engine. The adapter is the sender that the engine's credit binds: it stops
// reading at a frame for which there is none, and a message that lacks only bytes waits there as a rendezvous.
type inbound struct {
	held    []byte // the start of a header, or all from a frame that has to wait
	scratch []byte

	presented  uint64 // frames, to the engine
	told       uint64 // of acked
	credit     flow.Sender
	messages   uint64 // that have been let in
	waiting    *request
	rendezvous map[uint64]*request // C's own rendezvous, by slot
	responses  int                 // that the engine owes
	owed       fifo.Queue[uint64]  // C is sent an acknowledgement when the engine has each of these frames
	closing    bool
	byeDue     bool

	// C's frame whose payload is coming.
	left, wanted, chunkDue int
	transfer, offset       uint64
	wantsAck               bool
}

// request is a RequestToSend that has been presented.
type request struct {
	id, matches   uint64
	size, cleared uint64
	flags         wire.Flags
}

// receive takes bytes from C, after those that are held.
func (a *Adapter) receive(run []byte) bool {
	if len(a.held) > 0 {
		run = append(a.held, run...)
	}
	stuck := false
	for a.tell(); a.failure == nil && !a.down && !stuck && (len(run) > 0 || a.chunkDue == 0 && a.wanted > 0); a.tell() {
		if a.left > 0 {
			run = a.receivePayload(run)
			continue
		}
		var h wire.Header
		n, err := a.frames.Decode(&h, run)
		if err != nil {
			a.failure = err
		}
		if n == 0 {
			break
		}
		used, ok := a.receiveFrame(&h, run[n:])
		if stuck = !ok; ok {
			run = run[n+used:]
		}
	}
	if len(a.held) == 0 || len(run) == 0 {
		run = bytes.Clone(run)
	}
	if a.held = run; a.failure != nil && !a.down {
		a.down = true
		a.sink.Down(a.failure)
	}
	a.Pause(stuck || a.down)
	return !a.down
}

// tell presents what the engine is owed, between its chunks.
func (a *Adapter) tell() {
	switch {
	case a.chunkDue > 0 || a.down:
	case a.presented == 0:
		a.present(&wire.Header{Kind: wire.Credit, Tag: unlimited, Size: unlimited, Data: unlimited}, nil)
	case a.byeDue:
		a.byeDue = false
		a.present(&wire.Header{Kind: wire.Bye}, nil)
	case a.told < a.acked:
		a.present(&wire.Header{Kind: wire.Ack}, nil)
	}
}

func (a *Adapter) present(h *wire.Header, payload []byte) {
	h.Len, h.Ack, a.told = len(payload), uint32(a.acked), a.acked
	a.presented++
	a.scratch = append(h.Append(a.scratch[:0]), payload...)
	a.down = !a.sink.Deliver(a.scratch)
}

// receiveFrame presents a frame of C's, with its payload if all of that follows and is small. It returns how much
// of what follows it has used, or false if the frame has to wait.
func (a *Adapter) receiveFrame(h *wire.Header, rest []byte) (used int, ok bool) {
	size, slot := h.Len, h.ID
	h.ID = 0
	wanted := true
	switch h.Kind {
	case wire.Ack:
		if a.awaiting.Len() == 0 {
			a.failure = wire.Violation("it sent an acknowledgement that nothing waits for")
		} else {
			a.acked = a.awaiting.Pop().number
		}
		return 0, true
	case wire.RequestToSend:
		return 0, a.takeRendezvous(h, slot)
	case wire.Message:
		wanted = a.admit(h)
	case wire.Write:
		if wanted = h.Flags&wire.HasData == 0 || a.credit.HasNotice(); wanted && h.Flags&wire.HasData != 0 {
			a.credit.SpendNotice()
		}
	case wire.Read:
		if a.responses == wire.MaxReads {
			return 0, false
		}
		a.responses++
	case wire.Response:
		if a.reads.Len() > 0 {
			h.ID = a.reads.Pop()
		}
	default:
		if r := a.rendezvous[slot]; h.Kind == wire.Payload && r != nil && r.matches > 0 && r.size == h.Size {
			delete(a.rendezvous, slot)
			*h = r.payload()
		} else {
			a.failure = wire.Violation("it sent a frame of kind %d that nothing waits for", h.Kind)
			return 0, true
		}
	}
	switch {
	case !wanted && !a.closing:
		return 0, false
	case !wanted: // the way to its hang-up is through it
		a.left = size
		return 0, true
	case h.Size == 0 || h.Size <= wire.SmallPayload && size <= len(rest):
		a.present(h, rest[:h.Size])
		a.owe(h.Flags&wire.WantAck != 0)
		a.left = size - int(h.Size)
		return int(h.Size), true
	}
	a.present(h, nil)
	a.left, a.wanted, a.transfer, a.offset, a.wantsAck = size, int(h.Size), a.presented, 0, h.Flags&wire.WantAck != 0
	return 0, true
}

// admit reports whether a message can be read now. If it has been cleared as a rendezvous, h becomes its payload's.
func (a *Adapter) admit(h *wire.Header) bool {
	if r := a.waiting; r != nil {
		if r.matches > 0 {
			*h = r.payload()
		}
		if r.matches > 0 || a.closing {
			a.waiting = nil
		}
		return r.matches > 0
	}
	switch a.credit.Decide(h.Len, a.messages+1, a.messages+1) {
	case flow.Eager:
		a.messages++
		a.credit.Spend(h.Len)
		return true
	case flow.Ask:
		a.present(&wire.Header{Kind: wire.AskCredit, Size: h.Size}, nil)
	case flow.Rendezvous:
		if !a.closing {
			a.waiting = a.request(h)
		}
	case flow.Wait:
	}
	return false
}

func (a *Adapter) request(h *wire.Header) *request {
	a.messages++
	a.credit.Spend(0)
	a.present(&wire.Header{Kind: wire.RequestToSend, Flags: h.Flags &^ wire.WantAck, Size: h.Size, Tag: h.Tag, Data: h.Data}, nil)
	return &request{id: a.presented, size: h.Size, flags: h.Flags & wire.WantAck}
}

func (r *request) payload() wire.Header {
	return wire.Header{Kind: wire.Payload, Flags: r.flags, ID: r.id, Tag: r.matches, Size: r.cleared}
}

// takeRendezvous takes the start of C's own rendezvous, or reports that it has to wait.
func (a *Adapter) takeRendezvous(h *wire.Header, slot uint64) bool {
	switch {
	case a.rendezvous[slot] != nil:
		a.failure = wire.Violation("it started a rendezvous in a slot that is in use")
	case a.credit.Covers(0):
		if a.rendezvous == nil {
			a.rendezvous = make(map[uint64]*request)
		}
		a.rendezvous[slot] = a.request(h)
	default:
		return a.closing
	}
	return true
}

// clear takes the engine's ClearToSend. C sends all of a message regardless, and the rest is discarded here.
func (a *Adapter) clear(h *wire.Header) {
	if r := a.waiting; r != nil && r.id == h.ID {
		r.matches, r.cleared = h.Tag, h.Size
		a.schedule()
	}
	for slot, r := range a.rendezvous {
		if r.id == h.ID {
			r.matches, r.cleared = h.Tag, h.Size
			a.control(&wire.Header{Kind: wire.ClearToSend, ID: slot})
		}
	}
}

// receivePayload takes what a run has of it, and returns the rest.
func (a *Adapter) receivePayload(run []byte) []byte {
	switch {
	case a.wanted == 0:
		n := min(a.left, len(run))
		a.left -= n
		return run[n:]
	case a.chunkDue == 0:
		h := wire.Header{Kind: wire.Chunk, ID: a.transfer, Tag: a.offset, Size: uint64(min(a.wanted, maxChunk))}
		if a.wantsAck && a.wanted <= maxChunk {
			h.Flags = wire.WantAck
		}
		a.present(&h, nil)
		a.owe(h.Flags != 0)
		a.chunkDue = int(h.Size)
		return run
	}
	n := min(a.chunkDue, len(run))
	a.down = !a.sink.Deliver(run[:n])
	a.passed(n)
	return run[n:]
}

func (a *Adapter) passed(n int) {
	a.left, a.wanted, a.chunkDue, a.offset = a.left-n, a.wanted-n, a.chunkDue-n, a.offset+uint64(n)
}

func (a *Adapter) owe(wantsAck bool) {
	if wantsAck {
		a.owed.Push(a.presented)
	}
}

// acknowledge passes on the engine's count, to the operations that C wants to hear of.
func (a *Adapter) acknowledge(count uint32) {
	for a.failure == nil && a.owed.Len() > 0 && int32(count-uint32(*a.owed.At(0))) >= 0 {
		a.owed.Drop()
		a.control(&wire.Header{Kind: wire.Ack})
	}
}
