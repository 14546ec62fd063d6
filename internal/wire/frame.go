// Package wire is the protocol between Go peers, as bytes: the handshake, and the frames that follow it.
//
// A session is one stream of frames each way. They are numbered from 1 by their place in it, and each says how
// many of the other direction's have been received. An operation is known by the number of its first frame.
package wire

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/go-ofi/gofabric/internal/fault"
)

// SmallPayload is the longest payload inside a frame. A longer one is a transfer, and travels in chunks.
const SmallPayload = 8192

// Kind is the purpose of a frame.
type Kind uint8

// These frames have a payload of Size bytes. If that is not inside the frame, the frame starts a transfer.
const (
	Message  Kind = iota + 2 // an eager one: Tag, Data
	Write                    // Pieces, Data
	Read                     // Pieces
	Atomic                   // Pieces; Tag is the operation and Data the type
	Response                 // to Read or fetching Atomic number ID
	Payload                  // of RequestToSend number ID; Tag repeats that of the ClearToSend
	List                     // pieces of the next frame, a Write or a Read, that come before its own
)

// These frames have none.
const (
	Chunk         Kind = iota + 16 // the Size bytes after this frame belong at offset Tag of transfer ID
	RequestToSend                  // a Message of Size bytes waits for its match
	ClearToSend                    // send the first Size bytes of request ID; Tag counts the matches it has had
	Abort                          // operation ID ends, for the Reason in Tag
	Credit                         // send up to Tag messages, Size bytes and Data writes with data, in all
	AskCredit                      // Size bytes of messages wait; answer with what there is
	Ack                            // nothing but Header.Ack; with WantAck, a ping
	Touch                          // the region with key Tag has been written directly
	Closing                        // the sender takes no new operations
	Bye                            // the sender starts no new operations
	Proceed                        // the Paced transfer ID may go on to offset Size; with Answer, it is on its device

	hello // belongs to a link, and is not numbered
)

// Flags qualify a frame.
type Flags uint8

// The flags.
const (
	Tagged     Flags = 1 << iota // Message, RequestToSend
	HasData                      // Message, RequestToSend, Write
	WantAck                      // acknowledge at once; a transfer has it on its first frame and its last chunk
	Applied                      // Write: the bytes were put directly, so there is no payload
	Fetch                        // Atomic: respond with the old values
	Answer                       // Credit: it answers an AskCredit
	Yours                        // Abort: ID is a frame of its receiver's, not of its sender's
	Background                   // Read: other responses may pass this one

	// Paced, on a Write, a Read or a ClearToSend, says that the payload is for a device, and so waits for Proceed.
	Paced = Answer
)

const (
	// MaxPieces is the most pieces in one header.
	MaxPieces = 4
	// MaxListed is the most in one remote access.
	MaxListed = 1 << 16
	// ListLen is the most in one List.
	ListLen = SmallPayload / pieceLen
)

// Piece is a range of a region.
type Piece struct{ Addr, Len, Key uint64 }

// Append encodes p.
func (p Piece) Append(b []byte) []byte {
	return le.AppendUint64(le.AppendUint64(le.AppendUint64(b, p.Addr), p.Len), p.Key)
}

func readPiece(b []byte) Piece { return Piece{le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:])} }

// AppendList adds the pieces of a List to those of the last.
func AppendList(pieces []Piece, payload []byte) ([]Piece, error) {
	if len(payload)%pieceLen != 0 || len(pieces)+len(payload)/pieceLen > MaxListed {
		return nil, Violation("a list of pieces is malformed, or too long")
	}
	for ; len(payload) > 0; payload = payload[pieceLen:] {
		pieces = append(pieces, readPiece(payload))
	}
	return pieces, nil
}

// Header describes a frame.
type Header struct {
	Kind    Kind
	Flags   Flags
	NPieces uint8
	Ack     uint32 // modulo 2^32
	Len     int    // of the payload inside the frame
	ID      uint64
	Size    uint64
	Tag     uint64
	Data    uint64
	Pieces  [MaxPieces]Piece // only the first NPieces mean anything
}

