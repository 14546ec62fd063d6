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
	"github.com/go-ofi/gofabric/internal/staging"
	"github.com/go-ofi/gofabric/internal/wire"
)

// This file is the target of writes, reads and atomics.

// access is a peer's write.
type access struct {
	borrowed
	notice
}

// notice is a write's remote data.
type notice struct {
	hasData bool
	data    uint64
}

// borrowed is the memory of one access.
type borrowed struct {
	size    int
	held    bool // it keeps its regions from closing
	spans   []span
	regions []*region // each once
}

// maxSpareLen is the longest list whose memory is kept for the next operation.
const maxSpareLen = 4096

// emptied returns a list for reuse.
func emptied[T any](list []T) []T {
	if clear(list); cap(list) > maxSpareLen {
		return nil
	}
	return list[:0]
}

func (b *borrowed) emptied() borrowed {
	return borrowed{spans: emptied(b.spans), regions: emptied(b.regions)}
}

func (b *borrowed) memory() cursor { return cursor{spans: b.spans} }

func (c *conn) onList(payload []byte) bool {
	var err error
	c.listed, err = wire.AppendList(c.listed, payload)
	return err == nil || c.Fail(err)
}

// takePieces returns those of an access, and their length, or -1 if that is absurd.
func (c *conn) takePieces(h *wire.Header) (pieces []wire.Piece, total int) {
	if pieces = h.Pieces[:h.NPieces]; c.listed != nil {
		pieces, c.listed = append(c.listed, pieces...), nil
	}
	for i := range pieces {
		if pieces[i].Len > uint64(math.MaxInt-total) {
			return nil, -1
		}
		total += int(pieces[i].Len)
	}
	return pieces, total
}

// borrow checks all the pieces of an access before any is touched, and returns the domain's one record of them. If
// one fails, it denies the access and returns nil.
func (c *conn) borrow(pieces []wire.Piece, needs driver.Access) *borrowed {
	c.used = true
	d := c.ep.domain
	b := &d.borrowed
	b.size, b.spans, b.regions = 0, emptied(b.spans), emptied(b.regions)
	d.accesses++
	var r *region
	for i := range pieces {
		p := &pieces[i]
		if r == nil || r.Key != p.Key {
			r = d.regions[p.Key]
		}
		if why := r.judge(p, needs); why != 0 {
			c.deny(c.Arriving(), why)
			return nil
		}
		if r.lastAccess != d.accesses {
			r.lastAccess, b.regions = d.accesses, append(b.regions, r)
		}
		b.spans, b.size = append(b.spans, span{r, int(p.Addr), int(p.Len)}), b.size+int(p.Len)
	}
	c.ep.stats.AccessesServed++
	return b
}

func (c *conn) deny(id uint64, why wire.Reason) {
	c.ep.stats.AccessesDenied++
	c.ep.domain.logger.Debug("access denied", "peer", c.peer.Name(), "cause", why.Denial())
	c.abort(id, why)
}

func (c *conn) onWrite(h *wire.Header, payload []byte) bool {
	pieces, size := c.takePieces(h)
	if applied := h.Flags&wire.Applied != 0; size < 0 || applied && h.Size != 0 || !applied && h.Size != uint64(size) {
		return c.Fail(wire.Violation("a write has %d bytes, unlike its pieces", h.Size))
	}
	n := notice{h.Flags&wire.HasData != 0, h.Data}
	if n.hasData && !c.chargeNotice() {
		return false
	}
	needs, paced := driver.RemoteWrite, h.Flags&wire.Paced != 0 && h.Size > uint64(len(payload))
	if paced {
		needs |= driver.Device
	}
	switch target := c.borrow(pieces, needs); {
	case target == nil:
	case h.Size == uint64(len(payload)):
		into := target.memory()
		into.fill(payload)
		c.finishWrite(target, n)
	case c.mayBeginTransfer():
		x := c.beginTransfer(size)
		if x.write.notice, x.into = n, x.write.hold(c, target); paced {
			c.paceWrite(x)
		}
	}
	return !c.Broken()
}

