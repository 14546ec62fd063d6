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

// route is an endpoint or a listener of fi_pingpong's server, on one interface.
type route struct {
	resources
	listener *fabric.Listener
	record   []byte // its name, as the client reads it
	request  *eq.Request
}

// routes lets fi_pingpong's server speak first, as its client expects, before it knows which connection
// to the side socket is that client. Each is sent the name of an endpoint on the interface that leads to it.
type routes struct {
	*run
	dialled chan *route
	waiting sync.WaitGroup

	mu     sync.Mutex // also guards the run's resources, until a choice is made
	all    map[[2]string]*route
	chosen bool
}

// awaitUtilityClient sends the server's name, and then takes the client's connection or name.
func (r *run) awaitUtilityClient(l net.Listener) error {
	routes := &routes{run: r, dialled: make(chan *route, 1), all: map[[2]string]*route{}}
	defer routes.choose(nil)
	if r.endpoint == fabric.MSG {
		return routes.awaitConnection(l)
	}
	info := r.info
	r.filterSide(l, oob.Protocol{Greeting: routes.greet, IsClient: func(_ net.Conn, opening io.Reader) bool {
		_, err := readNameRecord(info, opening)
		return err == nil
	}})
	conn, err := r.filter.Next(r.ctx)
	if err != nil {
		return err
	}
	r.filter.Close()
	r.adoptSide(conn)
	to, err := routes.towards(conn)
	if err != nil {
		return err
	}
	routes.choose(to)
	client, err := readNameRecord(r.info, r.side)
	if err != nil {
		return err
	}
	return r.sessions[0].insert(client)
}

// awaitConnection leaves the side socket undecided, since the client says nothing there until it is connected.
func (r *routes) awaitConnection(l net.Listener) error {
	r.filterSide(l, oob.Protocol{Greeting: r.greet, IsClient: opensWith(r.firstConnectedWord())})
	select {
	case to := <-r.dialled:
		r.choose(to)
		return r.sessions[0].accept(to.listener, to.request)
	case <-r.ctx.Done():
		return context.Canceled
	}
}

func (r *routes) greet(conn net.Conn) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.chosen {
		return nil
	}
	to, err := r.towards(conn)
	if err != nil {
		r.giveUp(err)
		return nil
	}
	return to.record
}

// towards returns the route for a connection, which it opens if that is the first on its interface.
func (r *routes) towards(conn net.Conn) (*route, error) {
	info, err := r.discover(r.beside(conn))
	key := [2]string{info.Domain, info.Source}
	if err != nil || r.all[key] != nil {
		return r.all[key], err
	}
	err = r.openOn(info)
	to := &route{resources: r.resources}
	r.all[key], r.resources = to, resources{}
	if err != nil {
		return nil, err
	}
	if r.endpoint != fabric.MSG {
		to.record, err = encodeNameRecord(info, to.sessions[0].ep.Name())
		return to, err
	}
	if to.listener, err = to.fabric.Listen(fabric.ListenAttr{}); err != nil {
		return nil, err
	}
	r.waiting.Go(func() { r.awaitDial(to) })
	to.record, err = encodeNameRecord(info, to.listener.Name())
	return to, err
}

func (r *routes) awaitDial(to *route) {
	var err error
	if to.request, err = to.listener.Next(r.ctx); err == nil {
		select {
		case r.dialled <- to:
		default: // another was first
		}
	} else if !errors.Is(err, fabric.ErrClosed) {
		r.giveUp(err)
	}
}

// choose gives one route to the run, if any, and closes the others. Only the first call counts.
func (r *routes) choose(chosen *route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, to := range r.all {
		if to == chosen {
			r.resources = to.resources
		} else {
			_ = to.close(true) // it has carried nothing
		}
	}
	r.all, r.chosen = nil, true
	r.waiting.Wait()
}
