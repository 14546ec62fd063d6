package harness

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/oob"
)

// offer is an endpoint or a listener of fi_pingpong's server, on one interface.
type offer struct {
	resources
	listener *fabric.Listener
	record   []byte // its name, as the client reads it
	request  *eq.Request
}

// offers lets fi_pingpong's server speak first, as its client expects, before it knows which connection
// to the side socket is that client. Each is sent the name of an offer on the interface that leads to it.
type offers struct {
	*run
	dialled chan *offer
	waiting sync.WaitGroup

	mu     sync.Mutex // also guards the run's resources, until a choice is made
	all    map[[2]string]*offer
	chosen bool
}

// awaitUtilityClient sends the server's name, and then takes the client's connection or name.
func (r *run) awaitUtilityClient(l net.Listener) error {
	o := &offers{run: r, dialled: make(chan *offer, 1), all: map[[2]string]*offer{}}
	defer o.choose(nil)
	if r.endpoint == fabric.MSG {
		return o.awaitConnection(l)
	}
	info := r.info
	r.filterSide(l, oob.Protocol{Greeting: o.greet, IsClient: func(_ net.Conn, opening io.Reader) bool {
		_, err := readNameRecord(info, opening)
		return err == nil
	}})
	conn, err := r.filter.Next(r.ctx)
	if err != nil {
		return err
	}
	r.filter.Close()
	r.adoptSide(conn)
	to, err := o.towards(conn)
	if err != nil {
		return err
	}
	o.choose(to)
	client, err := readNameRecord(r.info, r.side)
	if err != nil {
		return err
	}
	return r.sessions[0].insert(client)
}

// awaitConnection leaves the side socket undecided, since the client says nothing there until it is connected.
func (o *offers) awaitConnection(l net.Listener) error {
	o.filterSide(l, oob.Protocol{Greeting: o.greet, IsClient: opensWith(utilityQuestion)})
	select {
	case to := <-o.dialled:
		o.choose(to)
		return o.sessions[0].accept(to.listener, to.request)
	case <-o.ctx.Done():
		return context.Canceled
	}
}

func (o *offers) greet(conn net.Conn) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.chosen {
		return nil
	}
	to, err := o.towards(conn)
	if err != nil {
		o.giveUp(err)
		return nil
	}
	return to.record
}

// towards returns the offer for a connection, which it opens if that is the first on its interface.
func (o *offers) towards(conn net.Conn) (*offer, error) {
	info, err := o.discover(o.beside(conn))
	key := [2]string{info.Domain, info.Source}
	if err != nil || o.all[key] != nil {
		return o.all[key], err
	}
	err = o.openOn(info)
	to := &offer{resources: o.resources}
	o.all[key], o.resources = to, resources{}
	if err != nil {
		return nil, err
	}
	if o.endpoint != fabric.MSG {
		to.record, err = encodeNameRecord(info, to.sessions[0].ep.Name())
		return to, err
	}
	if to.listener, err = to.fabric.Listen(fabric.ListenAttr{}); err != nil {
		return nil, err
	}
	o.waiting.Go(func() { o.awaitDial(to) })
	to.record, err = encodeNameRecord(info, to.listener.Name())
	return to, err
}

func (o *offers) awaitDial(to *offer) {
	var err error
	if to.request, err = to.listener.Next(o.ctx); err == nil {
		select {
		case o.dialled <- to:
		default: // another was first
		}
	} else if !errors.Is(err, fabric.ErrClosed) {
		o.giveUp(err)
	}
}

// choose gives one offer to the run, if any, and closes the others. Only the first call counts.
func (o *offers) choose(chosen *offer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, to := range o.all {
		if to == chosen {
			o.resources = to.resources
		} else {
			_ = to.close(true) // it has carried nothing
		}
	}
	o.all, o.chosen = nil, true
	o.waiting.Wait()
}
