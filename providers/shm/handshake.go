//go:build linux

package shm

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// The places of the descriptors that come with a greeting.
const (
	bellAt = iota
	eventAt
	segmentAt
)

// meeting is a socket during its handshake, which Go's poller waits on.
type meeting struct {
	*net.UnixConn
	raw  syscall.RawConn
	peer *unix.Ucred
	// own is set if the peer seems to be this very process, as any does to gVisor before late 2025. Each end then
	// sends its credentials with its greeting, and hear corrects peer.
	own *unix.Ucred
}

// peerCredentials is a variable for tests, which stand in for such a kernel.
var peerCredentials = unix.GetsockoptUcred

// meet closes conn if it fails.
func meet(conn *net.UnixConn) (m meeting, err error) {
	m.UnixConn = conn
	if m.raw, err = conn.SyscallConn(); err == nil {
		err = m.control(func(fd int) (err error) {
			if m.peer, err = peerCredentials(fd, unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil && int(m.peer.Pid) == os.Getpid() {
				m.own = &unix.Ucred{Pid: m.peer.Pid, Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())}
			}
			return err
		})
	}
	if err != nil {
		_ = conn.Close()
	}
	return m, err
}

func (m meeting) control(use func(fd int) error) (err error) {
	closed := m.raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return cmp.Or(closed, err)
}

// say does not wait, since a new socket has room for one packet.
func (m meeting) say(g greeting, fds ...int) error {
	return m.control(func(fd int) error { return sendPacketAs(m.own, fd, g.encode(), fds...) })
}

// hear returns descriptors only without an error.
func (m meeting) hear() (g greeting, fds descriptors, err error) {
	buf := make([]byte, maxGreetingLen)
	var packet []byte
	waitErr := m.raw.Read(func(fd uintptr) bool {
		packet, fds, err = m.receive(int(fd), buf)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = cmp.Or(waitErr, err); err == nil {
		g, err = parseGreeting(packet)
	}
	if err != nil {
		fds.close()
		return greeting{}, nil, err
	}
	return g, fds, nil
}

func (m meeting) receive(fd int, buf []byte) ([]byte, descriptors, error) {
	if m.own == nil {
		return receivePacket(fd, buf, nil)
	}
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err != nil {
		return nil, nil, err
	}
	defer unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 0) //nolint:errcheck // it has just worked
	return receivePacket(fd, buf, m.peer)
}

// newConn prepares this side of a link, with all that could fail for want of descriptors.
func (t *transport) newConn(m meeting) (_ *conn, err error) {
	c := &conn{t: t, socket: -1, event: -1, peerEvent: -1, pid: int(m.peer.Pid), trusted: ownUser(m.peer.Uid)}
	c.swellAt, c.views, c.lent = residentLen, make(map[uint64]*view), make(map[*region]bool)
	// The copy outlives the meeting, and Go's poller does not watch it.
	err = m.control(func(fd int) (err error) {
		c.socket, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	if err == nil {
		c.event, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	}
	if err != nil {
		c.release()
		return nil, fmt.Errorf("opening a descriptor: %w", err)
	}
	if c.trusted && !t.config.disableCMA {
		if c.gate, err = cma.OpenGate(); err != nil {
			t.logger.Info("long messages go through the ring", "reason", err)
		}
	}
	return c, nil
}

// greet sends this side's half of the handshake.
func (c *conn) greet(m meeting, g greeting, segment ...int) error {
	g.pass = c.gate.Pass()
	return c.t.withBell(func(bell int) error { return m.say(g, append([]int{bell, c.event}, segment...)...) })
}

// join takes in the peer's half, once the segment is mapped.
func (c *conn) join(ownSide int, g greeting, fds descriptors) (err error) {
	if c.peerBell, err = mapFromPeer(fds[bellAt], bellLen); err != nil {
		return err
	}
	// Whoever shares an eventfd can make a write to it block, so a stranger is woken through the socket.
	if c.trusted {
		c.peerEvent = fds.take(eventAt)
		var stat unix.Stat_t
		if unix.Fstat(c.peerEvent, &stat) != nil || stat.Size != 0 || stat.Mode&unix.S_IFMT&^unix.S_IFREG != 0 {
			return wire.Violation("it sent something else for an eventfd")
		}
	}
	own, out := sideOf(c.segment, ownSide)
	peer, in := sideOf(c.segment, 1-ownSide)
	c.own, c.peer, c.tx, c.rx = own, peer, ring.NewWriter(out), ring.NewReader(in)
	if c.gate != nil && c.trusted {
		switch c.memory, err = cma.Attach(c.pid, g.pass); {
		case err == nil:
			c.own.borrows.Store(borrowsAny)
		case errors.Is(err, unix.EPERM) && cma.CanOpenFiles(c.pid):
			c.own.borrows.Store(borrowsMapped)
			c.t.logger.Info("long messages from this peer come through the ring, unless they lie in memory from Alloc", "pid", c.pid,
				"reason", "kernel.yama.ptrace_scope or a seccomp filter forbids process_vm_readv")
		default:
			c.t.logger.Info("long messages from this peer come through the ring", "pid", c.pid, "reason", err)
		}
	}
	return nil
}

func mapFromPeer(fd, size int) ([]byte, error) {
	mem, err := shared.Map(fd, size)
	if errors.Is(err, shared.ErrUnsafe) || errors.Is(err, os.ErrPermission) {
		return nil, wire.Violation("%w", err)
	}
	return mem, err
}

// diallerName names the end of a MSG connection that listens nowhere.
func (g greeting) diallerName() string {
	return address{word: fmt.Sprintf("dialler-%016x", g.nonce)}.String()
}
