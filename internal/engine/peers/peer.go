package peers

import (
	"iter"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

// User is the operations' side of a peer.
type User interface {
	// NewSession returns a session with this peer that has been through Init.
	NewSession(limits link.Limits) *session.Session
	// Wanted returns the name that the oldest transmit which waits for a session was posted to, or nil, and since
	// when it has waited.
	Wanted() (r *addr.Record, since time.Time)
	// Sending reports whether any transmit has not completed, and Idle whether nothing at all depends on the peer.
	Sending() bool
	Idle() bool
	// Dialling says that a new effort to reach the peer begins, and Unreachable that one has failed.
	Dialling()
	Unreachable(err error)
	// Refused says that an attempt was turned away at once, though the effort goes on.
	Refused(err error)
	// Absorb takes over all that other has, which has turned out to be the same peer.
	Absorb(other User)
	// Split hands over what was posted for a name that is now another's.
	Split(r *addr.Record, to User)
	// Forgotten says that no name leads here any more.
	Forgotten()
}

// Peer is another endpoint, under all the names that are known to reach it. It outlives its sessions.
type Peer struct {
	User    User
	dir     *Directory
	records []*addr.Record // held; never empty once it is in use

	id        uint64 // while it has conns
	principal string
	knownGo   bool
	current   *conn   // the one that transmits take
	conns     []*conn // that, and those that are not chosen yet, only answer, or are saying goodbye
	effort    *effort // to open a session
	busy      int     // while it is not zero, the peer is neither dialled nor forgotten
	gaveUp    wire.Token
	claims    []string // its keys in Directory.rivals
	pinned    bool     // it is a MSG endpoint's
}

func (d *Directory) newPeer() *Peer {
	p := &Peer{dir: d}
	p.User = d.NewUser(p)
	d.peers[p] = struct{}{}
	return p
}

// Record returns the name that the user knows p by, if there is one.
func (p *Peer) Record() *addr.Record {
	if len(p.records) > 1 {
		for _, r := range p.records {
			if r.Inserted() {
				return r
			}
		}
	}
	return p.records[0]
}

// Source returns that name's handle.
func (p *Peer) Source() av.Addr { return av.Addr(p.Record().Handle()) }

// Name returns that name.
func (p *Peer) Name() string { return p.Record().Name() }

// IsDialling reports whether a session is being sought.
func (p *Peer) IsDialling() bool { return p.effort != nil }

// DialFailure returns how the last attempt of that effort ended, or nil.
func (p *Peer) DialFailure() error {
	if p.effort == nil {
		return nil
	}
	return p.effort.cause
}

// Disconnect stops the dials, and ends the sessions.
func (p *Peer) Disconnect(cause error) {
	p.stopDialling()
	p.endSessions(cause)
}

// IsConnecting reports whether a session is being sought, or has yet to open.
func (p *Peer) IsConnecting() bool { return p.effort != nil || p.current != nil && !p.current.IsOpen() }

// Sessions yields those that have not ended.
func (p *Peer) Sessions() iter.Seq[*session.Session] {
	return func(yield func(*session.Session) bool) {
		for _, c := range p.conns {
			if !yield(c.Session) {
				return
			}
		}
	}
}

// bind gives p a record that is held for it.
func (p *Peer) bind(r *addr.Record) {
	d := p.dir
	if missing := r.Index() + 1 - len(d.byRecord); missing > 0 {
		d.byRecord = append(d.byRecord, make([]*Peer, missing)...)
	}
	d.byRecord[r.Index()] = p
	p.records = append(p.records, r)
}

func (p *Peer) unbind(r *addr.Record) {
	p.dir.byRecord[r.Index()] = nil
	p.records = slices.DeleteFunc(p.records, func(other *addr.Record) bool { return other == r })
}

// Removed says that the user has removed one of p's names.
func (p *Peer) Removed(r *addr.Record) {
	if p.unbind(r); len(p.records) == 0 || len(p.conns) > 0 {
		p.bind(p.dir.AV.Hold(r.Name())) // its messages still need a source, and the name may be inserted again
	}
	p.ForgetIfIdle()
}

// claim binds a name from a hello to p, which has a session. If another connected peer has that name, it has
// restarted or is behind another NAT. A verified name proves the former; else time will tell.
func (p *Peer) claim(name string, verified bool) {
	d := p.dir
	other := d.named(name)
	if other != nil && other != p && verified {
		other.endSessions(errReplaced)
		other = d.named(name)
	}
	switch {
	case other == nil:
		p.bind(d.AV.Hold(name))
	case other == p:
	case len(other.conns) == 0:
		other.keepOnly(name)
		p.absorb(other)
	default:
		p.standApart(name)
		if d.rivals[name] = p; !slices.Contains(p.claims, name) {
			p.claims = append(p.claims, name)
		}
		for _, c := range other.conns {
			c.Probe()
		}
	}
}

// standApart gives p a handle that no Insert leads to, if it has no other.
func (p *Peer) standApart(name string) {
	if len(p.records) == 0 {
		p.bind(p.dir.AV.HoldApart(name))
	}
}

// yieldToRival hands p, which has lost its last session, to a peer that has claimed its name.
func (p *Peer) yieldToRival() (yielded bool) {
	d := p.dir
	for _, r := range p.records {
		if rival := d.rivals[r.Name()]; rival != nil && rival != p && r == d.AV.Find(r.Name()) {
			delete(d.rivals, r.Name())
			p.keepOnly(r.Name())
			rival.absorb(p)
			return true
		}
	}
	return false
}

// keepOnly splits off p's other names. With its session gone, they may no longer reach one endpoint.
func (p *Peer) keepOnly(names ...string) {
	if len(p.records) < 2 {
		return
	}
	for _, r := range slices.Clone(p.records) {
		if slices.Contains(names, r.Name()) {
			continue
		}
		p.unbind(r)
		split := p.dir.newPeer()
		split.bind(r)
		p.User.Split(r, split.User)
		split.ForgetIfIdle()
	}
}

// absorb makes other, which has no session, one with p.
func (p *Peer) absorb(other *Peer) {
	other.stopDialling()
	delete(p.dir.peers, other)
	for _, r := range other.records {
		p.bind(r)
	}
	p.User.Absorb(other.User)
	other.User.Forgotten()
}

// ForgetIfIdle drops a peer that nothing depends on, and that the user cannot name.
func (p *Peer) ForgetIfIdle() {
	if len(p.conns)+p.busy == 0 && p.effort == nil && !p.pinned && !p.Record().Inserted() && p.User.Idle() {
		p.forget()
	}
}

// forget leaves p its records, for the errors and entries that still name it.
func (p *Peer) forget() {
	d := p.dir
	if _, known := d.peers[p]; !known {
		return
	}
	delete(d.peers, p)
	for _, r := range p.records {
		if !p.pinned {
			d.byRecord[r.Index()] = nil
		}
		d.AV.Release(r)
	}
	p.User.Forgotten()
}
