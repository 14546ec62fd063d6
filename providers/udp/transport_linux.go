package udp

import (
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/epoll"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/providers/udp/internal/datagram"
)

// fewSockets is how many are quicker to try in turn than to ask epoll about.
const fewSockets = 2

// newTransport is a variable so that the tests can run the transport of other systems.
var newTransport = newRawTransport

// rawTransport keeps non-blocking sockets in a private epoll.
type rawTransport struct {
	loop    *progress.Loop
	set     *epoll.Set
	sockets []*rawSocket
	worked  bool
}

func newRawTransport(loop *progress.Loop) (transport, error) {
	set, err := epoll.New(loop.Wake)
	if err != nil {
		return nil, err
	}
	return &rawTransport{loop: loop, set: set}, nil
}

func (*rawTransport) mode() progress.Mode { return progress.Spinning }
func (*rawTransport) Flush()              {}
func (t *rawTransport) close() error      { return t.set.Close() }

func (t *rawTransport) Poll() bool {
	t.worked = false
	if len(t.sockets) > fewSockets {
		t.set.Poll()
		return t.worked
	}
	for _, s := range t.sockets {
		t.worked = s.serve() || t.worked
	}
	return t.worked
}

func (t *rawTransport) Arm() bool {
	if len(t.sockets) <= fewSockets { // otherwise Ready does it
		for _, s := range t.sockets {
			s.watch(s.wanted)
		}
	}
	t.set.Arm()
	return true
}

func (t *rawTransport) open(local netip.AddrPort, serve func() bool) (socket, error) {
	s := &rawSocket{transport: t, serve: serve, family: unix.AF_INET6}
	if local.Addr().Is4() {
		s.family = unix.AF_INET
	}
	var err error
	if s.fd, err = unix.Socket(s.family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err = s.bind(local); err == nil {
		err = t.set.Add(s.fd, 0, s)
	}
	if err != nil {
		_ = unix.Close(s.fd)
		return nil, err
	}
	t.sockets = append(t.sockets, s)
	return s, nil
}

// rawSocket is a socket outside Go's poller.
type rawSocket struct {
	transport *rawTransport
	serve     func() bool
	fd        int
	family    int
	bound     netip.AddrPort
	// Epoll may watch for more than is wanted, so that a ping-pong changes nothing.
	wanted, watched uint32
}

func (s *rawSocket) bind(local netip.AddrPort) error {
	// Both are best efforts. The system caps the first at net.core.rmem_max.
	_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer)
	if s.family == unix.AF_INET6 {
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	port, errno := datagram.Bind(s.fd, s.family, local)
	s.bound = netip.AddrPortFrom(local.Addr(), port)
	return os.NewSyscallError("bind", asError(errno))
}

func (s *rawSocket) local() netip.AddrPort { return s.bound }
func (*rawSocket) holdsDatagram() bool     { return false }
func (*rawSocket) committed() bool         { return false }

func (s *rawSocket) send(payload []byte, to netip.AddrPort) error {
	return asError(datagram.SendTo(s.fd, s.family, payload, to))
}

func (s *rawSocket) receive(buf []byte) (int, netip.AddrPort, error) {
	n, from, errno := datagram.ReceiveFrom(s.fd, buf)
	return n, from, asError(errno)
}

func asError(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	if errno == unix.EAGAIN {
		return errWouldBlock
	}
	return errno
}

func (s *rawSocket) expect(receives, sends bool) {
	s.wanted = 0
	if receives {
		s.wanted |= unix.EPOLLIN
	}
	if sends {
		s.wanted |= unix.EPOLLOUT
	}
	s.watch(s.watched | s.wanted)
}

func (s *rawSocket) watch(events uint32) {
	if events != s.watched {
		s.watched = events
		s.transport.set.Modify(s.fd, events)
	}
}

// Ready implements epoll.Handler.
func (s *rawSocket) Ready(events uint32) {
	if events&s.wanted == 0 {
		s.watch(s.wanted)
	} else if s.serve() {
		s.transport.worked = true
	}
}

func (s *rawSocket) close() error {
	t := s.transport
	t.loop.Lock()
	defer t.loop.Unlock()
	t.sockets = slices.DeleteFunc(t.sockets, func(other *rawSocket) bool { return other == s })
	if !t.loop.Closed() {
		t.set.Remove(s.fd)
	}
	return os.NewSyscallError("close", unix.Close(s.fd))
}