func (c *conn) finishWrite(b *borrowed, n notice) {
	if b.count(driver.RemoteWrite); n.hasData {
		entry := c.ep.Rx.Report(nil, 0, nil)
		entry.Flags, entry.Len, entry.Data, entry.Source = cq.RemoteWrite|cq.RemoteData, b.size, n.data, c.peer.Source()
	}
	for _, r := range b.regions {
		r.written.Notify()
	}
}

// mayRespond bounds the memory that a peer can tie up by not reading. Its own cleared payloads are replies too.
func (c *conn) mayRespond(pieces int) bool {
	owed := c.lanes[answers].Len() + c.lanes[replies].Len() + c.lanes[background].Len() + c.lanes[staged].Len()
	return wire.MayRead(owed-c.peer.pending.Len()-1, pieces) || c.Fail(wire.Violation("it has too many reads outstanding"))
}

// respond queues the response to the frame that is being received, for the caller to fill in.
func (c *conn) respond(size int, flags wire.Flags, extents []staging.Extent) *transmit {
	t := c.ep.domain.transmits.get()
	t.peer, t.conn, t.frame, t.id, t.size, t.unsent = c.peer, c, wire.Response, c.Arriving(), size, size
	t.extents, t.paced = extents, flags&wire.Paced != 0 && size > 0
	switch serial := c.Limits().Serial; {
	case t.isStaged() && !serial:
		c.reply(t, background)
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
	pieces, size := c.takePieces(h)
	if size < 0 || h.Size != 0 {
		return c.Fail(wire.Violation("a read is malformed"))
	}
	if !c.mayRespond(len(pieces)) {
		return false
	}
	if source := c.borrow(pieces, driver.RemoteRead|driver.Device); source != nil {
		var extents []staging.Extent
		if slices.ContainsFunc(source.regions, (*region).onDevice) {
			extents = source.extents()
		}
		t := c.respond(size, h.Flags, extents)
		t.from = t.source.hold(c, source)
	}
	return true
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
	if !c.mayRespond(1) {
		return false
	}
	target := c.borrow(h.Pieces[:1], needs)
	if target == nil {
		return true
	}
	from, into, counted := target.memory(), target.memory(), driver.RemoteWrite
	values := from.ahead()
	scattered := len(values) < target.size
	if scattered {
		values = c.ep.domain.scratchBytes()[:target.size]
		from.read(values)
	}
	if fetch {
		t := c.respond(target.size, 0, nil)
		t.copy, counted = bufpool.Get(target.size), driver.RemoteRead
		t.from.piece = t.copy.Bytes[:copy(t.copy.Bytes, values)]
	}
	if op != atomics.Read {
		if atomics.Apply(op, atomics.Type(h.Data), values, operands[:size], operands[size:]); scattered {
			into.fill(values)
		}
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
		t := transmitOf(lender)
		return t != nil && t.source.has(r)
	})
}

// hold takes over what borrow has returned, keeps its regions from closing until giveBack, and returns its memory.
func (b *borrowed) hold(c *conn, checked *borrowed) cursor {
	*b, *checked = *checked, *b
	b.held = true
	for _, r := range b.regions {
		if r.users == nil {
			r.users = make(map[*conn]int)
		}
		r.users[c]++
	}
	return b.memory()
}

func (b *borrowed) giveBack(c *conn) {
	if !b.held {
		return
	}
	for _, r := range b.regions {
		if r.users[c]--; r.users[c] == 0 {
			delete(r.users, c)
			r.unused.Notify()
		}
	}
}

func (b *borrowed) has(r *region) bool { return slices.Contains(b.regions, r) }

// count adds the access to its regions' counters, once for each counter.
func (b *borrowed) count(kind driver.Access) {
	counted := make([]*queue.Counter, 0, wire.MaxPieces)
	for _, r := range b.regions {
		c := r.ReadCounter
		if kind == driver.RemoteWrite {
			c = r.WriteCounter
		}
		if c != nil && !slices.Contains(counted, c) {
			c.Count(nil)
			counted = append(counted, c)
		}
	}
}
