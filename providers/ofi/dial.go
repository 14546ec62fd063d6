//go:build ofi && linux && cgo

package ofi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// consumerReject is the reason that InfiniBand's connection manager gives when a program has said no.
const consumerReject = 28

var errNotMSG = fault.Invalid("on C libfabric, connections need an Info of Type MSG; ask for it in Hints.Type")

// link is the part of an endpoint that only MSG has.
type link struct {
	connection *peer
	connected  bool
	broken     bool // a completion has shown that the connection is gone

	answer   *libfabric.Event // the first
	answered progress.Signal
}

func (d *domain) Dial(ctx context.Context, name string, data []byte, a driver.EndpointAttr) (driver.Endpoint, []byte, error) {
	if d.events == nil {
		return nil, nil, errNotMSG
	}
	dest, err := d.form.toRaw(name)
	if err != nil {
		return nil, nil, err
	}
	source, err := d.dialSource(ctx, a.Source)
	if err != nil {
		return nil, nil, err
	}
	d.loop.Lock()
	defer d.loop.Unlock()
	if d.loop.Closed() {
		return nil, nil, fault.Closed("domain")
	}
	info := d.attrs.Between(source, dest)
	defer info.Free()
	e := d.newEndpoint(a)
	if err := e.open(info); err != nil {
		return nil, nil, fault.New(fault.ErrUnreachable, "%w", err)
	}
	answer, err := e.connect(ctx, name, e.c.Connect(dest, data))
	if err != nil {
		return nil, answer, err
	}
	return e, answer, nil
}

func (d *domain) Accept(p connreq.Pending, data []byte, a driver.EndpointAttr) (driver.Endpoint, error) {
	r, ok := p.(*request)
	if !ok || d.events == nil {
		p.Refuse("")
		return nil, errNotMSG
	}
	d.loop.Lock()
	defer d.loop.Unlock()
	e := d.newEndpoint(a)
	var accepting error
	err := r.accept(func(info *libfabric.Info) error {
		if d.loop.Closed() {
			return fault.Closed("domain")
		}
		err := e.open(info)
		if err == nil {
			accepting = e.c.Accept(data)
		}
		return err
	})
	if err == nil {
		_, err = e.connect(context.Background(), r.peer, accepting)
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

// connect waits for the outcome of fi_connect or fi_accept, and releases the endpoint if that is a failure.
func (e *endpoint) connect(ctx context.Context, name string, started error) (data []byte, err error) {
	d := e.domain
	e.connection = &peer{name: name, record: e.attr.AV.HoldApart(name), addr: libfabric.NoAddr}
	defer func() {
		if err != nil {
			e.release()
		}
	}()
	if started != nil {
		return nil, fault.New(fault.ErrUnreachable, "%w", started)
	}
	e.bound, _ = e.c.Name() // the connection may not last until it is asked again
	limited, cancel := context.WithTimeout(ctx, e.attr.HandshakeTimeout)
	defer cancel()
	d.untilEvents = 0
	cut := d.loop.Sleep(limited, &e.answered, func() bool { return e.answer != nil || e.c == nil })
	switch {
	case d.loop.Closed():
		return nil, fault.Closed("domain")
	case e.answer == nil && ctx.Err() != nil:
		return nil, fault.New(fault.ErrCanceled, "%w", ctx.Err())
	case cut != nil:
		return nil, fault.New(fault.ErrUnreachable, "it did not answer within %v (HandshakeTimeout)", e.attr.HandshakeTimeout)
	case e.answer == nil:
		return nil, e.transmitErr
	case e.answer.Kind != libfabric.Connected:
		return e.answer.Data, d.explainRefusal(e.answer)
	}
	e.name, err = d.form.fromRaw(e.bound)
	return e.answer.Data, err
}

func (d *domain) explainRefusal(event *libfabric.Event) error {
	status := max(event.ProviderErrno, -event.ProviderErrno)
	switch {
	case event.Kind != libfabric.Failed:
		return fault.New(fault.ErrUnreachable, "the connection ended during its handshake")
	case event.Err != libfabric.ErrRefused, d.rdmaCM && status != consumerReject:
		return fault.New(fault.ErrUnreachable, "%w; check that it listens, under this name and provider", event.Err)
	case d.rdmaCM || len(event.Data) > 0:
		return fault.ErrRejected
	}
	return fmt.Errorf("%w, or %w: C libfabric says %q for both", fault.ErrUnreachable, fault.ErrRejected, event.Err.Error())
}

func (d *domain) readEvents() (worked bool) {
	for {
		event, ok := d.events.Read()
		if !ok {
			return worked
		}
		worked = true
		if i := slices.IndexFunc(d.endpoints, func(e *endpoint) bool { return e.c.ID() == event.ID }); i >= 0 {
			d.endpoints[i].handle(&event)
		}
	}
}

func (e *endpoint) handle(event *libfabric.Event) {
	switch {
	case e.answer == nil:
		e.answer = event
		e.answered.Notify()
		if e.connected = event.Kind == libfabric.Connected; e.connected {
			if name, err := e.c.Name(); err == nil {
				e.bound = name
			}
			e.stats.Peers, e.stats.Connections, e.stats.Connects = 1, 1, 1
			e.raise(eq.Connected, nil)
		}
	case !e.connected:
	case event.Kind == libfabric.Shutdown:
		e.hungUp(nil)
	case event.Kind == libfabric.Failed:
		e.hungUp(event.Err)
	}
}

// hungUp ends a connection that the peer has ended. C has no goodbye, so a peer that dies while nothing is
// under way looks like one that has closed.
func (e *endpoint) hungUp(cause error) {
	if cause == nil {
		e.disconnected(fault.New(fault.ErrUnreachable, "it has closed the connection, or died"), io.EOF, nil)
		return
	}
	err := fault.New(fault.ErrUnreachable, "the connection failed: %w", cause)
	e.disconnected(err, err, err)
}

func (e *endpoint) disconnected(transmitErr, receiveErr, eventErr error) {
	e.end(transmitErr, receiveErr)
	e.stats.Connections = 0
	if !errors.Is(receiveErr, io.EOF) {
		e.stats.Losses++
	}
	e.raise(eq.Shutdown, fault.Wrap(e.domain.info.Provider, "connection to", e.connection.name, eventErr))
}

func (e *endpoint) raise(kind eq.Kind, err error) {
	e.attr.Events.Raise(eq.Event{Kind: kind, Addr: e.connection.handle(), Peer: e.connection.name, Err: err})
}
