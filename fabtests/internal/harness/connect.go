package harness

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/fabtests/internal/oob"
)

const (
	redialPeriod = 25 * time.Millisecond
	// quietWait is how long a client waits for its server before it says so.
	quietWait = time.Second
)

// connect opens the sessions and introduces them to their peers.
func (r *run) connect() error {
	meet := r.awaitClient
	if r.client() {
		meet = r.findServer
	}
	if err := meet(); err != nil {
		return err
	}
	s := r.sessions[0]
	r.debugf("provider %s, domain %s, %v endpoint %s", r.info.Provider, r.info.Domain, r.endpoint, s.ep.Name())
	// A datagram that finds no receive may be dropped. The spare shares its buffer, so it waits until names are through.
	if r.endpoint == fabric.DGRAM {
		if err := s.postRecv(); err != nil {
			return err
		}
	}
	if r.pattern.rma() {
		if err := s.swapKeys(); err != nil {
			return err
		}
	}
	if r.sideSync && r.side == nil { // the client of a connected endpoint is only now about to speak there
		if err := r.acceptSide(); err != nil {
			return err
		}
	}
	switch {
	case r.pattern.rma():
		return s.sync()
	case r.calibrates && r.sideSync && r.endpoint == fabric.MSG: // or the server would still wait for its first word
		return r.side.swap(r.firstConnectedWord(), r.firstConnectedWord())
	case r.pattern == pingPong && r.lateReceives && r.endpoint != fabric.MSG:
		return s.syncInBand() // which uses up the receive that stood posted
	}
	return nil
}

func (r *run) open(at fabricHints) error {
	info, err := r.discover(at)
	if err != nil {
		return err
	}
	return r.openOn(info)
}

// openOn opens all but the endpoints of a connected type.
func (r *run) openOn(info fabric.Info) (err error) {
	r.info = info
	r.sizes.list = slices.DeleteFunc(r.sizes.list, func(size int) bool { return size > r.info.MaxMsgSize })
	if r.fabric, err = fabric.OpenFabric(r.info); err != nil {
		return err
	}
	for range r.threads {
		s := &session{run: r}
		r.sessions = append(r.sessions, s)
		if err := s.open(); err != nil {
			return err
		}
	}
	return nil
}

// beside asks for endpoints on a side socket's route, whose names are then sent over it.
func (r *run) beside(conn net.Conn) fabricHints {
	return fabricHints{source: r.sourceName(0), near: conn.RemoteAddr().String()}
}

func (r *run) awaitClient() error {
	var at serverAddresses
	listener, err := r.listenFabric(&at)
	if err != nil {
		return err
	}
	var sideListener net.Listener
	if r.hasSide() {
		if sideListener, err = r.listenSide(); err != nil {
			return err
		}
		at.Side = sideListener.Addr().String()
	}
	if err := r.announce(at); err != nil {
		return err
	}
	switch {
	case r.pattern == utility:
		return r.awaitUtilityClient(sideListener)
	case r.endpoint == fabric.MSG:
		return r.awaitConnectedClient(listener, sideListener)
	case r.hasSide():
		r.filterSide(sideListener, oob.Protocol{IsClient: opensWith(sideReady)})
		if err := r.acceptSide(); err != nil {
			return err
		}
	}
	return r.swapNames("")
}

// awaitConnectedClient leaves the side socket, if there is one, undecided: the client is silent there until its
// first sync, and with -E for ever.
func (r *run) awaitConnectedClient(listener *fabric.Listener, sideListener net.Listener) error {
	if r.hasSide() {
		r.filterSide(sideListener, oob.Protocol{IsClient: opensWith(r.firstConnectedWord())})
	}
	request, err := listener.Next(r.ctx)
	if err != nil {
		return err
	}
	if r.hasSide() && !r.sideSync {
		r.filter.Hold()
	}
	return r.sessions[0].accept(listener, request)
}

// listenFabric opens what the client is to dial, and notes its name. If the client is to learn that from the
// side socket, it only makes sure that a provider will be found.
func (r *run) listenFabric(at *serverAddresses) (listener *fabric.Listener, err error) {
	if r.namesOnSide() {
		r.info, err = r.discover(fabricHints{source: r.sourceName(0)})
		return nil, err
	}
	if err = r.open(fabricHints{source: r.sourceName(defaultPort)}); err != nil {
		return nil, err
	}
	if r.endpoint != fabric.MSG {
		at.Fabric = r.sessions[0].ep.Name()
		return nil, err
	}
	listener, err = r.fabric.Listen(fabric.ListenAttr{})
	at.Fabric = listener.Name()
	return listener, err
}

