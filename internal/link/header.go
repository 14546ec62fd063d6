package link

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Kind is the purpose of a frame. Its values travel on the wire.
type Kind uint8

// Operations start with one of these frames, and go on in Fragments until Size bytes have come.
// They are numbered from 1 on each link, and Header.Ack counts those that were received whole.
const (
	Message  Kind = iota + 1 // Tag, Data
	Write                    // Pieces, Data
	Read                     // Pieces
	Atomic                   // Pieces; Tag is the operation and Data the type
	Response                 // answers the oldest Read or fetching Atomic; Tag is a status
	Payload                  // the bytes of the Offer with this ID
	Fragment
)

// These frames have no payload, are not numbered, and may come between fragments.
const (
	Offer   Kind = iota + 16 // a Message of Size bytes that waits for a Grant with its ID
	Grant                    // send the first Size bytes of offer ID
	Revoke                   // forget offer ID if it is not matched yet
	Revoked                  // offer ID is forgotten
	Credit                   // send Size more bytes, Tag more envelopes and Data more writes with data
	Ask                      // a Message of Size bytes lacks credit; answer with what there is
	Ack                      // nothing but Header.Ack
	Deny                     // write or atomic number ID failed with status Tag
	Ping                     // send an Ack
	Touch                    // a link sends this when it has written to a watched region directly
	Closing                  // the sender takes no new operations
	Bye                      // the sender starts no new operations
)

// Flags qualify a frame.
type Flags uint8

// The flags.
const (
	Tagged  Flags = 1 << iota // Message, Offer
	HasData                   // Message, Offer, Write
	WantAck                   // acknowledge this operation at once
	Applied                   // Write: the bytes were Put, so there is no payload
	Fetch                     // Atomic: respond with the old values
	Answer                    // Credit: it answers an Ask
)

// MaxPieces is the most pieces in one remote access.
const MaxPieces = 4

// Piece is a range of a region.
type Piece struct{ Addr, Len, Key uint64 }

// Header describes a frame.
type Header struct {
	Kind    Kind
	Flags   Flags
	NPieces uint8
	Ack     uint32 // modulo 2^32
	ID      uint32
	Len     int    // of this frame's payload
	Size    uint64 // of the whole operation's payload
	Tag     uint64
	Data    uint64
	Pieces  [MaxPieces]Piece // only the first NPieces mean anything
}

// The encoding that links share is little-endian:
//
//	0 kind, 1 flags, 2 pieces, 3 length of the header, 4 Ack, 8 ID, 12 Len, 16 Tag, 24 Data
//
// Then comes Size, unless it equals Len, and then each piece's Addr, Len and Key.
const (
	MinHeaderLen = 32
	MaxHeaderLen = MinHeaderLen + 8 + MaxPieces*pieceLen
	pieceLen     = 24
)

// EncodedLen returns the number of bytes that Encode writes, a multiple of 8.
func (h *Header) EncodedLen() int {
	n := MinHeaderLen + int(h.NPieces)*pieceLen
	if h.Size != uint64(h.Len) {
		n += 8
	}
	return n
}

// Encode writes h at the start of b, and returns its length. The first byte is never zero.
func (h *Header) Encode(b []byte) int {
	le := binary.LittleEndian
	n := h.EncodedLen()
	fixed := b[:MinHeaderLen]
	le.PutUint64(fixed, uint64(h.Kind)|uint64(h.Flags)<<8|uint64(h.NPieces)<<16|uint64(n)<<24|uint64(h.Ack)<<32)
	le.PutUint64(fixed[8:], uint64(h.ID)|uint64(h.Len)<<32)
	le.PutUint64(fixed[16:], h.Tag)
	le.PutUint64(fixed[24:], h.Data)
	if n > MinHeaderLen {
		h.encodeRest(b[MinHeaderLen:n])
	}
	return n
}

func (h *Header) encodeRest(b []byte) {
	le := binary.LittleEndian
	if h.Size != uint64(h.Len) {
		le.PutUint64(b, h.Size)
		b = b[8:]
	}
	for _, p := range h.Pieces[:h.NPieces] {
		le.PutUint64(b, p.Addr)
		le.PutUint64(b[8:], p.Len)
		le.PutUint64(b[16:], p.Key)
		b = b[pieceLen:]
	}
}

// Decode reads a header from the start of b, and returns its length, or 0 if b holds only part of it.
// It reads each byte once, so a peer that shares b cannot change what was checked.
func (h *Header) Decode(b []byte) (int, error) {
	if len(b) < MinHeaderLen {
		return 0, nil
	}
	le := binary.LittleEndian
	first, second := le.Uint64(b), le.Uint64(b[8:])
	pieces, n := uint8(first>>16), int(uint8(first>>24))
	sizeLen := n - MinHeaderLen - int(pieces)*pieceLen
	if pieces > MaxPieces || sizeLen != 0 && sizeLen != 8 || second>>32 > math.MaxInt32 {
		return 0, Violation("a frame's header is malformed")
	}
	if len(b) < n {
		return 0, nil
	}
	h.Kind, h.Flags, h.NPieces, h.Ack = Kind(first), Flags(first>>8), pieces, uint32(first>>32)
	h.ID, h.Len, h.Size = uint32(second), int(second>>32), second>>32
	h.Tag, h.Data = le.Uint64(b[16:]), le.Uint64(b[24:])
	if n > MinHeaderLen {
		b = b[MinHeaderLen:]
		if sizeLen != 0 {
			h.Size, b = le.Uint64(b), b[8:]
		}
		for i := range h.Pieces[:pieces] {
			h.Pieces[i], b = Piece{le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:])}, b[pieceLen:]
		}
	}
	return n, nil
}

var errProtocol = errors.New("the peer broke the protocol")

// Violation reports bytes from a peer that no correct one sends.
func Violation(format string, args ...any) error { return fault.New(errProtocol, format, args...) }
