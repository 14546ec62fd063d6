package engine

// cursor is a place in a buffer of one or more pieces.
type cursor struct {
	piece []byte
	rest  [][]byte
}

// ahead returns the bytes from here to the end of their piece, which are none only at the very end.
func (c *cursor) ahead() []byte {
	for len(c.piece) == 0 && len(c.rest) > 0 {
		c.piece, c.rest = c.rest[0], c.rest[1:]
	}
	return c.piece
}

// skip passes n bytes of what ahead returned.
func (c *cursor) skip(n int) { c.piece = c.piece[n:] }

// fill copies in what fits of b.
func (c *cursor) fill(b []byte) {
	for {
		n := copy(c.piece, b)
		c.skip(n)
		if b = b[n:]; len(b) == 0 || len(c.ahead()) == 0 {
			return
		}
	}
}

// read copies out the next bytes, until to is full or none is left, and returns their number.
func (c *cursor) read(to []byte) (n int) {
	for n < len(to) && len(c.ahead()) > 0 {
		copied := copy(to[n:], c.piece)
		c.skip(copied)
		n += copied
	}
	return n
}
