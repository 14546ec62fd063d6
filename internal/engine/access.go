package engine

import (
	"math"
	"slices"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/atomics"
	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/queue"
	"github.com/go-ofi/gofabric/internal/wire"
)

// This file is the target of writes, reads and atomics.

// access is a peer's write.
type access struct {
	borrowed
	hasData bool
	data    uint64
}

// borrowed is the memory of one access.
type borrowed struct {
	n, size int
	held    bool // it keeps its regions from closing
	regions [wire.MaxPieces]*region
	pieces  [wire.MaxPieces][]byte
}

// piecesLen returns the length of an access, or -1 if it is absurd.
func piecesLen(h *wire.Header) (total int) {
	for i := range h.Pieces[:h.NPieces] {
		if h.Pieces[i].Len > uint64(math.MaxInt-total) {
			return -1
		}
		total += int(h.Pieces[i].Len)
	}
	return total
}

// borrow checks all the pieces of an access before any is touched. If one fails, it denies the access.
func (c *conn) borrow(b *borrowed, h *wire.Header, needs driver.Access) bool {
	for i := range h.Pieces[:h.NPieces] {
		p := &h.Pieces[i]
		r := c.ep.domain.regions[p.Key]
		if why := r.judge(p, needs); why != 0 {
			c.deny(c.Arriving(), why)
			return false
		}
		b.regions[i], b.pieces[i] = r, r.memory[p.Addr:][:p.Len]
		b.n, b.size = i+1, b.size+int(p.Len)
	}
	c.ep.stats.AccessesServed++
	return true
}

func (c *conn) deny(id uint64, why wire.Reason) {
	c.ep.stats.AccessesDenied++
	c.ep.domain.logger.Debug("access denied", "peer", c.peer.Name(), "cause", why.Denial())
	c.abort(id, why)
}

func (c *conn) onWrite(h *wire.Header, payload []byte) bool {
	size, applied := piecesLen(h), h.Flags&wire.Applied != 0
	if size < 0 || applied && h.Size != 0 || !applied && h.Size != uint64(size) {
		return c.Fail(wire.Violation("a write has %d bytes, unlike its pieces", h.Size))
	}
	w := access{hasData: h.Flags&wire.HasData != 0, data: h.Data}
	switch {
	case w.hasData && !c.chargeNotice(), !c.borrow(&w.borrowed, h, driver.RemoteWrite):
	case h.Size == uint64(len(payload)):
		for _, piece := range w.pieces[:w.n] {
			payload = payload[copy(piece, payload):]
		}
		c.finishWrite(&w)
	case c.mayBeginTransfer():
		x := c.beginTransfer(size)
		x.write = w
		x.into = x.write.hold(c)
	}
	return !c.Broken()
}

func (c *conn) finishWrite(w *access) {
	if w.count(driver.RemoteWrite); w.hasData {
		entry := c.ep.Rx.Report(nil, 0, nil)
		entry.Flags, entry.Len, entry.Data, entry.Source = cq.RemoteWrite|cq.RemoteData, w.size, w.data, c.peer.Source()
	}
	for _, r := range w.regions[:w.n] {
		r.written.Notify()
	}
}

// mayRespond bounds the memory that a peer can tie up by not reading. Its own cleared payloads are replies too.
func (c *conn) mayRespond() bool {
	owed := c.lanes[answers].Len() + c.lanes[replies].Len() + c.lanes[background].Len()
	return owed <= wire.MaxReads+c.peer.pending.Len() || c.Fail(wire.Violation("it has more than %d reads outstanding", wire.MaxReads))
}

// respond queues the response to the frame that is being received, for the caller to fill in.
func (c *conn) respond(size int, flags wire.Flags) *transmit {
	t := c.ep.domain.transmits.get()
	t.peer, t.conn, t.frame, t.id, t.size, t.unsent = c.peer, c, wire.Response, c.Arriving(), size, size
	switch serial := c.Limits().Serial; {
	case size <= wire.SmallPayload && !serial:
		c.reply(t, answers)
	case flags&wire.Background != 0 && !serial:
		c.reply(t, background)
	default:
		c.reply(t, replies)
	}
	return t
}

