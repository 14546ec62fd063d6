//go:build verbs && cgo && linux

package verbs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

func (t *transport) Dial(ctx context.Context, a link.DialAttr) (_ link.Link, answer link.Handshake, err error) {
	if err := t.enter(); err != nil {
		return nil, answer, err
	}
	defer t.leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.closing, cancel)()

	if err := t.checkHealth(); err != nil {
		return nil, answer, err
	}
	request, err := packet.EncodeHandshake(a.Own, packet.RequestRoom)
	if err != nil {
		return nil, answer, err
	}
	deadline := time.Now().Add(a.Timeout)
	id, err := t.route(ctx, a, deadline)
	if err != nil {
		return nil, answer, err
	}
	c, err := t.newConn(id, true, a.PeerTimeout)
	if err != nil {
		return nil, answer, err
	}
	if a.Own.Type == driver.MSG {
		deadline = time.Now().Add(a.Patience) // nothing tells a program that is slow to accept from a silent host
	}
	if answer.Handshake, err = c.connect(ctx, request, deadline); err != nil {
		c.Close()
		return nil, answer, err
	}
	answer.Local = netaddr.Format(scheme, id.Local())
	c.establish()
	return c, answer, nil
}

// route returns an ID on the domain's device that knows the way to the peer.
func (t *transport) route(ctx context.Context, a link.DialAttr, deadline time.Time) (*rdma.ID, error) {
	peer, err := netaddr.Parse(scheme, a.Name)
	if err != nil {
		return nil, err
	}
	source, err := netaddr.Source(ctx, scheme, a.Source)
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
	await := func(step string, started error, kind rdma.EventKind) error {
		if started != nil {
			return fmt.Errorf("%s: %w", step, started)
		}
		e, err := awaitEvent(ctx, id, deadline)
		if err == nil && e.Kind != kind {
			return eventFailure(e)
		}
		return err
	}
	if err = await("finding a route", id.ResolveAddress(peer, time.Until(deadline)), rdma.AddressResolved); err == nil {
		err = await("finding an RDMA route", id.ResolveRoute(time.Until(deadline)), rdma.RouteResolved)
	}
	if err != nil {
		id.Close()
		return nil, fmt.Errorf("from %v on %s: %w", source.Addr(), t.home.device, err)
	}
	return id, nil
}

func (c *conn) connect(ctx context.Context, request []byte, deadline time.Time) (wire.Handshake, error) {
	t := c.transport
	if err := c.id.Connect(rdma.Terms{Data: request, ReadsIn: t.readsIn, ReadsOut: t.readsOut}); err != nil {
		return wire.Handshake{}, fmt.Errorf("rdma_connect: %w", err)
	}
	e, err := awaitEvent(ctx, c.id, deadline)
	if err != nil {
		return wire.Handshake{}, err
	}
	answer, err := packet.DecodeHandshake(e.Data)
	stranger := errors.Is(err, packet.ErrStranger)
	switch {
	case e.Kind == rdma.Established && stranger:
		return answer, fault.New(fault.ErrUnsupported, "%w; to reach C libfabric, use the provider ofi:verbs", err)
	case e.Kind == rdma.Established:
		return answer, err
	case e.Kind != rdma.Rejected || stranger:
		return wire.Handshake{}, eventFailure(e)
	case err != nil:
		return answer, err
	}
	return answer, answer.Refusal()
}
