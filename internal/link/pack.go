package link

// MaxPacked is the longest payload that is worth gathering in a Pack.
const MaxPacked = 512

// Padded returns the room that n bytes take among packed frames, which lie end to end at multiples of eight.
func Padded(n int) int { return (n + 7) &^ 7 }

// Pack is the frames that a link has gathered. Its zero value is closed.
type Pack struct {
	Buf []byte // the link has room to write all of it
	Len int    // of the frames; zero while it is closed
}

// Fits reports whether the pack is open, and has room for n more bytes.
func (p *Pack) Fits(n int) bool { return p.Len > 0 && p.Len+n <= len(p.Buf) }

// Extend takes the next n bytes, for a frame with a Brief header.
func (p *Pack) Extend(n int) (header *[MinHeaderLen]byte, rest []byte) {
	frame := p.Buf[p.Len:][:n]
	p.Len += n
	return (*[MinHeaderLen]byte)(frame), frame[MinHeaderLen:]
}