func (c *conn) onRead(h *wire.Header) bool {
	if piecesLen(h) < 0 || h.Size != 0 {
		return c.Fail(wire.Violation("a read is malformed"))
	}
	if source := (borrowed{}); c.mayRespond() && c.borrow(&source, h, driver.RemoteRead) {
		t := c.respond(source.size, h.Flags)
		t.source = source
		t.from = t.source.hold(c)
	}
	return !c.Broken()
}

func (c *conn) onAtomic(h *wire.Header, operands []byte) bool {
	op, size, fetch := atomics.Op(h.Tag), h.Pieces[0].Len, h.Flags&wire.Fetch != 0
	needs, want := driver.RemoteWrite, size
	if op == atomics.Read {
		needs, want = 0, 0
	} else if op.Compares() {
		want *= 2
	}
	if fetch {
		needs |= driver.RemoteRead
	}
	if h.NPieces != 1 || size > maxAtomicSize || h.Size != want || len(operands) != int(want) || needs == 0 ||
		max(h.Tag, h.Data) > math.MaxUint8 || atomics.Check(op, atomics.Type(h.Data), int(size)) != nil {
		return c.Fail(wire.Violation("an atomic is malformed"))
	}
	var target borrowed
	if !c.mayRespond() || !c.borrow(&target, h, needs) {
		return !c.Broken()
	}
	counted := driver.RemoteWrite
	if fetch {
		t := c.respond(target.size, 0)
		t.copy, counted = bufpool.Get(target.size), driver.RemoteRead
		t.from.piece = t.copy.Bytes[:copy(t.copy.Bytes[:target.size], target.pieces[0])]
	}
	if op != atomics.Read {
		atomics.Apply(op, atomics.Type(h.Data), target.pieces[0], operands[:size], operands[size:])
	}
	target.count(counted)
	target.regions[0].written.Notify()
	return true
}

// denyAccessesTo ends the peer's accesses to a region that has closed. It calls the link.
func (c *conn) denyAccessesTo(r *region) {
	for _, x := range slices.Clone(c.transfers) {
		if x.write.has(r) {
			c.recall(x)
		}
	}
	for i := range c.lanes {
		for t := range c.lanes[i].All() {
			if t.source.has(r) {
				c.deny(t.id, wire.DeniedKey)
				t.finish(wire.DeniedKey.Denial())
			}
		}
	}
	c.Recall(func(lender session.Lender) bool {
		t, ok := lender.(*transmit)
		return ok && t.source.has(r)
	})
}

// hold keeps b's regions from closing until giveBack, and returns its memory.
func (b *borrowed) hold(c *conn) cursor {
	b.held = true
	for _, r := range b.regions[:b.n] {
		if r.users == nil {
			r.users = make(map[*conn]int)
		}
		r.users[c]++
	}
	return cursor{rest: b.pieces[:b.n]}
}

func (b *borrowed) giveBack(c *conn) {
	if !b.held {
		return
	}
	for _, r := range b.regions[:b.n] {
		if r.users[c]--; r.users[c] == 0 {
			delete(r.users, c)
			r.unused.Notify()
		}
	}
}

func (b *borrowed) has(r *region) bool { return slices.Contains(b.regions[:b.n], r) }

// count adds the access to its regions' counters, once for each counter.
func (b *borrowed) count(kind driver.Access) {
	counter := func(r *region) *queue.Counter {
		if kind == driver.RemoteWrite {
			return r.WriteCounter
		}
		return r.ReadCounter
	}
	for i, r := range b.regions[:b.n] {
		c := counter(r)
		if c != nil && !slices.ContainsFunc(b.regions[:i], func(earlier *region) bool { return counter(earlier) == c }) {
			c.Count(nil)
		}
	}
}
