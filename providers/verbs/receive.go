//go:build verbs && cgo && linux

package verbs

import (
	"encoding/binary"

	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// receiver is the half of a link that presents the stream. It is done with each packet at once, so a
// receive buffer never waits for the program or for a peer.
type receiver struct {
	inbox          *inbox
	heard          bool
	peerSalt       uint64
	owed, finished int // credits and loans, for the next packet's header

	borrowing fifo.Queue[loan]
	window    *memory // the region of the sink's window, while a read fills it
	void      uint64  // reads up to this request may have seen memory that the lender has reused
}

// loan is the rest of a chunk, which waits in the peer's memory.
type loan struct {
	packet.Place        // of the bytes that the sink lacks
	asked        uint32 // how many of them are being read
	begun        bool   // the sink has had the prefix
	staged       bool   // the rest goes through staging buffers
	prefixLen    int
	prefix       [packet.MaxPrefix]byte
}

func (c *conn) receive(b []byte) error {
	h, body, err := packet.Decode(b)
	switch {
	case err != nil:
		return err
	case c.heard == (h.Kind == packet.Greeting), c.heard && !c.greeted, int(h.Returned) > c.loans.Len(),
		h.Kind == packet.Data && c.borrowing.Len() > 0, h.Kind == packet.Loan && c.borrowing.Len() == maxLoans:
		return wire.Violation("a packet of kind %d that returns %d loans is out of place", h.Kind, h.Returned)
	}
	c.credits += int(h.Credits)
	if c.endLoans(int(h.Returned)); c.transport.sharedQueue != nil {
		c.owed++
	}
	switch h.Kind {
	case packet.Greeting:
		c.heard, c.peerSalt = true, binary.LittleEndian.Uint64(body)
	case packet.Data:
		c.deaf = !c.sink.Deliver(body)
	case packet.Loan:
		l := c.borrowing.Add()
		l.Place, l.prefixLen = packet.DecodePlace(body), copy(l.prefix[:], body[packet.PlaceLen:])
	case packet.Moved:
		return c.follow(packet.DecodePlace(body))
	case packet.Control:
	}
	return nil
}

// restock posts a link's own buffers again, and only then owes the credits for them.
func (c *conn) restock() {
	if n := len(c.inbox.spent); c.transport.sharedQueue == nil && (n >= c.transport.recvDepth/4 || n > 0 && !c.greeted) {
		if err := c.inbox.repost(); err != nil {
			c.fail(err)
		}
		c.owed += n
	}
}

// follow has the rest of every loan read from the lender's copy.
func (c *conn) follow(to packet.Place) error {
	for i := c.borrowing.Len() - 1; i >= 0; i-- {
		l := c.borrowing.At(i)
		if l.Len > to.Len {
			return wire.Violation("it has moved less than it lent")
		}
		to.Len -= l.Len
		l.Addr, l.Key, l.asked = to.Addr+uint64(to.Len), to.Key, 0
	}
	c.void = c.issued
	return nil
}

// borrow reads the oldest loan.
func (c *conn) borrow() error {
	if c.borrowing.Len() == 0 || c.deaf {
		return nil
	}
	l := c.borrowing.At(0)
	if !l.begun {
		l.begun, c.deaf = true, l.prefixLen > 0 && !c.sink.Deliver(l.prefix[:l.prefixLen])
		if !c.deaf && (l.Len == 0 || int(l.Len) != c.sink.Due()) {
			return wire.Violation("a loan of %d bytes is not the rest of a chunk", l.Len)
		}
	}
	for l.asked < l.Len && c.window == nil && c.hasRoom() && !c.deaf {
		w, r, ok := c.nextRead(l)
		if !ok {
			break
		}
		r.loaned, l.asked = int(w.Len), l.asked+w.Len
		c.add(w, r)
	}
	return nil
}

// nextRead goes straight into the sink's window if that lies in a region.
func (c *conn) nextRead(l *loan) (w rdma.Work, r request, ok bool) {
	from, n := packet.Place{Addr: l.Addr + uint64(l.asked), Key: l.Key}, int(l.Len-l.asked)
	if !l.staged {
		window := c.sink.Window()
		// The sink lends one window at a time, so many small ones would cost a round trip each.
		if region := c.transport.regions.findSink(window); region != nil && len(window) >= min(n, packet.Size) {
			c.window, w = region.hold(), c.inPlace(rdma.Read, window, region, from)
			return w, request{into: window[:w.Len]}, true
		}
		c.sink.Placed(0)
		l.staged = true
	}
	return c.stage(rdma.Read, n, from)
}

// borrowed ends one of borrow's reads.
func (c *conn) borrowed(r request) {
	n := r.loaned
	if c.retired <= c.void {
		n = 0
		clear(r.into) // the lender's next use of its memory is not this program's business
	}
	if r.buffer == nil {
		c.window.drop()
		c.window = nil
		c.sink.Placed(n)
	} else if n > 0 {
		c.deaf = !c.sink.Deliver(r.buffer.bytes[:n])
	}
	l := c.borrowing.At(0)
	if l.Addr, l.Len, l.asked = l.Addr+uint64(n), l.Len-uint32(n), l.asked-uint32(n); l.Len == 0 {
		c.borrowing.Drop()
		c.finished++
	}
}
