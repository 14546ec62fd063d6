package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/addr"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/queue"
	"github.com/go-ofi/gofabric/internal/uptime"
)

// Endpoint sends and receives messages, and reads and writes its peers' memory (fid_ep). Methods with
// plain names block; those whose names start with Post or Try never do.
type Endpoint struct {
	domain      *Domain
	loop        *progress.Loop
	inner       driver.Endpoint
	fast        fastPath
	info        Info
	timeout     time.Duration
	sharesRecvs bool

	table      *addr.Table
	txCQ, rxCQ *queue.Waitable[cq.Entry]
	events     *queue.Waitable[eq.Event]

	owned       []io.Closer
	ownedFabric *Fabric // set by Open
	releasing   sync.Once

	// These are under the loop's lock.
	shutDown, released bool
	changed            progress.Signal
	// op is what the provider is shown, since the caller's Op would escape through the interface.
	op driver.Op
}

// OpenEndpoint opens an RDM endpoint, or a DGRAM one if the [Info] says so, ready for use
// (fi_endpoint, fi_ep_bind and fi_enable).
func (d *Domain) OpenEndpoint(a EndpointAttr) (*Endpoint, error) {
	if err := d.usable(); err != nil {
		return nil, err
	}
	t := d.fabric.info.Type
	if t == MSG {
		return nil, d.fabric.wrap("open endpoint", fault.Invalid("a MSG endpoint comes from Dial or Accept"))
	}
	e, attr, err := d.newEndpoint(t, &a)
	if err != nil {
		return nil, err
	}
	attr.Source = cmp.Or(attr.Source, e.info.Source)
	if e.inner, err = d.inner.OpenEndpoint(attr); err != nil {
		return nil, d.fabric.wrap("open endpoint", err)
	}
	return d.enrol(e)
}

// child is an endpoint as its domain closes it, which must not close the domain in turn.
type child struct{ *Endpoint }

func (c child) Close() error { return c.release() }

func (d *Domain) enrol(e *Endpoint) (*Endpoint, error) {
	e.openFastPath()
	if !d.endpoints.Add(child{e}) {
		_ = e.release()
		return nil, d.fabric.wrap("open endpoint", fault.Closed("domain"))
	}
	return e, nil
}

// Name returns the name by which peers reach this endpoint (fi_getname). It is never a wildcard, nor
// loopback unless that was asked for or nothing else exists.
func (e *Endpoint) Name() string {
	if e == nil || e.inner == nil {
		return ""
	}
	return e.inner.Name()
}

// Peer returns the name of a MSG endpoint's peer (fi_getpeer), or "" for the other types.
func (e *Endpoint) Peer() string {
	if a := e.PeerAddr(); a != av.Any {
		return a.String()
	}
	return ""
}

// PeerAddr returns the Source in the entries of a MSG endpoint, which tells them apart in a shared
// queue. For the other types it is av.Any.
func (e *Endpoint) PeerAddr() av.Addr {
	if e == nil || e.inner == nil {
		return av.Any
	}
	return av.Addr(e.inner.Peer().Handle())
}

// Info describes the endpoint's provider, capabilities and limits.
func (e *Endpoint) Info() Info { return orZero(e).info }

// Domain returns the endpoint's parent.
func (e *Endpoint) Domain() *Domain { return orZero(e).domain }

// AV returns the vector in which the endpoint's peers are inserted.
func (e *Endpoint) AV() *av.Vector { return (*av.Vector)(orZero(e).table) }

// TxCQ returns the queue where posted sends and remote accesses complete.
func (e *Endpoint) TxCQ() *cq.Queue { return (*cq.Queue)(orZero(e).txCQ) }

// RxCQ returns the queue where posted receives complete, and where peers' writes with data show.
func (e *Endpoint) RxCQ() *cq.Queue { return (*cq.Queue)(orZero(e).rxCQ) }

// EQ returns the queue that has the events of the endpoint's connections.
func (e *Endpoint) EQ() *eq.Queue { return (*eq.Queue)(orZero(e).events) }

// Shutdown delivers what was accepted, and then disconnects (fi_shutdown). Posted receives and later
// transmits end with [ErrClosed]; messages that have arrived can still be received until Close.
//
// It returns nil if peers have acknowledged everything that this endpoint ever reported as sent.
// Otherwise the error counts what may not have arrived. If ctx ends first, what is still pending ends
// with ErrClosed.
func (e *Endpoint) Shutdown(ctx context.Context) error {
	if err := e.usable(ctx); err != nil {
		return err
	}
	e.loop.Lock()
	defer e.loop.Unlock()
	if e.released {
		return nil
	}
	if !e.shutDown {
		e.shutDown = true
		e.fast.close()
		e.changed.Notify()
		e.inner.Shutdown()
	}
	cut := e.loop.Wait(ctx, &e.changed, func() bool { return e.released || e.inner.Drained() })
	if e.released {
		return nil
	}
	err := e.inner.Abandon()
	e.changed.Notify()
	if err != nil && cut != nil {
		err = fmt.Errorf("%w: %w", err, cut)
	}
	return fault.Wrap(e.info.Provider, "close", e.Peer(), err)
}

// Close is [Endpoint.Shutdown] with PeerTimeout as its limit, and then releases the endpoint and all
// that it opened (fi_close). So a program may inject, close and exit. Later calls return nil.
func (e *Endpoint) Close() error {
	if e == nil || e.inner == nil {
		return errNotOpened("endpoint")
	}
	err := e.release()
	if e.ownedFabric != nil {
		err = errors.Join(err, e.ownedFabric.Close())
	}
	return err
}

func (e *Endpoint) release() (err error) {
	e.releasing.Do(func() {
		ctx, cancel := uptime.WithTimeout(context.Background(), e.timeout)
		defer cancel()
		err = e.Shutdown(ctx)

		e.loop.Lock()
		e.released = true
		e.changed.Notify()
		e.loop.Unlock()

		err = errors.Join(err, e.domain.fabric.wrap("close", e.inner.Close()))
		for _, c := range e.owned {
			_ = c.Close() // a queue cannot fail, and an adopted listener may be closed already
		}
		e.domain.endpoints.Remove(child{e})
	})
	return err
}

// usable checks what every blocking call needs.
func (e *Endpoint) usable(ctx context.Context) error {
	switch {
	case e == nil || e.inner == nil:
		return errNotOpened("endpoint")
	case ctx == nil:
		return errNoContext
	}
	return nil
}
