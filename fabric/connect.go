package fabric

import (
	"context"
	"errors"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

// Dial connects a MSG endpoint to the listener at name (fi_connect, and the wait for FI_CONNECTED). It
// sends data, and returns the acceptor's. If nothing listens there it fails at once, with
// [ErrUnreachable]. If the listener rejects, it returns the rejecter's data and [ErrRejected].
// Closing the domain ends it with [ErrClosed].
func (d *Domain) Dial(ctx context.Context, name string, data []byte, a EndpointAttr) (*Endpoint, []byte, error) {
	if ctx == nil {
		return nil, nil, errNoContext
	}
	e, attr, err := d.newEndpoint(MSG, &a)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pending := &dial{cancel, make(chan struct{})}
	defer close(pending.ended)
	wrap := func(err error) error {
		if errors.Is(context.Cause(ctx), errDomainClosed) {
			err = errDomainClosed
		}
		return fault.Wrap(e.info.Provider, "dial", name, err)
	}
	if !d.endpoints.Add(pending) {
		return nil, nil, wrap(errDomainClosed)
	}
	defer d.endpoints.Remove(pending)
	if err := connreq.CheckData(data, e.info.MaxPrivateData); err != nil {
		return nil, nil, wrap(err)
	}
	canonical, err := d.inner.Resolve(ctx, name)
	if err != nil {
		return nil, nil, wrap(err)
	}
	attr.Host = netaddr.Hosts{}.Followed(name, canonical)
	var answer []byte
	if e.inner, answer, err = d.inner.Dial(ctx, canonical, data, attr); err != nil {
		return nil, answer, wrap(err)
	}
	e, err = d.enrol(e)
	return e, answer, err
}

// dial is a Dial under way, as a child for its domain to close.
type dial struct {
	cancel context.CancelCauseFunc
	ended  chan struct{}
}

var errDomainClosed = fault.Closed("domain")

func (d *dial) Close() error {
	d.cancel(errDomainClosed)
	<-d.ended
	return nil
}

// Accept answers a request with data, and returns its MSG endpoint (fi_accept), which can send at once.
// Any domain of the listener's provider can accept.
func (d *Domain) Accept(r *eq.Request, data []byte, a EndpointAttr) (*Endpoint, error) {
	e, attr, err := d.newEndpoint(MSG, &a)
	if err != nil {
		return nil, err
	}
	wrap := func(err error) error { return fault.Wrap(e.info.Provider, "accept", r.Peer(), err) }
	request := (*connreq.Request)(r)
	switch origin := request.Origin(); {
	case origin == nil:
	case origin.Provider != e.info.Provider:
		return nil, wrap(fault.Invalid("the request came to a listener of provider %s", origin.Provider))
	case d.attr.TLS != nil && !origin.Secure:
		_ = request.Reject(nil)
		return nil, wrap(fault.New(ErrAccess, "the domain demands TLS and the listener does not; set ListenAttr.TLS too"))
	}
	pending, err := request.Claim(data)
	if err != nil {
		return nil, wrap(err)
	}
	if e.inner, err = d.inner.Accept(pending, data, attr); err != nil {
		return nil, wrap(err)
	}
	return d.enrol(e)
}