// The encoding is little-endian:
//
//	0 kind, 1 flags, 2 Len, 4 Ack, 8 Tag
//
// A short frame has no more. Any other goes on:
//
//	16 which words follow, 17 NPieces, 24 ID unless zero, Size unless Len, Data unless zero, and the pieces
const (
	ShortLen     = 16
	longLen      = 24
	pieceLen     = 24
	MaxHeaderLen = longLen + 3*8 + MaxPieces*pieceLen
	MaxFrameLen  = MaxHeaderLen + SmallPayload
)

const (
	hasID = 1 << iota
	hasSize
	hasData
)

var le = binary.LittleEndian

// Append encodes h.
func (h *Header) Append(b []byte) []byte {
	b = le.AppendUint64(b, uint64(h.Kind)|uint64(h.Flags)<<8|uint64(h.Len)<<16|uint64(h.Ack)<<32)
	b = le.AppendUint64(b, h.Tag)
	b = le.AppendUint64(b, uint64(h.NPieces)<<8)
	words := len(b) - 8
	if h.ID != 0 {
		b[words] |= hasID
		b = le.AppendUint64(b, h.ID)
	}
	if h.Size != uint64(h.Len) {
		b[words] |= hasSize
		b = le.AppendUint64(b, h.Size)
	}
	if h.Data != 0 {
		b[words] |= hasData
		b = le.AppendUint64(b, h.Data)
	}
	for _, p := range h.Pieces[:h.NPieces] {
		b = p.Append(b)
	}
	return b
}

// Decode reads the frame at the start of b, and returns its payload and its whole length. The length is 0 if b
// holds only part of it. It reads each byte once, so a peer that shares b cannot change what was checked.
func (h *Header) Decode(b []byte) (payload []byte, n int, err error) {
	if len(b) < ShortLen {
		return nil, 0, nil
	}
	s := ReadShort((*[ShortLen]byte)(b))
	h.Kind, h.Flags, h.Len, h.Ack, h.Tag = Kind(s.lead), Flags(s.lead>>8), s.Len(), s.Ack(), s.Tag
	h.ID, h.Size, h.Data, h.NPieces = 0, uint64(h.Len), 0, 0
	var words uint8
	if n = ShortLen; s.Valid() {
		h.Kind = Message
	} else if len(b) < longLen {
		return nil, 0, nil
	} else {
		words, h.NPieces = b[16], b[17]
		n = longLen + 8*bits.OnesCount8(words) + int(h.NPieces)*pieceLen
	}
	if h.Len > SmallPayload || h.NPieces > MaxPieces || words > hasID|hasSize|hasData {
		return nil, 0, Violation("a frame's header is malformed")
	}
	if len(b) < n+h.Len {
		return nil, 0, nil
	}
	if n > longLen {
		h.decodeWords(b[longLen:n], words)
	}
	return b[n:][:h.Len], n + h.Len, nil
}

func (h *Header) decodeWords(b []byte, words uint8) {
	if words&hasID != 0 {
		h.ID, b = le.Uint64(b), b[8:]
	}
	if words&hasSize != 0 {
		h.Size, b = le.Uint64(b), b[8:]
	}
	if words&hasData != 0 {
		h.Data, b = le.Uint64(b), b[8:]
	}
	for i := range h.Pieces[:h.NPieces] {
		h.Pieces[i], b = readPiece(b), b[pieceLen:]
	}
}

var errProtocol = errors.New("the peer broke the protocol")

// Violation reports bytes from a peer that no correct one sends.
func Violation(format string, args ...any) error { return fault.New(errProtocol, format, args...) }

// IsViolation reports whether err came from Violation.
func IsViolation(err error) bool { return errors.Is(err, errProtocol) }
