package engine

import "github.com/go-ofi/gofabric/internal/iovec"

// cursor is a place in a buffer of one or more pieces, or in ranges of regions.
type cursor struct {
	piece []byte
	rest  [][]byte
	spans []span
	done  int // of the first span
}

// span is a range of a region.
type span struct {
	region      *region
	start, size int
}

// ahead returns the bytes from here to the end of their piece, which are none only at the very end.
func (c *cursor) ahead() []byte {
	if len(c.piece) == 0 {
		c.nextPiece()
	}
	return c.piece
}

func (c *cursor) nextPiece() {
	for len(c.piece) == 0 && len(c.rest) > 0 {
		c.piece, c.rest = c.rest[0], c.rest[1:]
	}
	for len(c.piece) == 0 && len(c.spans) > 0 {
		s := &c.spans[0]
		c.piece = s.region.at(s.start+c.done, s.size-c.done)
		if c.done += len(c.piece); c.done == s.size {
			c.spans, c.done = c.spans[1:], 0
		}
	}
}

// skip passes n bytes, which there are.
func (c *cursor) skip(n int) {
	for n > len(c.piece) {
		n, c.piece = n-len(c.piece), nil
		c.nextPiece()
	}
	c.piece = c.piece[n:]
}

// parts appends the pieces of up to n bytes from here, until there are iovec.Most.
func (c cursor) parts(to [][]byte, n int) [][]byte {
	for n > 0 && len(to) < iovec.Most && len(c.ahead()) > 0 {
		part := c.piece[:min(len(c.piece), n)]
		to, n, c.piece = append(to, part), n-len(part), nil
	}
	return to
}

// fill copies in what fits of b.
func (c *cursor) fill(b []byte) {
	for len(b) > 0 && len(c.ahead()) > 0 {
		n := copy(c.piece, b)
		c.piece, b = c.piece[n:], b[n:]
	}
}

// read copies out the next bytes, until to is full or none is left, and returns their number.
func (c *cursor) read(to []byte) (n int) {
	for n < len(to) && len(c.ahead()) > 0 {
		copied := copy(to[n:], c.piece)
		c.piece = c.piece[copied:]
		n += copied
	}
	return n
}
