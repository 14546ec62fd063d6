// Package peers knows which name is which peer, and which session is that peer's: it dials, answers, settles
// crossed dials, tells a restart from a second name, and finds a broken session another link.
//
// Everything runs under the domain's lock, unless it says otherwise.
package peers

import (
	"crypto/rand"
	"encoding/binary"
	"iter"
	"log/slog"
	"maps"
	"sync"

	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/session"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/wire"
)

// Config is what a directory is given by its endpoint.
type Config struct {
	*driver.EndpointAttr
	Transport link.Transport
	Sessions  *session.Group
	Logger    *slog.Logger
	// NewUser returns the operations' side of a new peer.
	NewUser func(*Peer) User
	// Changed says that a session has ended.
	Changed func()
}

// Directory is the peers of one endpoint.
type Directory struct {
	Config
	peers    map[*Peer]struct{}
	byRecord []*Peer // by addr.Record.Index
	sessions int
	closing  bool

	// An RDM endpoint has these.
	id        uint64
	name      string
	paths     []string
	listener  driver.Listener
	byID      map[uint64]*Peer
	byToken   map[sessionEnd]*conn // those that can resume
	rivals    map[string]*Peer     // peers that claim the name of a connected one
	greetings list.List[greeting]  // of diallers, oldest first
	dials     sync.WaitGroup
}

// New returns a directory without peers.
func New(c Config) *Directory { return &Directory{Config: c, peers: make(map[*Peer]struct{})} }

// Listen makes d an RDM endpoint's, and returns its name. It runs without the lock.
func (d *Directory) Listen() (name string, err error) {
	d.id, d.byID, d.byToken, d.rivals = Random(), make(map[uint64]*Peer), make(map[sessionEnd]*conn), make(map[string]*Peer)
	named := make(chan struct{})
	defer close(named)
	d.listener, err = d.Transport.Listen(driver.ListenAttr{
		DomainAttr: driver.DomainAttr{Logger: d.Logger},
		Source:     d.Source, Advertise: d.Advertise, Adopt: d.Adopt, MaxHandshakes: d.MaxHandshakes, Timeout: d.PeerTimeout,
	}, func(r link.Request) {
		<-named
		d.answer(r)
	})
	if err == nil {
		d.name = d.listener.Name()
		if router, ok := d.Transport.(link.Router); ok {
			d.paths = router.Paths(d.listener)
		}
	}
	return d.name, err
}

// Connected returns the one peer of a MSG endpoint, whose link has made its handshake. If it fails, it closes l.
func (d *Directory) Connected(l link.Link, name string) (*Peer, error) {
	if _, err := d.greet(l); err != nil {
		return nil, fault.New(fault.ErrUnreachable, "%w", err)
	}
	p := d.newPeer()
	p.records, p.pinned = []*addr.Record{d.AV.HoldApart(name)}, true
	c := p.start(l, nil, false)
	c.choose()
	c.open()
	return p, nil
}

// Find returns the peer that has r, or nil.
func (d *Directory) Find(r *addr.Record) *Peer {
	if r == nil || r.Index() >= len(d.byRecord) {
		return nil
	}
	return d.byRecord[r.Index()]
}

func (d *Directory) named(name string) *Peer { return d.Find(d.AV.Find(name)) }

// For returns the peer that an operation names.
func (d *Directory) For(r *addr.Record) (*Peer, error) {
	if p := d.Find(r); p != nil {
		return p, nil
	}
	if !r.Inserted() {
		return nil, fault.Invalid("the address is a source of another endpoint; insert its name to use it here")
	}
	p := d.newPeer()
	p.bind(d.AV.Hold(r.Name()))
	return p, nil
}

// Len returns the number of peers.
func (d *Directory) Len() int { return len(d.peers) }

// All yields the peers. The loop may make any be forgotten.
func (d *Directory) All() iter.Seq[*Peer] { return maps.Keys(d.peers) }

// HasSessions reports whether any has not ended.
func (d *Directory) HasSessions() bool { return d.sessions > 0 }

// Shutdown starts the goodbye of every session, and admits only the peers that transmits wait for.
func (d *Directory) Shutdown() {
	d.closing = true
	for p := range d.peers {
		for _, c := range p.conns {
			c.Shutdown()
		}
	}
}

// Disconnect stops all dials and ends all sessions.
func (d *Directory) Disconnect(cause error) {
	d.closing = true
	for g := range d.greetings.All() {
		g.close()
	}
	for p := range d.peers {
		p.User.Unreachable(cause)
		p.Disconnect(cause)
	}
}

// StopListening runs without the lock, and returns once no dial is being answered.
func (d *Directory) StopListening() error {
	if d.listener == nil {
		return nil
	}
	return d.listener.Close()
}

// Forget drops all peers, after Disconnect.
func (d *Directory) Forget() {
	for p := range d.peers {
		p.forget()
	}
}

// Wait runs without the lock, and returns once the dials that Disconnect has stopped have ended.
func (d *Directory) Wait() { d.dials.Wait() }

// Random returns an unpredictable number other than zero.
func Random() uint64 {
	for {
		token := newToken()
		if n := binary.LittleEndian.Uint64(token[:]); n != 0 {
			return n
		}
	}
}

func newToken() (t wire.Token) {
	_, _ = rand.Read(t[:]) // it cannot fail
	return t
}
