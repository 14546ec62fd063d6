package engine

import (
	"slices"

	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/staging"
	"github.com/go-ofi/gofabric/internal/wire"
)

// maxTransfers is more than a sender has under way, with those that only wait for a device here.
const maxTransfers = 4 * maxStaged

// transfer is a payload that is coming in chunks. It belongs to a message, a read, or else a peer's write. The
// chunks of one that is not known are discarded, so a transfer that is given up needs no tombstone.
type transfer struct {
	id        uint64
	size, got int
	into      cursor
	sink      *staging.Stream // in place of into, if it is paced
	recalled  bool            // it is to be interrupted when its window is back

	message *message
	read    *transmit
	write   access
}

// chunk is the frame whose bytes are arriving.
type chunk struct {
	due      int
	filling  *transfer // nil if they are discarded
	wantsAck bool
	lent     bool // the link has a window of filling's memory
}

func (c *conn) mayBeginTransfer() bool {
	return len(c.transfers) < maxTransfers || c.Fail(wire.Violation("it has more than %d transfers under way", maxTransfers))
}

// beginTransfer is for the frame that is being received.
func (c *conn) beginTransfer(size int) *transfer {
	x := c.ep.domain.transfers.get()
	x.id, x.size = c.Arriving(), size
	c.transfers = append(c.transfers, x)
	c.Watch()
	return x
}

func (c *conn) findTransfer(id uint64) *transfer {
	for _, x := range c.transfers {
		if x.id == id {
			return x
		}
	}
	return nil
}

// endTransfer discards whatever is still to come of x, whose window is not lent.
func (c *conn) endTransfer(x *transfer) {
	c.transfers = slices.DeleteFunc(c.transfers, func(other *transfer) bool { return other == x })
	if c.filling == x {
		c.filling = nil
	}
	if x.message != nil {
		x.message.transfer = nil
	}
	if x.sink != nil {
		c.stopSink(x)
	}
	read := x.read
	x.write.giveBack(c)
	*x = transfer{write: access{borrowed: x.write.emptied()}}
	if c.ep.domain.transfers.put(x); read != nil {
		read.Returned(nil)
	}
}

func (c *conn) beginChunk(h *wire.Header) {
	x := c.findTransfer(h.ID)
	if h.Size == 0 || h.Size > 1<<30 || h.Len != 0 || x != nil && (h.Tag != uint64(x.got) || int(h.Size) > x.limit()-x.got) {
		c.Fail(wire.Violation("a chunk of %d bytes at offset %d does not continue its transfer", h.Size, h.Tag))
		return
	}
	c.CountChunk(h.Size)
	c.chunk = chunk{due: int(h.Size), filling: x, wantsAck: h.Flags&wire.WantAck != 0}
}

// limit returns the offset up to which x may come.
func (x *transfer) limit() int {
	if x.sink != nil {
		return x.sink.Reached()
	}
	return x.size
}

// fillChunk takes what a run has of the chunk, and returns the rest.
func (c *conn) fillChunk(run []byte) []byte {
	n := copy(c.Window(), run)
	c.place(n)
	return run[n:]
}

// Due implements link.Sink.
func (c *conn) Due() int { return c.due }

// Window implements link.Sink.
func (c *conn) Window() []byte {
	var window []byte
	if x := c.filling; x != nil && x.sink != nil {
		window = x.sink.Ahead()
	} else if x != nil {
		if m := x.message; m != nil && m.payload != nil && m.taker != nil && m.taker.room() >= m.size && m.taker.device == nil {
			// A receive has taken it meanwhile, so the rest can go straight there.
			x.into = m.taker.memory()
			x.into.fill(m.payload.Bytes[:x.got])
			m.payload.Release()
			m.payload = nil
		}
		window = x.into.ahead()
	}
	if c.lent = len(window) > 0; !c.lent {
		window = c.ep.domain.discardBytes()
	}
	return window[:min(len(window), c.due)]
}

// Windows is for link.Windows.
func (c *conn) Windows(parts [][]byte) [][]byte {
	if window := c.Window(); !c.lent || len(window) == c.due || c.filling.sink != nil {
		return append(parts, window)
	}
	return c.filling.into.parts(parts, c.due)
}

// Placed implements link.Sink.
func (c *conn) Placed(n int) {
	if n > 0 {
		if c.Hear(n); c.hiding {
			c.unhide()
		}
	}
	c.place(n)
}

func (c *conn) place(n int) {
	lent := c.lent
	c.lent = false
	if x := c.filling; x != nil {
		if x.got += n; lent {
			x.advance(n)
		}
		if x.recalled {
			c.interrupt(x)
		}
	}
	if n == 0 {
		return
	}
	if c.due -= n; c.due > 0 {
		c.Progress()
		return
	}
	if x := c.filling; x != nil && x.got == x.size && (x.sink == nil || x.read != nil) {
		c.finishTransfer(x)
	}
	c.filling = nil
	c.ReceivedFrame(wire.Chunk, c.wantsAck)
}

// advance passes n bytes that have been put in x's window.
func (x *transfer) advance(n int) {
	if x.sink != nil {
		x.sink.Fill(n)
		return
	}
	if x.into.skip(n); x.message != nil && x.message.taker != nil {
		x.message.feed()
	}
}

func (c *conn) finishTransfer(x *transfer) {
	m, read := x.message, x.read
	if m == nil && read == nil {
		c.finishWrite(&x.write.borrowed, x.write.notice)
	} else if read != nil {
		if x.sink != nil {
			read.stream, x.sink = x.sink, nil
		}
		read.finish(nil)
	}
	if c.endTransfer(x); m != nil {
		m.finish()
	}
}

// recall interrupts x as soon as the link has none of its memory. It may call the link.
func (c *conn) recall(x *transfer) {
	if !c.lent || c.filling != x {
		c.interrupt(x)
	} else if !x.recalled {
		x.recalled = true
		c.RecallFromLink(link.Incoming)
	}
}

// interrupt stops x from filling the memory that its owner has asked for.
func (c *conn) interrupt(x *transfer) {
	switch x.recalled = false; {
	case x.message != nil:
		x.message.undoIfAsked()
	case x.read != nil:
		x.read.finish(nil) // with the error that it has
		c.endTransfer(x)
	case x.sink != nil && x.sink.Err() != nil:
		c.abort(x.id, wire.DeviceFailed)
		c.endTransfer(x)
	default:
		c.deny(x.id, wire.DeniedKey)
		c.endTransfer(x)
	}
}
