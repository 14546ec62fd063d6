package engine

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/fault"
)

// When a session ends, its peer has seen a prefix of what was sent. Nothing later may follow the gap until the
// program knows of it.

var errMayBeLost = errors.New("transmit(s) may not have arrived")

// trouble is what has gone wrong with a peer.
type trouble struct {
	lost       error // a loss that no directed receive has been told of
	lostBefore bool
	unreported gap
	failing    *failure // while its transmits are being failed together

	unfenced   error  // a denial that the next fence is to fail with
	lateDenial uint64 // the place in the TxCQ of the newest entry for one
	overrun    error  // failures have filled the TxCQ, so transmits that need no slot are refused
}

// gap is a loss that the program has not been told of.
type gap struct {
	err   error
	entry uint64 // the place in the TxCQ of the first entry that tells of it, or 0
}

// failure is one round of transmits that fail for one cause.
type failure struct {
	failed      int // that get an error of their own
	unconfirmed int // that were reported sent
	injects     int // that share an entry
	told        bool
	entry       uint64
}

// tally counts failures, and keeps the first cause.
type tally struct {
	count int
	cause error
}

func (t *tally) add(n int, cause error) {
	if t.count += n; t.cause == nil && n > 0 {
		t.cause = cause
	}
}

// newestEntry returns the place of the TxCQ's newest entry, which has been read once so many have been taken.
func (e *endpoint) newestEntry() uint64 { return e.Tx.CQ.Taken() + uint64(e.Tx.CQ.Len()) }

func (p *peer) untroubled() bool { return p.unreported.err == nil && p.overrun == nil }

// takeUnreported returns the error that the next transmit is to end with, which tells the program.
func (p *peer) takeUnreported() error {
	g := p.unreported
	if p.unreported = (gap{}); g.entry != 0 && p.ep.Tx.CQ.Taken() >= g.entry {
		return nil
	}
	return g.err
}

func (p *peer) takeUnfenced() error {
	err := fault.New(p.unfenced, "that was an earlier access, which this fence was to follow")
	p.unfenced = nil
	return err
}

// failTogether runs fail, which fails transmits with err, and then sees to it that the program hears of them.
func (p *peer) failTogether(err error, fail func()) {
	e, f := p.ep, new(failure)
	p.failing = f
	fail()
	p.failing = nil
	if f.injects > 0 {
		entry := e.Tx.Report(nil, 0, e.wrap("inject", p, fault.New(err, "%d %w", f.injects, errMayBeLost)))
		entry.Flags, entry.Source, f.entry = cq.Send, p.Source(), cmp.Or(f.entry, e.newestEntry())
	}
	if f.failed+f.unconfirmed == 0 {
		return
	}
	p.waiters.Failures, p.waiters.Err, f.told = p.waiters.Failures+1, err, f.told || p.waiters.Awaited()
	p.waiters.Notify()
	if !f.told {
		p.unreported = gap{fault.New(err, "%d earlier %w, so this one was not sent", f.failed+f.unconfirmed, errMayBeLost), f.entry}
		if p.conn != nil {
			p.conn.Block()
		}
	}
}

// givenUp reports whether a transmit's error is of its own making, and so no loss.
func givenUp(err error) bool {
	return errors.Is(err, fault.ErrCanceled) || errors.Is(err, fault.ErrAborted)
}

// countLoss is for a transmit that fails with others, but whose caller must wait for its memory, as while a device
// copies it. Neither a later transmit nor Close may overlook it meanwhile.
func (t *transmit) countLoss(err error) {
	p, e := t.peer, t.peer.ep
	if err == nil || givenUp(err) || t.lost {
		return
	}
	if t.lost = true; e.closing {
		e.undelivered.add(1, e.wrap(t.kind.String(), p, err))
	}
	p.failing.failed++
	p.failing.told = p.failing.told || t.call != nil
}

// reportFailure answers the caller of a transmit that has failed.
func (t *transmit) reportFailure(err error) {
	p, e := t.peer, t.peer.ep
	f, inject := p.failing, t.flags&injected == injected && t.call == nil
	if givenUp(err) || t.lost {
		f = nil
	}
	if (f != nil || errors.Is(err, fault.ErrUnsupported)) && (inject || e.closing) {
		e.undelivered.add(1, err)
	}
	if f != nil {
		if f.failed++; t.reported && t.number > t.conn.Acked() {
			f.unconfirmed--
		}
		if inject && t.entry.Token == nil {
			if f.injects++; e.Tx.Counter != nil {
				e.Tx.Counter.Count(err)
			}
			return
		}
	}
	if t.call == nil && t.flags&driver.NoCompletion != 0 && e.Tx.CQ.Full() && errors.Is(err, fault.ErrAccess) {
		if p.overrun = fault.New(t.err, "that was an earlier access, and such failures have filled the TxCQ; read it"); p.conn != nil {
			p.conn.Block()
		}
	}
	switch t.report(err); {
	case t.lost && t.call == nil && p.unreported.err != nil:
		p.unreported.entry = cmp.Or(p.unreported.entry, e.newestEntry())
	case f == nil:
	case t.call != nil:
		f.told = true
	default:
		f.entry = cmp.Or(f.entry, e.newestEntry())
	}
}

