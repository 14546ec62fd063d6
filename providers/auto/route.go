package auto

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

// The end that opened a session leads. It tries shm, and then verbs, and moves the session to the first that works.
// Failing both it proves the peer's other cards. While bulk flows the session is on a bond of them, and otherwise on
// one connection. Either end looks out for a card that has stopped.

// The purposes of a Join. Each bond has a number, and adds twice that to the last two.
const (
	probe = iota
	moveTo
	startBond
	joinBond
)

const (
	firstTick, tick = 10 * time.Millisecond, 100 * time.Millisecond
	// bulkBytes of chunks call for a bond, which lasts until there have been none for bondLinger.
	bulkBytes  = 1 << 20
	bondLinger = 5 * time.Second
	// flowsPerCard overcomes a cloud's cap on each flow.
	flowsPerCard = 4
	maxBonds     = 32 // in a domain
	// A connection has stopped if its peer's host owes an answer for this long, and for some round trips more.
	stoppedAfter = 600 * time.Millisecond
	// A path that has failed is tried again after so long, doubled each time.
	firstRetry, longestRetry = 250 * time.Millisecond, 4 * time.Second
)

// The log's two messages about a path.
const logUsed, logUnused = "a path is in use", "a path is not used"

var (
	errNotNow  = errors.New("the session cannot move just now")
	errUntried = errors.New("it is still being tried")
	errSpare   = errors.New("it works, and is kept for bulk and for when another card fails")
	errStopped = errors.New("a card has stopped carrying the connection")
)

// path is one of the peer's names.
type path struct {
	name, provider string
	err            error // why it is not in use
	final          bool  // it is not tried again
	proven         bool
	joins          int // under way
	retryAt        time.Time
	retry          time.Duration
}

func (p *path) due() bool { return !p.final && p.joins == 0 && !time.Now().Before(p.retryAt) }

// needsProbe waits ever longer, up to a minute, since every busy peer may have an address that a firewall closes.
func (p *path) needsProbe() bool {
	stretch := int64(p.retry / firstRetry)
	return !p.proven && time.Since(p.retryAt) > time.Duration(stretch*int64(p.retry))
}

// route implements link.Route.
type route struct {
	t       *transport
	own     *listener
	session link.Session
	paths   []*path
	near    *path // that the session has moved to, or is moving to
	nearBy  link.Link
	bond    *bond
	bonds   uint64

	ruledOut        []*path // to be logged, once the peer has a name
	timer           *time.Timer
	ticking, closed bool
	chunkBytes      uint64
	bulkAt          time.Time
	watch           flowWatch // of a link that is no bond
}

// Route implements link.Router.
func (t *transport) Route(s link.Session, own driver.Listener, theirs []string) link.Route {
	r := &route{t: t, own: own.(*listener), session: s}
	for _, name := range theirs[:min(len(theirs), maxCards+2)] {
		p := &path{name: name, err: errUntried}
		p.provider, _ = netaddr.Split(name)
		if err := r.objection(p); err != nil {
			p.err, p.final, r.ruledOut = err, true, append(r.ruledOut, p)
		}
		r.paths = append(r.paths, p)
	}
	return r
}

func (r *route) objection(p *path) error {
	ip := addressOf(p.name)
	_, shared := r.own.towards(ip)
	switch {
	case p.provider != tcp && r.own.others[p.provider] == nil:
		return fmt.Errorf("this end has no such path: %w", cmp.Or(r.own.missing[p.provider], errors.ErrUnsupported))
	case p.provider == shm || ip.IsValid() && ip == r.remote().Addr():
		return nil
	case r.t.local.Has(ip):
		return errors.New("this host has that address too")
	case !shared:
		return errors.New("no card that this endpoint may use is on its network")
	}
	return nil
}

func (r *route) Watch() {
	if r.ticking || r.closed || r.near != nil && r.session.Link() == r.nearBy {
		return
	}
	if r.ticking = true; r.timer == nil {
		r.timer = r.session.After(0, r.tick)
	} else {
		r.timer.Reset(firstTick)
	}
}

