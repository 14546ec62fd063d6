package group

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
)

// joinLimit applies to a context that has no deadline.
const joinLimit = 2 * time.Minute

// Join waits for all ranks of the job, and inserts their names in the address vector of ep, which must be an
// RDM endpoint (fi_join_collective). Ranks may start in any order.
//
// If a rank is doubled or from another job, or dies, all fail with an error that names it. So they do if one
// is still missing when ctx ends, or after two minutes if ctx has no deadline.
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
	g := &Group{rank: place.Rank, size: place.Size}
	if err = g.open(ep, c.PeerTimeout); err == nil {
		err = g.join(ctx, ep, place)
	}
	if err != nil {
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
func (g *Group) open(beside *fabric.Endpoint, timeout time.Duration) (err error) {
	d := beside.Domain()
	if g.entries, err = d.OpenCQ(cq.Attr{}); err != nil {
		return err
	}
	// A rank is lost once, so there is room for every event. The rest is for strangers.
	if g.events, err = d.Fabric().OpenEQ(eq.Attr{Size: 2*g.size + 1024}); err != nil {
		return err
	}
	g.ep, err = d.OpenEndpoint(fabric.EndpointAttr{
		Source: sameHost(beside), TxCQ: g.entries, RxCQ: g.entries, EQ: g.events,
		PeerTimeout: timeout, NoGather: true, MaxPeers: max(2*g.size, 1024),
	})
	g.injectSize = beside.Info().InjectSize
	return err
}

// sameHost returns a source that ranks can reach if they can reach ep, and that is free.
func sameHost(ep *fabric.Endpoint) string {
	_, rest, _ := strings.Cut(ep.Name(), "://")
	if a, err := netip.ParseAddrPort(rest); err == nil {
		return net.JoinHostPort(a.Addr().String(), "0")
	}
	if ep.Info().Source != "" {
		return "localhost:0" // not the default, which is ep's own name
	}
	return ""
}

func (g *Group) join(ctx context.Context, ep *fabric.Endpoint, place placement) (err error) {
	host, _ := os.Hostname()
	me := &member{
		Version: version, Job: place.Job, Rank: g.rank, Size: g.size, Provider: ep.Info().Provider,
		Process: fmt.Sprintf("process %d on %s", os.Getpid(), host), names: names{ep.Name(), g.ep.Name()},
	}
	all := []names{me.names}
	if place.viaPMI {
		all, err = meetThroughPMI(ctx, place.pmiFD, me)
	} else if g.size > 1 {
		all, err = meetAtRoot(ctx, place.Root, me)
	}
	if err != nil {
		return err
	}
	g.peers = make([]peer, g.size)
	for rank := range g.peers {
		p := &g.peers[rank]
		var publicErr, privateErr error
		p.rank = rank
		p.public, publicErr = ep.AV().Insert(ctx, all[rank].Public)
		p.private, privateErr = g.ep.AV().Insert(ctx, all[rank].Private)
		if err := errors.Join(publicErr, privateErr); err != nil {
			return errorf(fabric.ErrUnreachable, "the name of rank %d cannot be used: %w", rank, err)
		}
	}
	g.startWatching()
	return g.collective(ctx, call{kind: kindJoin}, g.barrier) // which connects the neighbours
}
