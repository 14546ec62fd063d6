//go:build linux

package shm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
)

const (
	// Free ports are drawn from the range that programs do not choose for themselves.
	firstFreePort = 32768
	portDraws     = 1000
	// The first draws also avoid the ports that Linux hands out by default, since an endpoint that adopts a
	// TCP listener needs the port of that here too.
	firstQuietPort = 61000
	quietDraws     = 100
	// acceptPause follows a failure to accept, which is usually a lack of descriptors.
	acceptPause = 20 * time.Millisecond
	// handshakeGrace is how long a dial may stay silent while others wait for its place.
	handshakeGrace = 250 * time.Millisecond
)

type listener struct {
	config  config
	kind    driver.EndpointType
	attr    driver.ListenAttr
	logger  *slog.Logger
	offer   func(link.Request)
	address address
	socket  *net.UnixListener

	slots   chan struct{} // one for each handshake
	closed  chan struct{}
	running sync.WaitGroup

	mu     sync.Mutex
	silent []meeting // oldest first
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
	l := &listener{
		config: c, kind: kind, attr: a, logger: a.Logger, offer: offer,
		slots: make(chan struct{}, a.MaxHandshakes), closed: make(chan struct{}),
	}
	if err := l.bind(source); err != nil {
		return nil, err
	}
	l.running.Go(l.accept)
	return l, nil
}

func (l *listener) bind(source address) (err error) {
	for draw := range portDraws {
		if l.address = source; source == (address{}) {
			first := firstQuietPort
			if draw >= quietDraws {
				first = firstFreePort
			}
			l.address.port = uint16(first + rand.N(1<<16-first))
		}
		l.socket, err = l.config.place.bind(l.address)
		if !errors.Is(err, unix.EADDRINUSE) || l.address == source {
			break
		}
	}
	if errors.Is(err, unix.EADDRINUSE) {
		return fmt.Errorf("%w: %v has a live owner in %v; close that, or choose another name", unix.EADDRINUSE, l.address, l.config.place)
	} else if err != nil {
		return fmt.Errorf("listening on %v in %v: %w", l.address, l.config.place, err)
	}
	return nil
}

func (l *listener) Name() string { return l.address.String() }

func (l *listener) Close() error {
	l.mu.Lock()
	close(l.closed)
	for _, m := range l.silent {
		_ = m.Close()
	}
	l.mu.Unlock()
	l.config.place.unbind(l.address)
	err := l.socket.Close()
	l.running.Wait()
	return err
}

func (l *listener) accept() {
	for failing := false; ; {
		socket, err := l.socket.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			if !failing {
				l.logger.Error("cannot accept connections for now", "name", l.Name(), "cause", fault.Remedy(err))
			}
			failing = true
			time.Sleep(acceptPause)
			continue
		}
		failing = false
		if m, err := meet(socket); err == nil && l.admit(m) {
			l.running.Go(func() { l.handshake(m) })
		}
	}
}

// admit waits for a slot, and takes it from the oldest silent dial if none comes free.
func (l *listener) admit(m meeting) bool {
	for waiting := true; waiting; {
		select {
		case l.slots <- struct{}{}:
			waiting = false
		case <-time.After(handshakeGrace):
			l.mu.Lock()
			if len(l.silent) > 0 {
				_ = l.silent[0].Close()
			}
			l.mu.Unlock()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.closed:
		<-l.slots
		_ = m.Close()
		return false
	default:
		l.silent = append(l.silent, m)
		return true
	}
}

func (l *listener) handshake(m meeting) {
	_ = m.SetReadDeadline(time.Now().Add(l.attr.Timeout))
	g, fds, err := m.hear()
	l.mu.Lock()
	l.silent = slices.DeleteFunc(l.silent, func(other meeting) bool { return other.UnixConn == m.UnixConn })
	l.mu.Unlock()
	<-l.slots

	r := &request{meeting: m, greeting: g, fds: fds}
	if errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) {
		r.release()
		return
	}
	if err == nil {
		err = l.check(r)
	}
	if err != nil {
		l.logger.Warn("dial refused", "name", l.Name(), "pid", m.peer.Pid, "uid", m.peer.Uid, "cause", err)
		r.Refuse(err.Error())
		return
	}
	l.offer(r)
}

// check completes the request's Hello, or says why to refuse it.
func (l *listener) check(r *request) error {
	h, uid := &r.greeting.hello, r.meeting.peer.Uid
	if !l.config.admits(uid) {
		return fmt.Errorf("the listener runs as user %d and does not admit user %d; run both as one user, or start the listener with %s=%d",
			os.Geteuid(), uid, allowSetting.Name, uid)
	}
	if r.greeting.verb != verbDial || len(r.fds) != segmentAt+1 {
		return link.Violation("the handshake is malformed")
	}
	if reason := link.Mismatch(*h, l.kind); reason != "" {
		return errors.New(reason)
	}
	if l.kind == driver.MSG {
		h.Name, h.Local = diallerName(*h), l.Name()
		return nil
	}
	// The dialler holds its name in the place where it found ours, and no other can while it lives.
	h.Verified = ownUser(uid)
	if a, err := parseCanonical(h.Name); err != nil || a.String() != h.Name {
		return link.Violation("the dialler calls itself %q", h.Name)
	}
	return nil
}
