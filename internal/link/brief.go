package link

import "encoding/binary"

// Brief is the header of the commonest frame, a whole Message with no flag but Tagged. It travels in registers,
// and has the encoding of the Header that it stands for.
type Brief struct {
	lead uint64 // the encoding's first word
	Tag  uint64 // zero unless it is tagged
}

const (
	briefLead   = uint64(Message) | MinHeaderLen<<24
	briefTagged = uint64(Tagged) << 8
)

// Briefer is a Link with a short way for such frames.
type Briefer interface {
	// SendBrief is Send, for a payload of up to SmallPayload. Without more, it leaves nothing to Flush.
	SendBrief(b Brief, payload []byte, more bool) Result
	// Pack returns where the link gathers. While that is open, the engine may add frames itself.
	Pack() *Pack
}

// NewBrief returns the header of a message, whose tag counts only if it is tagged.
func NewBrief(tagged bool, tag uint64, ack uint32) Brief {
	if tagged {
		return Brief{briefLead | briefTagged | uint64(ack)<<32, tag}
	}
	return Brief{briefLead | uint64(ack)<<32, 0}
}

// Tagged reports whether the message has a tag.
func (b Brief) Tagged() bool { return b.lead&briefTagged != 0 }

// Ack is Header.Ack.
func (b Brief) Ack() uint32 { return uint32(b.lead >> 32) }

// Brief returns h in short, if it has that form.
func (h *Header) Brief() (Brief, bool) {
	return NewBrief(h.Flags == Tagged, h.Tag, h.Ack), h.Kind == Message && h.Flags&^Tagged == 0 && h.Size == uint64(h.Len)
}

// Expand sets h to b, for a payload of size bytes.
func (h *Header) Expand(b Brief, size int) {
	h.Kind, h.Flags, h.NPieces, h.Ack, h.ID = Message, Flags(b.lead>>8), 0, b.Ack(), 0
	h.Len, h.Size, h.Tag, h.Data = size, uint64(size), b.Tag, 0
}

// Encode is Header.Encode, for a payload of size bytes.
func (b Brief) Encode(to *[MinHeaderLen]byte, size int) {
	binary.LittleEndian.PutUint64(to[:], b.lead)
	binary.LittleEndian.PutUint64(to[8:], uint64(size)<<32)
	binary.LittleEndian.PutUint64(to[16:], b.Tag)
	binary.LittleEndian.PutUint64(to[24:], 0)
}

// DecodeBrief is Header.Decode, if the header has that form. The size is the peer's word, and is not checked.
func DecodeBrief(from *[MinHeaderLen]byte) (b Brief, size uint64, ok bool) {
	b = Brief{binary.LittleEndian.Uint64(from[:]), binary.LittleEndian.Uint64(from[16:])}
	return b, uint64(binary.LittleEndian.Uint32(from[12:])), uint32(b.lead&^briefTagged) == uint32(briefLead) && (b.Tagged() || b.Tag == 0)
}

// DecodeAlike is DecodeBrief for a header that must differ from b in no more than its tag and size.
func (b Brief) DecodeAlike(from *[MinHeaderLen]byte) (tag, size uint64, ok bool) {
	tag = binary.LittleEndian.Uint64(from[16:])
	return tag, uint64(binary.LittleEndian.Uint32(from[12:])), binary.LittleEndian.Uint64(from[:]) == b.lead && (b.Tagged() || tag == 0)
}
