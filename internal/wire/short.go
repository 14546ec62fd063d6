package wire

// Short is the header of the commonest frame, a whole Message with no flag but Tagged. It travels in registers.
type Short struct {
	lead uint64
	Tag  uint64
}

const (
	shortKind   = 1
	shortTagged = uint64(Tagged) << 8
)

// NewShort returns the header of a message of up to SmallPayload bytes. Flags is Tagged or zero.
func NewShort(flags Flags, tag uint64, size int) Short {
	return Short{shortKind | uint64(flags)<<8 | uint64(size)<<16, tag}
}

// WithAck gives a new header its Ack.
func (s Short) WithAck(ack uint32) Short { return Short{s.lead | uint64(ack)<<32, s.Tag} }

// ReadShort takes the start of any frame for a Short. Valid says whether it is one.
func ReadShort(from *[ShortLen]byte) Short { return Short{le.Uint64(from[:]), le.Uint64(from[8:])} }

// Valid reports whether the frame is short.
func (s Short) Valid() bool { return uint16(s.lead&^shortTagged) == shortKind }

// IsLike reports whether s has the kind and the flags of other.
func (s Short) IsLike(other Short) bool { return uint16(s.lead) == uint16(other.lead) }

// Flags is Header.Flags.
func (s Short) Flags() Flags { return Flags(s.lead>>8) & Tagged }

// Len is Header.Len, on the peer's word.
func (s Short) Len() int { return int(uint16(s.lead >> 16)) }

// Ack is Header.Ack.
func (s Short) Ack() uint32 { return uint32(s.lead >> 32) }

// Put encodes s.
func (s Short) Put(to *[ShortLen]byte) {
	le.PutUint64(to[:], s.lead)
	le.PutUint64(to[8:], s.Tag)
}
