package tcp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/list"
	"github.com/go-ofi/gofabric/internal/names"
	"github.com/go-ofi/gofabric/internal/netif"
)

const (
	// handshakeGrace is how long a dialler is safe from being dropped to make room for another.
	handshakeGrace = 250 * time.Millisecond
	// acceptPause is the wait after accept has failed, as it does while descriptors are short.
	acceptPause = 20 * time.Millisecond
)

// listener takes connections, and reads each one's request in a goroutine of its own.
type listener struct {
	driver.ListenAttr
	kind   driver.EndpointType
	socket net.Listener
	bound  netip.AddrPort
	name   string
	offer  func(link.Request)

	running sync.WaitGroup
	closed  chan struct{}
	freed   chan struct{} // a handshake has ended

	mu       sync.Mutex
	greeting list.List[guest] // oldest first
}

// guest is a connection that has yet to send its request.
type guest struct {
	node    list.Node[guest]
	conn    net.Conn
	arrived time.Time
	listed  bool
}

func listen(info driver.Info, kind driver.EndpointType, a driver.ListenAttr, offer func(link.Request)) (driver.Listener, error) {
	ctx, cancel := context.WithTimeout(context.Background(), a.Timeout)
	defer cancel()
	bind, public, err := netif.Bind(ctx, info, a.Source)
	if err != nil {
		return nil, err
	}
	socket := a.Adopt
	if socket == nil {
		if socket, err = bindSocket(ctx, bind); err != nil {
			return nil, fault.Remedy(err)
		}
	}
	port := netif.AddrPort(socket.Addr()).Port()
	l := &listener{
		ListenAttr: a, kind: kind, socket: socket, offer: offer,
		bound: netip.AddrPortFrom(bind.Addr(), port), name: names.Format(scheme, netip.AddrPortFrom(public, port)),
		closed: make(chan struct{}), freed: make(chan struct{}, 1),
	}
	l.running.Go(l.accept)
	return l, nil
}

func bindSocket(ctx context.Context, bind netip.AddrPort) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false) // Go's default for listeners, and slower
	o, err := readOptions()
	if err != nil {
		return nil, err
	}
	if bind.Port() != 0 || o.lowPort == 0 {
		return config.Listen(ctx, "tcp", bind.String())
	}
	// A random start keeps the many processes of one job from all trying the same ports.
	ports := o.highPort - o.lowPort + 1
	for i, start := 0, rand.N(ports); i < ports && ctx.Err() == nil; i++ {
		var socket net.Listener
		port := uint16(o.lowPort + (start+i)%ports)
		if socket, err = config.Listen(ctx, "tcp", netip.AddrPortFrom(bind.Addr(), port).String()); err == nil {
			return socket, nil
		}
	}
	return nil, fmt.Errorf("no port is free from %s=%d to %s=%d: %w", lowPortSetting.Name, o.lowPort, highPortSetting.Name, o.highPort, err)
}

func (l *listener) Name() string { return l.name }

func (l *listener) Close() error {
	close(l.closed)
	err := l.socket.Close()
	for dropped := true; dropped; {
		dropped = l.dropOldest(0) == 0
	}
	l.running.Wait()
	if errors.Is(err, net.ErrClosed) { // by the user, who had given it away
		return nil
	}
	return err
}

func (l *listener) accept() {
	failing := false
	for {
		conn, err := l.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			if !failing {
				l.Logger.Error("cannot accept connections for now", "name", l.name, "cause", fault.Remedy(err))
			}
			if failing = true; !l.pause(acceptPause) {
				return
			}
			continue
		}
		failing = false
		g := &guest{conn: conn}
		if !l.admit(g) {
			_ = conn.Close()
			return
		}
		l.running.Go(func() { l.greet(g) })
	}
}

// pause waits, or less if a handshake ends. It reports whether the listener is still open.
func (l *listener) pause(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-l.closed:
		return false
	case <-l.freed:
	case <-timer.C:
	}
	return true
}

// admit makes room for g, at the cost of a guest that has stayed silent, so that strays cannot lock peers out.
func (l *listener) admit(g *guest) bool {
	for !l.enlist(g) {
		if !l.pause(max(0, l.dropOldest(handshakeGrace))) {
			return false
		}
	}
	return true
}

func (l *listener) enlist(g *guest) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.closed:
	default:
		if g.listed = l.greeting.Len() < l.MaxHandshakes; g.listed {
			g.arrived = time.Now()
			l.greeting.Push(&g.node, g)
		}
	}
	return g.listed
}

// dropOldest hangs up on the oldest guest if it is of that age, and returns 0. Otherwise it returns how long that
// will take, or a negative time if there is no guest.
func (l *listener) dropOldest(age time.Duration) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	g := l.greeting.First()
	if g == nil {
		return -1
	}
	if early := age - time.Since(g.arrived); early > 0 {
		return early
	}
	l.greeting.Pop().listed = false
	_ = g.conn.Close()
	return 0
}

// dismiss ends g's handshake, and reports whether it was not dropped first.
func (l *listener) dismiss(g *guest) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !g.listed {
		return false
	}
	l.greeting.Remove(&g.node)
	select {
	case l.freed <- struct{}{}:
	default:
	}
	return true
}

func (l *listener) greet(g *guest) {
	r := &request{meeting: meet(g.conn, l, l.Timeout)}
	err := r.read()
	if l.dismiss(g) && err == nil {
		l.offer(r)
		return
	}
	r.close()
	if err != nil && !isHangUp(err) && !errors.Is(err, net.ErrClosed) {
		l.Logger.Warn("connection dropped in its handshake", "from", r.remote, "cause", err)
	}
}
