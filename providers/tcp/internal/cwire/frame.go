package cwire

import (
	"encoding/binary"
	"math"

	"github.com/go-ofi/gofabric/internal/wire"
)

// C's operations and flags.
const (
	opMessage = iota
	opTagged
	opRead
	opResponse
	opWrite
	opRTS
	opCTS
	opPayload

	ackMark = 2 // in the slot byte of an opMessage

	flagData     = 0x1
	flagDelivery = 0x4
	flagCommit   = 0x8

	baseLen = 16
	// MaxHeaderLen is the length of C's longest frame header.
	MaxHeaderLen = 120
)

// Frames translates between the engine's headers and those of one C peer.
type Frames struct {
	order interface {
		binary.ByteOrder
		binary.AppendByteOrder
	}
	sent uint8 // C's debug builds check that frames are numbered
}

// NewFrames returns the translator for a peer of that byte order.
func NewFrames(bigEndian bool) *Frames {
	if bigEndian {
		return &Frames{order: binary.BigEndian}
	}
	return &Frames{order: binary.LittleEndian}
}

// Encode writes h at the start of b, which has room for MaxHeaderLen, and returns its length. To C, one frame
// covers a whole operation.
func (f *Frames) Encode(h *wire.Header, b []byte) int {
	var op, slot byte
	var flags uint16
	payload := h.Size
	switch h.Kind { //nolint:exhaustive // the engine sends a C peer nothing else
	case wire.Message:
		if h.Flags&wire.Tagged != 0 {
			op = opTagged
		}
	case wire.Write:
		op = opWrite
	case wire.Read:
		op = opRead
	case wire.Response:
		op = opResponse
	case wire.ClearToSend:
		op, slot, payload = opCTS, byte(h.ID), 0
	case wire.Ack:
		slot = ackMark
	}
	b = b[:baseLen]
	if h.Flags&wire.WantAck != 0 {
		flags |= flagDelivery
	}
	if h.Flags&wire.HasData != 0 {
		flags |= flagData
		b = f.order.AppendUint64(b, h.Data)
	}
	if op == opTagged {
		b = f.order.AppendUint64(b, h.Tag)
	}
	for _, p := range h.Pieces[:h.NPieces] {
		b = f.order.AppendUint64(f.order.AppendUint64(f.order.AppendUint64(b, p.Addr), p.Len), p.Key)
	}
	b[0], b[1], b[4], b[5], b[6], b[7] = Version, op, slot, h.NPieces, byte(len(b)), f.sent
	f.order.PutUint16(b[2:], flags)
	f.order.PutUint64(b[8:], uint64(len(b))+payload)
	f.sent++
	return len(b)
}

// Decode reads a header from the start of b, and returns its length, or 0 if b holds only part of it. Len is that
// of all the payload. It checks all that C itself does not.
func (f *Frames) Decode(h *wire.Header, b []byte) (int, error) {
	if len(b) < baseLen {
		return 0, nil
	}
	op, flags, slot, n, size := b[1], f.order.Uint16(b[2:]), b[4], int(b[6]), f.order.Uint64(b[8:])
	if op > opPayload || n < baseLen || n > MaxHeaderLen || size < uint64(n) || size-uint64(n) > math.MaxInt {
		return 0, wire.Violation("a frame's header is malformed")
	}
	if len(b) < n {
		return 0, nil
	}
	*h = wire.Header{Len: int(size) - n, Size: size - uint64(n), ID: uint64(slot)}
	h.Kind = [...]wire.Kind{wire.Message, wire.Message, wire.Read, wire.Response, wire.Write, wire.RequestToSend, wire.ClearToSend, wire.Payload}[op]
	if op == opMessage && slot == ackMark {
		h.Kind = wire.Ack
	}
	if h.Kind > wire.Chunk && h.Len != 0 {
		return 0, wire.Violation("a control frame has a payload")
	}

	words := wordReader{order: f.order, rest: b[baseLen:n]}
	if h.Kind == wire.Message || h.Kind == wire.Write || h.Kind == wire.RequestToSend { // on the others, C leaves old flags
		if flags&(flagDelivery|flagCommit) != 0 {
			h.Flags |= wire.WantAck
		}
		if flags&flagData != 0 {
			h.Flags, h.Data = h.Flags|wire.HasData, words.next()
		}
	}
	if op == opTagged || op == opRTS {
		h.Flags, h.Tag = h.Flags|wire.Tagged, words.next()
	}
	if op == opRTS {
		h.Size = words.next()
	}
	if op == opRead || op == opWrite {
		if h.NPieces = b[5]; h.NPieces > wire.MaxPieces {
			return 0, wire.Violation("an access has %d pieces", h.NPieces)
		}
		for i := range h.Pieces[:h.NPieces] {
			h.Pieces[i] = wire.Piece{Addr: words.next(), Len: words.next(), Key: words.next()}
		}
	}
	if words.short {
		return 0, wire.Violation("a frame's header is too short for its operation")
	}
	return n, nil
}

type wordReader struct {
	order binary.ByteOrder
	rest  []byte
	short bool
}

func (w *wordReader) next() (word uint64) {
	if len(w.rest) < 8 {
		w.short = true
		return 0
	}
	word, w.rest = w.order.Uint64(w.rest), w.rest[8:]
	return word
}
