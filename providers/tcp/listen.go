package tcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/link/acceptor"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

// listener takes connections, and reads each one's request in a goroutine of its own.
type listener struct {
	*acceptor.Acceptor
	driver.ListenAttr
	kind  driver.EndpointType
	bound netip.AddrPort
	pid   uint32 // for C, which only compares them; real ones repeat in containers
	offer func(link.Request)
}

func listen(info driver.Info, kind driver.EndpointType, a driver.ListenAttr, offer func(link.Request)) (driver.Listener, error) {
	ctx, cancel := context.WithTimeout(context.Background(), a.Timeout)
	defer cancel()
	bind, public, err := netaddr.Bind(ctx, info, a.Source)
	if err != nil {
		return nil, err
	}
	known, err := advertised(ctx, a.Advertise, public)
	if err != nil {
		return nil, err
	}
	socket := a.Adopt
	if socket == nil {
		if socket, err = bindSocket(ctx, bind); err != nil {
			return nil, fault.Remedy(err)
		}
	}
	port := netaddr.AddrPort(socket.Addr()).Port()
	l := &listener{ListenAttr: a, kind: kind, offer: offer, bound: netip.AddrPortFrom(bind.Addr(), port), pid: rand.Uint32() | 1}
	name := netaddr.Format(scheme, netip.AddrPortFrom(known.Addr(), cmp.Or(known.Port(), port)))
	l.Acceptor = acceptor.Start(socket, name, a.MaxHandshakes, a.Logger, l.greet)
	return l, nil
}

// advertised returns what a listener at own is known by. Port 0 stands for the one that it binds.
func advertised(ctx context.Context, given string, own netip.Addr) (netip.AddrPort, error) {
	text := given
	if text == "" && !own.IsLoopback() { // no NAT leads to loopback
		text = advertiseSetting.Text()
	}
	if text == "" {
		return netip.AddrPortFrom(own, 0), nil
	}
	a, err := netaddr.Source(ctx, scheme, text)
	if ip := a.Addr(); err == nil && (!ip.IsValid() || ip.IsUnspecified() || ip.IsMulticast()) {
		err = fault.Invalid("%q is no host that a peer could dial", text)
	}
	switch {
	case err != nil && given != "":
		return a, fmt.Errorf("EndpointAttr.Advertise: %w", err)
	case err != nil:
		return a, fmt.Errorf("%s: %w", advertiseSetting.Name, err)
	case given == "" && a.Port() != 0:
		return a, advertiseSetting.Bad("a host without a port, since each endpoint has its own")
	}
	return a, nil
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
		} else if fault.IsShortage(err) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("no port is free from %s=%d to %s=%d: %w", lowPortSetting.Name, o.lowPort, highPortSetting.Name, o.highPort, err)
}

func (l *listener) greet(conn net.Conn, heard func() bool) {
	r := &request{meeting: meet(conn, l, l.Timeout)}
	err := r.read()
	if heard() && err == nil {
		l.offer(r)
		return
	}
	r.close()
	if _, told := errors.AsType[doorError](err); told {
		l.Logger.Info("dial refused", "from", r.remote, "reason", err)
	} else if err != nil && !isHangUp(err) && !errors.Is(err, net.ErrClosed) {
		l.Logger.Warn("connection dropped in its handshake", "from", r.remote, "cause", err)
	}
}