func failAll(err error, stages ...*stage) {
	for _, s := range stages {
		for s.Len() > 0 {
			s.First().finish(err)
		}
	}
}

// Unreachable implements peers.User.
func (p *peer) Unreachable(err error) {
	p.failTogether(err, func() { failAll(err, &p.waiting, &p.queue) })
	p.endConnects(err)
	if p.needed = (time.Time{}); p.conn != nil {
		return
	}
	if p.dropTombstones(); p.lostBefore { // no reply will come; a peer that was never there may only be late
		for _, r := range directedAt(p) {
			r.fail(err)
		}
	}
}

// PeerClosing implements session.Handler.
func (c *conn) PeerClosing() {
	p := c.peer
	p.failTogether(session.ErrPeerClosed, func() {
		if failAll(session.ErrPeerClosed, &c.requesting); p.conn == c {
			failAll(session.ErrPeerClosed, &p.waiting, &p.queue)
		}
	})
	c.refusing = true
}

// Retired implements session.Handler.
func (c *conn) Retired() {
	if c.peer.conn == c {
		c.peer.lose(session.ErrPeerClosed, true)
	}
}

// Ended implements session.Handler.
func (c *conn) Ended(err error, clean bool) {
	e, p := c.ep, c.peer
	c.lent = false
	c.window.Close()
	c.setStarved(false)
	e.inbox.easeStarved()
	p.failTogether(err, func() {
		c.failTransmits(err)
		if p.conn == c && !c.refusing {
			failAll(err, &p.waiting, &p.queue)
		}
	})
	if c.failArrivals(err); p.conn == c {
		p.lose(err, clean)
	}
}

// failTransmits fails those that have started, and accounts for those that were reported sent.
func (c *conn) failTransmits(err error) {
	f := c.peer.failing
	f.unconfirmed = c.Unconfirmed()
	c.DropLoans(err)
	for _, x := range slices.Clone(c.transfers) {
		if x.message == nil {
			c.endTransfer(x)
		}
	}
	failAll(err, &c.awaiting, &c.reading, &c.departing, &c.requesting)
	for i := range c.lanes {
		failAll(err, &c.lanes[i])
	}
	if c.ep.undelivered.add(f.unconfirmed, c.ep.wrap("send", c.peer, err)); c.lastInject > c.Acked() {
		f.injects += f.unconfirmed
	}
}

func byTakersAge(a, b *message) int { return cmp.Compare(a.taker.Age, b.taker.Age) }

// failArrivals drops the messages that are not whole. Their receives go last, so that none takes another of them.
// One from any sender is not this sender's to fail, so it goes back to its place.
func (c *conn) failArrivals(err error) {
	var takers []*receive
	for _, m := range slices.SortedFunc(c.matched.All(), byTakersAge) {
		takers = append(takers, m.part())
	}
	for m := range c.peer.messages.All() {
		if m.conn == c {
			m.lose(err)
		}
	}
	for _, r := range takers {
		if r.canceled == nil && (r.from != nil || r.multi != nil || r.box.owner.only != nil) {
			r.finish(err)
		} else {
			r.putBack(err)
		}
	}
	c.unhide()
}

// lose tells the user that p's session has gone.
func (p *peer) lose(err error, clean bool) {
	e := p.ep
	// One that only looked in, as a health check does, is none of the program's business.
	stranger := !p.conn.used && p != e.only && !p.Record().Inserted() && p.directed.Len() == 0
	p.conn, p.lostBefore, p.unfenced = nil, true, nil
	if p.dropTombstones(); e.closing || stranger {
		return
	}
	if !clean {
		e.stats.Losses++
		e.domain.logger.Warn("connection lost", "peer", p.Name(), "cause", err)
	}
	event := eq.Event{Kind: eq.PeerLost, Addr: p.Source(), Peer: p.Name(), Err: e.wrap("connection to", p, err)}
	if p == e.only {
		event.Kind, e.ended = eq.Shutdown, err
		if clean {
			event.Err, e.ended = nil, io.EOF
		}
		if e.inbox.owner == e {
			e.inbox.failPosted(e.ended)
		}
	} else {
		p.lost = err
		for _, r := range directedAt(p) {
			r.unpost()
			p.lost = err
			p.tellOfLoss(r)
		}
	}
	e.Events.Raise(event)
}

// tellOfLoss fails a directed receive that no message matches. A loss is remembered until one has been told with
// all of the peer's messages read, so that it cannot slip between two receives; and no longer, since the peer may return.
func (p *peer) tellOfLoss(r *receive) {
	r.finish(p.lost)
	if p.messages.Len() == 0 && p.Record().Inserted() {
		p.lost = nil
	}
}
