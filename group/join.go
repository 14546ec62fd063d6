package group

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
)

// joinLimit applies to a context that has no deadline.
const joinLimit = 2 * time.Minute

// Join waits for all ranks of the job, and inserts their names in the address vector of ep, which must be an
// RDM endpoint (fi_join_collective). Ranks may start in any order.
//
// If a rank is doubled or dies, all fail with a [Failure] that names it. So they do if one is still missing when ctx
// ends, or after two minutes if ctx has no deadline. Meanwhile the domain's log says who is missing. A process of
// another job is turned away, and fails alone.
func Join(ctx context.Context, ep *fabric.Endpoint, c Config) (*Group, error) {
	if err := checkEndpoint(ctx, ep); err != nil {
		return nil, err
	}
	place, err := c.resolve(os.Getenv)
	if err != nil {
		return nil, err
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, joinLimit)
		defer cancel()
	}
	j, beside := &job{rank: place.Rank, bigEndian: binary.NativeEndian.Uint16([]byte{0, 1}) == 1}, siteBeside(ctx, ep)
	if err = j.open(ep.Domain(), beside, place); err == nil {
		err = j.meet(ctx, ep, beside, place)
	}
	if err != nil {
		j.discard()
		return nil, err
	}
	g := j.firstGroup()
	if err := g.connect(ctx, kindJoin); err != nil {
		_ = g.Close()
		return nil, err
	}
	return g, nil
}

func checkEndpoint(ctx context.Context, ep *fabric.Endpoint) error {
	const needed = fabric.CapMsg | fabric.CapTagged | fabric.CapDirectedRecv
	switch {
	case ctx == nil || ep.Name() == "":
		return errorf(fabric.ErrInvalid, "Join needs a context and an open endpoint")
	case ep.Info().Type != fabric.RDM:
		return errorf(fabric.ErrInvalid, "Join needs an RDM endpoint, not a %v one", ep.Info().Type)
	case needed&^ep.Info().Caps != 0:
		return errorf(fabric.ErrUnsupported, "provider %s lacks the capability %v; ask for it in Hints.Caps",
			ep.Info().Provider, needed&^ep.Info().Caps)
	}
	return nil
}

// open makes the private endpoint. It shares the application's domain, so waiting on either serves both.
func (j *job) open(d *fabric.Domain, at site, place placement) (err error) {
	if j.completions.queue, err = d.OpenCQ(cq.Attr{Size: math.MaxInt32}); err != nil { // the groups' windows bound it
		return err
	}
	// A rank is lost once, so there is room for every event. The rest is for strangers.
	if j.events, err = d.Fabric().OpenEQ(eq.Attr{Size: 2*place.Size + 1024}); err != nil {
		return err
	}
	attr := fabric.EndpointAttr{
		Source: at.source, Advertise: at.advertise, TxCQ: j.completions.queue, RxCQ: j.completions.queue, EQ: j.events,
		PeerTimeout: place.PeerTimeout, NoGather: true, MaxPeers: max(2*place.Size, 1024),
	}
	if j.ep, err = d.OpenEndpoint(attr); err != nil {
		return err
	}
	if v := place.venue; v.port != 0 && len(v.spares) == 0 && int(socketOf(j.ep.Name()).Port()) == v.port {
		// The root may be about to need that port. While it is held, the next endpoint gets another. Within a range,
		// that third port could be the last one free, and the root takes a spare instead.
		if other, err := d.OpenEndpoint(attr); err == nil {
			_ = j.ep.Close()
			j.ep = other
		}
	}
	j.injectSize, j.staged = j.ep.Info().InjectSize, j.ep.Info().Provider == "shm"
	return nil
}

// discard closes what open has made.
func (j *job) discard() {
	if j.ep != nil {
		_ = j.ep.Close()
	}
	if j.events != nil {
		_ = j.events.Close()
	}
	if j.completions.queue != nil {
		_ = j.completions.queue.Close()
	}
}

// meet finds the other ranks.
func (j *job) meet(ctx context.Context, ep *fabric.Endpoint, at site, place placement) (err error) {
	host, _ := os.Hostname()
	me := &member{
		Version: version, Job: place.Job, Rank: place.Rank, Size: place.Size, Provider: ep.Info().Provider,
		contact: contact{ep.Name(), j.ep.Name(), Process{host, os.Getpid()}}, Anywhere: at.anywhere,
	}
	all, domain := []contact{me.contact}, ep.Domain().Attr()
	if place.viaPMI {
		all, err = meetThroughPMI(ctx, place.pmiFD, me, domain.Logger)
	} else if place.Size > 1 {
		all, err = (&meeting{me, place.venue, domain.TLS, domain.Logger}).attend(ctx)
	}
	if err != nil {
		return err
	}
	j.peers, j.byAddr = make([]peer, len(all)), make(map[av.Addr]*peer, len(all))
	for rank, c := range all {
		p := &j.peers[rank]
		var publicErr, privateErr error
		p.rank, p.process = rank, c.Process
		p.public, publicErr = ep.AV().Insert(ctx, c.Public)
		p.private, privateErr = j.ep.AV().Insert(ctx, c.Private)
		if err := errors.Join(publicErr, privateErr); err != nil {
			return errorf(fabric.ErrUnreachable, "the name of rank %d cannot be used: %w", rank, err).at(p)
		}
		j.byAddr[p.private] = p
	}
	return nil
}

// firstGroup returns the group of all ranks.
func (j *job) firstGroup() *Group {
	j.groups = make(map[uint16]*communicator)
	j.world, _ = j.newGroup(0) // nothing can have broken the job yet
	seats := make([]seat, len(j.peers))
	for rank := range seats {
		seats[rank].peer = &j.peers[rank]
	}
	j.world.seat(seats)
	j.startWatching()
	return &Group{communicator: j.world}
}
