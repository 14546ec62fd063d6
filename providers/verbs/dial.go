//go:build verbs && cgo && linux

package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/names"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
	"github.com/go-ofi/gofabric/providers/verbs/internal/wire"
)

func (t *transport) Dial(ctx context.Context, a link.DialAttr) (link.Link, link.Hello, error) {
	if err := t.enter(); err != nil {
		return nil, link.Hello{}, err
	}
	defer t.leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.closing, cancel)()

	request, err := wire.EncodeHello(a.Hello, wire.RequestRoom)
	if err != nil {
		return nil, link.Hello{}, err
	}
	deadline := time.Now().Add(a.Timeout)
	id, err := t.route(ctx, a, deadline)
	if err != nil {
		return nil, link.Hello{}, err
	}
	c, err := t.newConn(id, true)
	if err != nil {
		return nil, link.Hello{}, err
	}
	if a.Hello.Type == driver.MSG {
		deadline = time.Now().Add(a.Patience) // nothing tells a program that is slow to accept from a silent host
	}
	answer, err := c.connect(ctx, request, deadline)
	if err != nil {
		c.Close()
		return nil, answer, err
	}
	answer.Local, answer.Name = names.Format(wire.Scheme, id.Local()), cmp.Or(answer.Name, a.Name)
	c.establish()
	return c, answer, nil
}

// route returns an ID on the domain's device that knows the way to the peer.
func (t *transport) route(ctx context.Context, a link.DialAttr, deadline time.Time) (*rdma.ID, error) {
	peer, err := names.Parse(wire.Scheme, a.Name)
	if err != nil {
		return nil, err
	}
	source, err := names.Source(ctx, wire.Scheme, a.Source)
	if err != nil {
		return nil, err
	}
	if source = t.home.substitute(source); source.Addr().Is4() != peer.Addr().Is4() {
		return nil, fault.Invalid("the domain's address %v and the peer's are of different IP versions; set Hints.Dest", source.Addr())
	}
	id, err := t.home.bind(source)
	if err != nil {
		return nil, err
	}
	if err := resolve(ctx, id, peer, deadline); err != nil {
		id.Close()
		return nil, fmt.Errorf("from %v on %s: %w", source.Addr(), t.home.device, err)
	}
	return id, nil
}

func resolve(ctx context.Context, id *rdma.ID, peer netip.AddrPort, deadline time.Time) error {
	limit := time.Until(deadline)
	expect := func(kind rdma.EventKind) error {
		e, err := awaitEvent(ctx, id, deadline)
		if err == nil && e.Kind != kind {
			return eventFailure(e)
		}
		return err
	}
	if err := id.ResolveAddress(peer, limit); err != nil {
		return fmt.Errorf("finding a route: %w", err)
	}
	if err := expect(rdma.AddressResolved); err != nil {
		return err
	}
	if err := id.ResolveRoute(limit); err != nil {
		return fmt.Errorf("finding an RDMA route: %w", err)
	}
	return expect(rdma.RouteResolved)
}

func (c *conn) connect(ctx context.Context, request []byte, deadline time.Time) (link.Hello, error) {
	t := c.transport
	if err := c.id.Connect(rdma.Terms{Data: request, ReadsIn: t.readsIn, ReadsOut: t.readsOut}); err != nil {
		return link.Hello{}, fmt.Errorf("rdma_connect: %w", err)
	}
	e, err := awaitEvent(ctx, c.id, deadline)
	if err != nil {
		return link.Hello{}, err
	}
	answer, err := wire.DecodeHello(e.Data)
	stranger := errors.Is(err, wire.ErrStranger)
	switch {
	case e.Kind == rdma.Established && stranger:
		return answer, fault.New(fault.ErrUnsupported, "%w; to reach C libfabric, use the provider ofi:verbs", err)
	case e.Kind == rdma.Established:
		return answer, err
	case e.Kind != rdma.Rejected || stranger:
		return link.Hello{}, eventFailure(e)
	case err != nil:
		return answer, err
	}
	return answer, link.Refusal(answer)
}
