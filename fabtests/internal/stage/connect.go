package stage

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"strconv"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// Attr fills in the suite's own defaults.
func (s *Side) Attr(a fabric.EndpointAttr) fabric.EndpointAttr {
	a.PeerTimeout = cmp.Or(a.PeerTimeout, s.Scale(PeerTimeout))
	return a
}

// Open opens an RDM or DGRAM endpoint that has no peer yet.
func (s *Side) Open(a fabric.EndpointAttr) *End { return s.OpenIn(s.Domain, a) }

// OpenIn is Open in another domain.
func (s *Side) OpenIn(d *fabric.Domain, a fabric.EndpointAttr) *End {
	return s.Wrap(d.OpenEndpoint(s.Attr(a)))
}

// Wrap takes the result of a call that opens an endpoint.
func (s *Side) Wrap(ep *fabric.Endpoint, err error) *End {
	s.OK(err)
	e := &End{Endpoint: ep, To: ep.PeerAddr(), side: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ends = append(s.ends, e)
	return e
}

// Listen opens a listener on B, and returns its name on both sides. A's listener is nil.
func (s *Side) Listen(a fabric.ListenAttr) (l *fabric.Listener, name string) {
	name = FromB(s, func() string {
		var err error
		l, err = s.Fabric.Listen(a)
		s.OK(err)
		return l.Name()
	})
	return l, name
}

// Dial connects to a listener that will accept.
func (s *Side) Dial(name string, a fabric.EndpointAttr) *End {
	ep, _, err := s.Domain.Dial(s.Ctx, name, nil, s.Attr(a))
	return s.Wrap(ep, err)
}

// Accept accepts the listener's next request.
func (s *Side) Accept(l *fabric.Listener, a fabric.EndpointAttr) *End {
	request, err := l.Next(s.Ctx)
	s.OK(err)
	return s.Wrap(s.Domain.Accept(request, nil, s.Attr(a)))
}

// Pair is Connect with default attributes.
func (s *Side) Pair() *End { return s.Connect(fabric.EndpointAttr{}) }

// Connect is a step that gives each side an endpoint whose To is the other's. On MSG, A dials B. On the
// other types nothing has been sent yet.
func (s *Side) Connect(a fabric.EndpointAttr) (e *End) {
	if s.Info.Type != fabric.MSG {
		e = s.Open(a)
		e.To = e.Insert(Swap(s, e.Name()))
		s.Sync()
		return e
	}
	l, name := s.Listen(fabric.ListenAttr{Source: a.Source})
	s.Both(func() { e = s.Dial(name, a) }, func() {
		a.Source = ""
		e = s.Accept(l, a)
	})
	return e
}

// Insert inserts a name.
func (e *End) Insert(name string) av.Addr {
	a, err := e.AV().Insert(e.side.Ctx, name)
	e.side.OK(err)
	return a
}

// Lasting is a step that returns a Source for B, and "" on A. No other case binds that address while this
// one runs, so it can be dialled after B has let go of it.
func (s *Side) Lasting() string {
	if s.IsA {
		Swap(s, s.reservePort())
		return ""
	}
	return net.JoinHostPort(s.Config.Host, Swap(s, ""))
}

// reservePort picks a port below those that systems hand out, and holds its UDP twin as a lock.
func (s *Side) reservePort() string {
	const first, count, tries = 20000, 12000, 100
	var config net.ListenConfig
	var err error
	for range tries {
		port := strconv.Itoa(first + rand.IntN(count))
		address := net.JoinHostPort(s.Config.Host, port)
		var lock net.PacketConn
		if lock, err = config.ListenPacket(s.Ctx, "udp", address); err != nil {
			continue
		}
		s.Cleanup(func() { _ = lock.Close() })
		if err = probe(s.Ctx, address); err == nil {
			return port
		}
	}
	s.Fatalf("no free port: %v", err)
	return ""
}

// probe reports whether a TCP address is free.
func probe(ctx context.Context, address string) error {
	defer holdForks()()
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return l.Close()
}
