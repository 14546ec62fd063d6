//go:build linux

package workload

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all" // a Spec names any of them
)

func (s Spec) anyPort() string { return s.ClientHost + ":0" }

// open returns an endpoint in a domain of its own.
func (s *session) open(ctx context.Context, spec Spec, source string) (*fabric.Endpoint, error) {
	if spec.AnyCard {
		source = source[strings.LastIndexByte(source, ':'):]
	}
	infos, err := fabric.GetInfo(ctx, fabric.Hints{Provider: spec.Provider, Source: source})
	if err != nil {
		return nil, err
	}
	var attr fabric.DomainAttr
	if spec.Encrypted {
		if attr.TLS, err = spec.Identity.config(); err != nil {
			return nil, err
		}
	}
	f, err := fabric.OpenFabric(infos[0])
	if err != nil {
		return nil, err
	}
	s.keep(f)
	domain, err := f.OpenDomain(attr)
	if err != nil {
		return nil, err
	}
	ep, err := domain.OpenEndpoint(fabric.EndpointAttr{})
	if err == nil {
		s.keep(ep)
	}
	return ep, err
}

func (s *session) openEndpoint(ctx context.Context, spec Spec, ready func()) error {
	meet := s.meetServer
	if spec.Server {
		meet = func(ctx context.Context, spec Spec) (peer, error) { return s.meetClient(ctx, spec, ready) }
	}
	p, err := meet(ctx, spec)
	if err != nil {
		return err
	}
	for lane := range spec.Lanes {
		switch spec.Carrier {
		case Blocking:
			s.channels = append(s.channels, &blocking{p})
		case Tagged:
			s.channels = append(s.channels, &tagged{p, uint64(lane)})
		default:
			s.channels = append(s.channels, newPosted(p, spec))
		}
	}
	return nil
}

// meetClient waits for the client, and then for the idle peers, whose memory it measures.
func (s *session) meetClient(ctx context.Context, spec Spec, ready func()) (peer, error) {
	ep, err := s.open(ctx, spec, spec.Addr)
	if err != nil {
		return peer{}, err
	}
	ready()
	hello, err := ep.Recv(ctx, make([]byte, 1), av.Any)
	if err != nil {
		return peer{}, err
	}
	before, err := residentKiB()
	if err == nil {
		err = ep.Send(ctx, hello.Buf, hello.Source)
	}
	for i := 0; i < spec.IdlePeers && err == nil; i++ {
		var other cq.Entry
		if other, err = ep.Recv(ctx, hello.Buf, av.Any); err == nil {
			err = ep.Send(ctx, other.Buf, other.Source)
		}
	}
	if err == nil && spec.IdlePeers > 0 {
		var after float64
		after, err = residentKiB()
		s.peerKiB = (after - before) / float64(spec.IdlePeers)
	}
	return peer{ctx, ep, hello.Source}, err
}

func (s *session) meetServer(ctx context.Context, spec Spec) (peer, error) {
	ep, err := s.open(ctx, spec, spec.anyPort())
	if err != nil {
		return peer{}, err
	}
	p, err := greet(ctx, ep, spec.Addr)
	if err == nil && spec.IdlePeers > 0 {
		spec.Provider = cmp.Or(spec.IdleProvider, spec.Provider)
		_, err = s.greetFromMany(ctx, spec, spec.IdlePeers)
	}
	return p, err
}

// greetFromMany connects endpoints that share a new domain and a receive queue.
func (s *session) greetFromMany(ctx context.Context, spec Spec, count int) ([]peer, error) {
	owner, err := s.open(ctx, spec, spec.anyPort())
	if err != nil {
		return nil, err
	}
	peers := make([]peer, count)
	for i := range peers {
		ep, err := owner.Domain().OpenEndpoint(fabric.EndpointAttr{Source: spec.anyPort(), RxCQ: owner.RxCQ()})
		if err != nil {
			return nil, err
		}
		s.keep(ep)
		if peers[i], err = greet(ctx, ep, spec.Addr); err != nil {
			return nil, err
		}
	}
	return peers, nil
}

// greet makes one round trip, so that the connection stands.
func greet(ctx context.Context, ep *fabric.Endpoint, server string) (peer, error) {
	addr, err := ep.AV().Insert(ctx, server)
	hello := make([]byte, 1)
	if err == nil {
		err = ep.Send(ctx, hello, addr)
	}
	if err == nil {
		_, err = ep.Recv(ctx, hello, addr)
	}
	return peer{ctx, ep, addr}, err
}

// A peer is the other end, as an endpoint sees it.
type peer struct {
	ctx  context.Context
	ep   *fabric.Endpoint
	addr av.Addr
}

type blocking struct{ peer }

func (b *blocking) send(buf []byte) error { return b.ep.Send(b.ctx, buf, b.addr) }

func (b *blocking) recv(buf []byte) error {
	_, err := b.ep.Recv(b.ctx, buf, av.Any)
	return err
}

type tagged struct {
	peer
	tag uint64
}

func (t *tagged) send(buf []byte) error {
	_, err := t.ep.Do(t.ctx, &fabric.Op{Kind: fabric.OpSendTagged, Peer: t.addr, Buf: buf, Tag: t.tag})
	return err
}

func (t *tagged) recv(buf []byte) error {
	_, err := t.ep.Do(t.ctx, &fabric.Op{Kind: fabric.OpRecvTagged, Buf: buf, Tag: t.tag})
	return err
}

// posted polls for the completion of every operation. It injects nothing.
type posted struct {
	peer
	ahead, waiting int // receives: how many to post at once, and how many are left
	entry          [1]cq.Entry
}

func newPosted(p peer, s Spec) *posted {
	if s.Pattern == Stream && s.Server {
		return &posted{peer: p, ahead: Window}
	}
	return &posted{peer: p, ahead: 1}
}

func (p *posted) send(buf []byte) error {
	err := p.ep.PostSend(buf, p.addr, nil)
	for errors.Is(err, fabric.ErrAgain) {
		err = p.ep.PostSend(buf, p.addr, nil)
	}
	if err != nil {
		return err
	}
	return p.complete(p.ep.TxCQ())
}

func (p *posted) recv(buf []byte) error {
	if p.waiting == 0 {
		for ; p.waiting < p.ahead; p.waiting++ {
			if err := p.ep.PostRecv(buf, av.Any, nil); err != nil {
				return err
			}
		}
	}
	p.waiting--
	return p.complete(p.ep.RxCQ())
}

func (p *posted) complete(q *cq.Queue) error {
	for {
		if n, err := q.Poll(p.entry[:]); err != nil {
			return err
		} else if n > 0 {
			return p.entry[0].Err
		}
	}
}