func (r *route) tick() {
	if r.ticking = false; r.closed {
		return
	}
	for _, p := range r.ruledOut {
		r.t.logger.Info(logUnused, "peer", r.session.Peer(), "path", p.name, "cause", p.err)
	}
	r.ruledOut = nil
	l := r.session.Link()
	if r.bond != nil && r.bond.closed {
		r.bond = nil
	}
	if r.near != nil && !r.session.Moving() {
		if l == r.nearBy {
			r.t.logger.Info(logUsed, "peer", r.session.Peer(), "path", r.near.name)
			return
		}
		r.failed(r.near, errNotNow)
		r.near, r.nearBy = nil, nil
	}
	if moved := r.session.ChunkBytes(); moved-r.chunkBytes >= bulkBytes {
		r.chunkBytes, r.bulkAt = moved, time.Now()
	}
	pending := r.session.Moving() || r.bond != nil
	if l != nil && !r.session.Moving() && r.session.Dialled() {
		pending = r.lead() || pending
	}
	if l != nil && r.hasStopped(l) {
		r.t.logger.Warn("a card has stopped; trying the others", "peer", r.session.Peer())
		r.session.Down(errStopped)
	}
	if r.ticking = pending || r.session.Busy(); r.ticking && time.Since(r.bulkAt) < tick {
		r.timer.Reset(firstTick)
	} else if r.ticking {
		r.timer.Reset(tick)
	}
}

// lead takes the next steps, and reports whether there will be more.
func (r *route) lead() (pending bool) {
	for _, p := range r.paths {
		if p.provider != tcp && p.due() && r.bond == nil {
			r.join(p, moveTo, r.moveNear)
		}
		if p.provider != tcp && p.joins > 0 {
			return true
		}
	}
	bulk, current := time.Since(r.bulkAt) < 2*tick, r.current()
	for _, p := range r.paths {
		switch {
		case p.provider != tcp || !p.due():
		case bulk && r.bond != nil:
			for range flowsPerCard - r.bond.flowsTo(addressOf(p.name)) {
				r.join(p, joinBond+2*r.bonds, r.bond.add)
			}
		case p != current && p.needsProbe():
			r.join(p, probe, func(link.Link) link.Sink {
				r.t.logger.Info(logUnused, "peer", r.session.Peer(), "path", p.name, "cause", errSpare)
				return nil
			})
		case p != current:
		case bulk && r.t.bonds < maxBonds && !r.t.local.Has(addressOf(p.name)):
			r.bonds++
			r.join(p, startBond+2*r.bonds, r.moveToBond)
		case r.bond != nil && time.Since(r.bulkAt) > bondLinger:
			r.join(p, moveTo, r.session.Move)
		}
		pending = pending || p.joins > 0
	}
	return pending
}

// current returns the card that the session's link, or its first, leads to.
func (r *route) current() *path {
	remote := r.remote()
	for _, p := range r.paths {
		if p.provider == tcp && addressOf(p.name) == remote.Addr() {
			return p
		}
	}
	if !remote.IsValid() || !r.session.Dialled() || len(r.paths) > maxCards+2 {
		return nil
	}
	r.paths = append(r.paths, &path{name: netaddr.Format(tcp, remote), provider: tcp}) // it is behind NAT
	return r.paths[len(r.paths)-1]
}

func (r *route) remote() (at netip.AddrPort) {
	if l := r.session.Link(); l != nil {
		at, _ = netip.ParseAddrPort(l.Path().Remote)
	}
	return at
}

func (r *route) join(p *path, purpose uint64, use func(link.Link) link.Sink) {
	p.joins++
	r.session.Join(p.name, purpose, func(l link.Link, err error) link.Sink {
		p.joins--
		if r.timer.Reset(0); err != nil {
			r.failed(p, err)
			return nil
		}
		p.proven, p.err, p.retry = true, errSpare, 0
		if p.provider != tcp {
			r.near = p
		}
		sink := use(l)
		if sink == nil && purpose != probe {
			p.retryAt = time.Now().Add(firstRetry)
		}
		return sink
	})
}

func (r *route) failed(p *path, err error) {
	first := p.retry == 0
	p.retry = min(max(2*p.retry, firstRetry), longestRetry)
	p.err, p.retryAt = err, time.Now().Add(p.retry)
	refused := errors.Is(err, fault.ErrRejected) || errors.Is(err, fault.ErrAccess) || errors.Is(err, fault.ErrInvalid)
	p.final = !p.proven && refused || p.provider != tcp && (fault.NothingListens(err) || p.retry == longestRetry)
	log := r.t.logger.Warn
	if p.provider == shm && !r.t.local.Has(r.remote().Addr()) {
		log = r.t.logger.Info
		if fault.NothingListens(err) {
			p.err = errors.New("the peer is on another host, or in another container")
		}
	}
	if first {
		log(logUnused, "peer", r.session.Peer(), "path", p.name, "cause", p.err)
	}
}

// frames hides that a link can reach memory, since a Remote has shm's handle and not its own.
type frames struct{ link.Link }