func (r *run) findServer() (err error) {
	var server string
	if r.namesOnSide() {
		r.info, err = r.discover(fabricHints{source: hostOf(r.source)})
	} else if server, err = r.serverName(); err == nil {
		err = r.open(fabricHints{source: r.sourceName(0), dest: server})
	}
	r.watchdog.expect(0)
	if err == nil && r.hasSide() {
		err = r.dialSide()
	}
	switch {
	case err != nil:
		return err
	case r.pattern == utility:
		return r.greetUtilityServer()
	case r.endpoint == fabric.MSG:
		return r.sessions[0].dial(server)
	}
	return r.swapNames(server)
}

// swapNames introduces endpoints that have no connection. The client knows server, unless names go on the side.
func (r *run) swapNames(server string) error {
	if r.sideNames {
		if err := r.open(r.beside(r.side.conn)); err != nil {
			return err
		}
	}
	if r.hasSide() {
		if err := r.side.swap(sideReady, sideReady); err != nil {
			return err
		}
	}
	if !r.sideNames {
		if r.client() {
			return r.reach(server, func() (bool, error) { return false, r.sessions[0].sendName(server) })
		}
		return r.sessions[0].acceptName()
	}
	for _, s := range r.sessions {
		if err := s.swapNamesOnSide(); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) swapNamesOnSide() error {
	name, err := encodeName(s.info, s.ep.Name())
	if err != nil {
		return err
	}
	if err := s.side.write(padded(name, maxControl)); err != nil {
		return err
	}
	if name, err = s.side.read(maxControl); err != nil {
		return err
	}
	return s.insertEncoded(name)
}

// sendName sends the client's name as its first message, and waits for the server's one byte.
func (s *session) sendName(server string) error {
	name, err := encodeName(s.info, s.ep.Name())
	if err != nil {
		return err
	}
	if err := s.insert(server); err != nil {
		return err
	}
	if err := s.sendControl(name, 0); err != nil {
		return err
	}
	return s.withBlockingWaits(func() error { return s.receive(1) })
}

// acceptName waits for a client's name, for as long as that takes. Anybody can send a datagram, so one that is
// no name is ignored.
func (s *session) acceptName() error {
	var name []byte
	err := s.withBlockingWaits(func() (err error) {
		for {
			name, err = s.receiveControl()
			if _, notName := decodeName(s.info, name); err != nil || notName == nil || s.endpoint != fabric.DGRAM {
				return err
			}
		}
	})
	if err != nil {
		return err
	}
	s.watchdog.expect(0)
	if err := s.insertEncoded(name); err != nil {
		return err
	}
	return s.sendControl(ack[:1], 0)
}

func (s *session) insertEncoded(b []byte) error {
	name, err := decodeName(s.info, b)
	if err != nil {
		return err
	}
	return s.insert(name)
}

func (s *session) insert(name string) (err error) {
	s.debugf("the peer is %s", name)
	s.sendOp.Peer, err = s.ep.AV().Insert(s.ctx, name)
	return err
}

func (s *session) peerName() string {
	if s.endpoint == fabric.MSG {
		return s.ep.PeerAddr().String()
	}
	return s.sendOp.Peer.String()
}

func (s *session) dial(server string) error {
	return s.reach(server, func() (absent bool, err error) {
		attr := s.attr
		attr.Source = s.sourceName(0)
		ep, _, err := s.domain.Dial(s.ctx, server, nil, attr)
		if err != nil {
			return errors.Is(err, fabric.ErrUnreachable), err
		}
		return false, s.start(ep)
	})
}

func (s *session) accept(listener *fabric.Listener, request *eq.Request) error {
	s.watchdog.expect(0)
	ep, err := s.domain.Accept(request, nil, s.attr)
	if err != nil {
		return err
	}
	return errors.Join(s.start(ep), listener.Close())
}

// reach calls try for as long as the server is absent, up to the timeout, since it may start late.
func (r *run) reach(server string, try func() (absent bool, err error)) error {
	notice := time.AfterFunc(quietWait, func() { r.say("waiting for the server at %s", server) })
	defer notice.Stop()
	for start := time.Now(); ; time.Sleep(redialPeriod) {
		absent, err := try()
		switch {
		case errors.Is(err, context.Canceled) || r.ctx.Err() != nil && err != nil:
			if err = context.Cause(r.ctx); !errors.Is(err, errSilent) {
				return err
			}
		case absent && (r.timeout == 0 || time.Since(start) < r.timeout) && !r.local:
			r.watchdog.alive()
			continue
		case !absent && !errors.Is(err, fabric.ErrUnreachable):
			return err
		}
		return cli.Fail(cli.StatusRefused, "%w at %s: %w", errNoServer, server, err)
	}
}

// refused reports whether a dial got as far as trying the address. Error numbers differ between systems.
func refused(err error) bool {
	var call *os.SyscallError
	return errors.As(err, &call) && call.Syscall != "bind" && call.Syscall != "socket"
}
