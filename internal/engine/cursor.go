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

// drain copies out all that is left, and returns its length.
func (c *cursor) drain(to []byte) (n int) {
	for len(c.ahead()) > 0 {
		n += copy(to[n:], c.piece)
		c.piece = nil
	}
	return n
}
