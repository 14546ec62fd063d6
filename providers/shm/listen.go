//go:build linux

package shm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/link/acceptor"
	"github.com/go-ofi/gofabric/internal/uptime"
	"github.com/go-ofi/gofabric/internal/wire"
)

const (
	// Free ports are drawn from the range that programs do not choose for themselves.
	firstFreePort = 32768
	portDraws     = 1000
	// The first draws also avoid the ports that Linux hands out by default, since an endpoint that adopts a
	// TCP listener needs the port of that here too.
	firstQuietPort = 61000
	quietDraws     = 100
)

type listener struct {
	*acceptor.Acceptor
	config  config
	kind    driver.EndpointType
	attr    driver.ListenAttr
	offer   func(link.Request)
	address address
}

func (t *transport) Listen(a driver.ListenAttr, offer func(link.Request)) (driver.Listener, error) {
	a.Logger = t.logger
	return listen(t.config, driver.RDM, a, offer)
}

func listen(c config, kind driver.EndpointType, a driver.ListenAttr, offer func(link.Request)) (driver.Listener, error) {
	ctx, cancel := context.WithTimeout(context.Background(), a.Timeout)
	defer cancel()
	source, err := parseLocal(ctx, a.Source)
	if err != nil {
		return nil, err
	}
	l := &listener{config: c, kind: kind, attr: a, offer: offer}
	socket, err := l.bind(source)
	if err != nil {
		return nil, err
	}
	l.Acceptor = acceptor.Start(socket, l.address.String(), a.MaxHandshakes, a.Logger, l.handshake)
	return l, nil
}

func (l *listener) bind(source address) (socket *net.UnixListener, err error) {
	for draw := range portDraws {
		if l.address = source; source == (address{}) {
			first := firstQuietPort
			if draw >= quietDraws {
				first = firstFreePort
			}
			l.address.port = uint16(first + rand.N(1<<16-first))
		}
		socket, err = l.config.place.bind(l.address)
		if !errors.Is(err, unix.EADDRINUSE) || l.address == source {
			break
		}
	}
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("%w: %v has a live owner in %v; close that, or choose another name", unix.EADDRINUSE, l.address, l.config.place)
	} else if err != nil {
		return nil, fmt.Errorf("listening on %v in %v: %w", l.address, l.config.place, err)
	}
	return socket, nil
}

func (l *listener) Close() error {
	l.config.place.unbind(l.address)
	return l.Acceptor.Close()
}

func (l *listener) handshake(socket net.Conn, heard func() bool) {
	m, err := meet(socket.(*net.UnixConn))
	if err != nil {
		heard()
		return
	}
	lift := uptime.Limit(m, l.attr.Timeout)
	r := &request{meeting: m, local: l.address.String()}
	r.greeting, r.fds, err = m.hear()
	if lift(); !heard() || errors.Is(err, io.EOF) {
		r.release()
		return
	}
	if err == nil {
		err = l.check(r)
	}
	if err != nil {
		l.attr.Logger.Warn("dial refused", "name", r.local, "pid", m.peer.Pid, "uid", m.peer.Uid, "cause", err)
		r.Refuse(err.Error())
		return
	}
	if reason := r.greeting.Mismatch(l.kind); reason != "" { // no warning, since a health check draws it too
		l.attr.Logger.Info("dial refused", "name", r.local, "pid", m.peer.Pid, "reason", reason)
		r.Refuse(reason)
		return
	}
	l.offer(r)
}

// check says why to refuse a request.
func (l *listener) check(r *request) error {
	if uid := r.meeting.peer.Uid; !l.config.admits(uid) {
		return fmt.Errorf("the listener runs as user %d and does not admit user %d; run both as one user, or start the listener with %s=%d",
			os.Geteuid(), uid, allowSetting.Name, uid)
	}
	if r.greeting.verb != verbDial || len(r.fds) != segmentAt+1 {
		return wire.Violation("the handshake is malformed")
	}
	return nil
}
