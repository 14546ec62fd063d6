//go:build verbs && cgo && linux

package verbs

import (
	"encoding/binary"

	"github.com/go-ofi/gofabric/internal/fifo"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
	"github.com/go-ofi/gofabric/providers/verbs/internal/wire"
)

// receiver is the half of a link that presents frames. It is done with each packet at once, so a
// receive buffer never waits for the program or for a peer.
type receiver struct {
	inbox    *inbox
	heard    bool
	peerSalt uint64

	owed, returned, confirmed int // for the next wire.Header

	header  link.Header
	lacking int // bytes of the frame that Place has presented
	touched bool

	borrowing fifo.Queue[loan]
	unasked   int     // bytes of the oldest loan that no read asks for yet
	bounces   bool    // the rest of that loan goes through staging buffers
	window    *memory // the region of the sink's window, while a read fills it
}

// loan is a frame whose payload waits in the peer's memory.
type loan struct {
	header link.Header
	place  wire.Place
}

func (c *conn) receive(packet []byte) {
	h, body, err := wire.Decode(packet)
	if err == nil {
		err = c.account(h)
	}
	if err == nil {
		err = c.unpack(h.Kind, body)
	}
	if err != nil {
		c.deaf = true
		c.fail(err)
	}
}

func (c *conn) account(h wire.Header) error {
	switch {
	case c.heard == (h.Kind == wire.Greeting), c.heard && !c.greeted:
		return link.Violation("the greetings are out of order")
	case uint64(h.Returned) > c.loans.outstanding(), uint64(h.Confirmed) > c.writes.outstanding():
		return link.Violation("a packet answers what was not asked")
	}
	c.credits += int(h.Credits)
	c.loans.got += uint64(h.Returned)
	c.writes.got += uint64(h.Confirmed)
	if c.transport.sharedQueue != nil {
		c.owed++
	}
	if h.Flags&wire.Confirm != 0 {
		c.confirmed++
	}
	c.touched = c.touched || h.Flags&wire.Touch != 0
	return nil
}

// restock posts a link's own buffers again, and only then owes the credits for them.
func (c *conn) restock() {
	if n := len(c.inbox.spent); c.transport.sharedQueue == nil && (n >= c.transport.window/4 || n > 0 && !c.greeted) {
		if err := c.inbox.repost(); err != nil {
			c.fail(err)
		}
		c.owed += n
	}
}

func (c *conn) unpack(kind wire.Kind, body []byte) error {
	borrows := c.borrowing.Len() > 0
	switch {
	case kind == wire.Greeting:
		c.heard, c.peerSalt = true, binary.LittleEndian.Uint64(body)
	case kind == wire.Control:
	case kind == wire.Frames && !borrows && c.lacking == 0:
		return c.present(body)
	case kind == wire.More && !borrows && len(body) <= c.lacking:
		c.feed(body)
	case kind == wire.Loan && (borrows || c.lacking == 0) && c.borrowing.Len() < maxLoans:
		return c.noteLoan(body)
	default:
		return link.Violation("a packet of kind %d is out of place", kind)
	}
	return nil
}

func (c *conn) decode(b []byte) (rest []byte, err error) {
	n, err := c.header.Decode(b)
	if err == nil && (n == 0 || c.header.Len > maxPayload) {
		err = link.Violation("a frame does not fit its packet")
	}
	return b[n:], err
}

func (c *conn) present(frames []byte) (err error) {
	for len(frames) > 0 && !c.deaf {
		if frames, err = c.decode(frames); err != nil {
			return err
		}
		n := c.header.Len
		if n > len(frames) {
			c.lacking, c.deaf = n, !c.sink.Place(&c.header)
			c.feed(frames)
			break
		}
		c.deaf, frames = !c.sink.Deliver(&c.header, frames[:n]), frames[n:]
	}
	return nil
}

// feed copies the next bytes of a payload to the sink.
func (c *conn) feed(b []byte) {
	for len(b) > 0 && !c.deaf {
		n := copy(c.sink.Window(), b)
		c.sink.Placed(n)
		b, c.lacking = b[n:], c.lacking-n
	}
}

// presentTouch passes on the news of writes, between frames.
func (c *conn) presentTouch() {
	if c.touched && c.lacking == 0 && !c.deaf {
		c.touched, c.header = false, link.Header{Kind: link.Touch}
		c.deaf = !c.sink.Deliver(&c.header, nil)
	}
}

func (c *conn) noteLoan(body []byte) error {
	rest, err := c.decode(body[wire.PlaceLen:])
	if err == nil && (len(rest) > 0 || c.header.Len == 0) {
		err = link.Violation("a loan is malformed")
	}
	if err == nil {
		c.borrowing.Push(loan{c.header, wire.DecodePlace(body)})
	}
	return err
}

// borrow reads the oldest loan: straight into the sink's window if that lies in a region, and otherwise
// through staging buffers.
func (c *conn) borrow() {
	if c.borrowing.Len() == 0 || c.deaf {
		return
	}
	l := c.borrowing.At(0)
	if c.lacking == 0 {
		c.presentTouch()
		c.lacking, c.unasked, c.bounces = l.header.Len, l.header.Len, false
		c.deaf = c.deaf || !c.sink.Place(&l.header)
	}
	for c.unasked > 0 && c.window == nil && c.room() > 0 && !c.deaf {
		w, r, ok := c.nextRead(l.place)
		if !ok {
			return
		}
		r.loaned = int(w.Len)
		c.add(w, r)
		c.unasked, l.place.Addr = c.unasked-r.loaned, l.place.Addr+uint64(w.Len)
	}
}

func (c *conn) nextRead(from wire.Place) (w rdma.Work, r request, ok bool) {
	if !c.bounces {
		window := c.sink.Window()
		// The sink lends one window at a time, so many small ones would cost a round trip each.
		if region := c.transport.regions.findSink(window); region != nil && len(window) >= min(c.unasked, wire.PacketSize) {
			c.window = region.hold()
			return c.reach(rdma.Read, window, region, from)
		}
		c.sink.Placed(0)
		c.bounces = true
	}
	return c.reachStaged(rdma.Read, c.unasked, from)
}

// borrowed ends one of borrow's reads.
func (c *conn) borrowed(r request) {
	switch {
	case c.deaf:
		return
	case r.buffer != nil:
		c.feed(r.buffer.bytes[:r.loaned])
	default:
		c.releaseWindow()
		c.sink.Placed(r.loaned)
		c.lacking -= r.loaned
	}
	if c.lacking == 0 {
		c.borrowing.Pop()
		c.returned++
	}
}

func (c *conn) releaseWindow() {
	c.window.drop()
	c.window = nil
}