func (r *route) moveNear(l link.Link) link.Sink {
	if r.near.provider != shm {
		l = frames{l}
	}
	r.nearBy = l
	return r.session.Move(l)
}

func (r *route) moveToBond(l link.Link) link.Sink {
	first, ok := l.(link.Flow)
	if !ok || r.session.Moving() {
		return nil
	}
	b := &bond{t: r.t, peer: r.session.Peer(), limits: l.Limits()}
	if r.session.Move(b) == nil {
		return nil
	}
	r.bond = b
	r.t.bonds++
	return b.add(first)
}

func (r *route) Joined(l link.Link, name string, purpose uint64) (sink link.Sink, err error) {
	provider, _ := netaddr.Split(name)
	seen := l.Path()
	_, isFlow := l.(link.Flow)
	if listed := slices.Contains(r.own.paths, name); isFlow != (provider == tcp) || !listed && !isFlow ||
		listed && provider != shm && addressOf(seen.Local) != addressOf(name) {
		return nil, fmt.Errorf("this is not the way to %s", name)
	}
	var by *path
	for _, p := range r.paths {
		if p.provider == provider && (provider != tcp || addressOf(p.name) == addressOf(seen.Remote)) {
			p.proven, p.err, by = true, errSpare, p
		}
	}
	switch r.Watch(); {
	case purpose == probe:
		return nil, nil //nolint:nilnil // it has done its job
	case r.session.Moving() && purpose != joinBond+2*r.bonds:
	case purpose == moveTo && isFlow:
		sink = r.session.Move(l)
	case purpose == moveTo && by != nil:
		r.near = by
		sink = r.moveNear(l)
	case purpose%2 == startBond%2:
		r.bonds, sink = purpose/2-1, r.moveToBond(l)
	case purpose == joinBond+2*r.bonds && r.bond != nil:
		sink = r.bond.add(l)
	}
	if sink == nil {
		err = errNotNow
	}
	return sink, err
}

// hasStopped is called at each tick.
func (r *route) hasStopped(l link.Link) bool {
	if b, ok := l.(*bond); ok {
		return b.hasStopped(len(r.Others()) > 0)
	}
	flow, ok := l.(link.Flow)
	return ok && len(r.Others()) > 0 && r.watch.hasStopped(flow)
}

func (r *route) Others() (names []string) {
	spare := false
	for _, p := range r.paths {
		if p.provider == tcp && p.proven {
			names, spare = append(names, p.name), spare || p.name != r.session.Peer()
		}
	}
	if !spare {
		return nil
	}
	return names
}

func (r *route) Paths(current link.Path) (all []link.Path) {
	l := r.session.Link()
	current.Provider = tcp
	if r.near != nil && l == r.nearBy {
		if current.Provider = r.near.provider; current.Provider == shm { // whose links have no addresses
			current.Local, current.Remote = r.own.others[shm].Name(), r.near.name
		}
	}
	if b, ok := l.(*bond); ok {
		all = b.paths()
	} else {
		all = []link.Path{current}
	}
	for _, p := range r.paths {
		listed := func(in link.Path) bool {
			return in.Provider == p.provider && (p.provider != tcp || addressOf(in.Remote) == addressOf(p.name))
		}
		err := p.err
		switch {
		case slices.ContainsFunc(all, listed):
			continue
		case current.Provider != tcp && !p.final:
			err = fmt.Errorf("%s is faster", current.Provider)
		case p == r.near:
			err = errUntried
		case errors.Is(err, errUntried) && !r.session.Dialled():
			err = errors.New("the peer, which chooses, has not reached this end that way")
		}
		all = append(all, link.Path{PathStats: driver.PathStats{Provider: p.provider, Remote: p.name, Err: err}})
	}
	return all
}

func (r *route) Close() {
	if r.closed = true; r.timer != nil {
		r.timer.Stop()
	}
}

// flowWatch notices a connection whose packets no longer get through.
type flowWatch struct {
	flow         link.Flow
	acknowledged uint64
	ticks        int
	since        time.Time
}

func (w *flowWatch) hasStopped(flow link.Flow) bool {
	awaited, acknowledged := flow.Awaited()
	if !awaited || acknowledged != w.acknowledged || flow != w.flow {
		*w = flowWatch{flow: flow, acknowledged: acknowledged, since: time.Now()}
		return false
	}
	// If a full queue of this host has dropped a flow's only packet, the kernel would wait 200 ms, and so would its bond.
	flow.Nudge()
	w.ticks++ // the time alone could be this process's own pause
	return w.ticks >= 3 && time.Since(w.since) > stoppedAfter+8*flow.Path().RTT
}
