package tcp

import (
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/epoll"
	"github.com/go-ofi/gofabric/internal/rawsys"
)

// While one socket alone is busy it is read directly, which saves asking epoll before each message. If that
// lasts it leaves the set, which saves its peer's send the cost of telling epoll.
const (
	readsToBeHot  = 3
	readsToLeave  = 64
	pollsPerEpoll = 16
)

// maxUnsent keeps the kernel's queue short, since a frame can pass a transfer only before it is in there.
const maxUnsent = 128 << 10

// firstWindow is what a peer may have in flight at the start. The kernel's 64 KiB grows late after a handshake's
// pauses, and a sender with BBR then takes that for the path's limit, for seconds.
const firstWindow = 1 << 20

// poller serves the sockets that were taken out of Go's network poller.
type poller struct {
	set     *epoll.Set
	last    *rawSocket // that had input
	streak  int        // times in a row that it was that one
	outside *rawSocket // last, while it is out of the set
	polls   int        // until epoll is asked again
}

func newPoller(wake func()) (*poller, error) {
	set, err := epoll.New(wake)
	return &poller{set: set}, err
}

func (p *poller) poll() (worked bool) {
	if p.polls--; p.polls < 0 || p.last == nil || p.streak < readsToBeHot || p.last.events != unix.EPOLLIN {
		p.polls = pollsPerEpoll
		if worked = p.set.Poll() > 0; p.outside == nil {
			return worked
		}
	}
	s := p.last
	if !s.stream.readable() {
		return worked
	}
	if p.streak++; p.streak == readsToLeave && s.events == unix.EPOLLIN {
		p.set.Remove(s.fd)
		p.outside = s
	}
	return true
}

// recall puts the busy socket back in the set.
func (p *poller) recall() {
	if s := p.outside; s != nil {
		p.outside, s.events = nil, 0
		s.want(true, false)
	}
	p.streak = min(p.streak, readsToBeHot)
}

// rouse makes the next poll ask epoll.
func (p *poller) rouse() { p.polls = 0 }

func (p *poller) arm() {
	p.rouse() // any socket may be what ends the sleep
	p.recall()
	p.set.Arm()
}

func (p *poller) close() error { return p.set.Close() }

// adopt takes the descriptor away from conn, which it closes.
func (p *poller) adopt(conn *net.TCPConn, local bool) (socket, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &rawSocket{poller: p}
	var dupErr error
	if err := raw.Control(func(fd uintptr) { s.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return nil, err
	}
	if dupErr != nil {
		return nil, dupErr
	}
	if local {
		// Nothing can be congested here, and the bookkeeping and pacing of cubic or bbr are all cost.
		_ = unix.SetsockoptString(s.fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	} else {
		// Linux grows the receive buffer to hold a low-water mark, and unlike after SO_RCVBUF, goes on tuning it.
		_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, firstWindow)
		_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, 1)
	}
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
	_ = conn.SetNoDelay(true) // an adopted listener may have turned it off
	_ = conn.Close()
	return s, nil
}

// rawSocket implements socket with system calls on the caller's goroutine.
type rawSocket struct {
	poller *poller
	stream *stream
	fd     int
	events uint32 // zero if it is not in the set
}

func (s *rawSocket) start(stream *stream) error {
	s.stream, s.events = stream, unix.EPOLLIN
	return s.poller.set.Add(s.fd, s.events, s)
}

// Ready implements epoll.Handler.
func (s *rawSocket) Ready(events uint32) {
	const trouble = unix.EPOLLERR | unix.EPOLLHUP
	if events&(unix.EPOLLOUT|trouble) != 0 && s.events&unix.EPOLLOUT != 0 {
		s.stream.writable()
	}
	if events&(unix.EPOLLIN|trouble) != 0 && s.events&unix.EPOLLIN != 0 {
		if p := s.poller; p.last == s {
			p.streak = min(p.streak+1, readsToBeHot)
		} else {
			p.recall()
			p.last, p.streak = s, 0
		}
		s.stream.readable()
	}
}

func (s *rawSocket) want(read, write bool) {
	var events uint32
	if read {
		events |= unix.EPOLLIN
	}
	if write {
		events |= unix.EPOLLOUT
	}
	if s.poller.outside == s && events != s.events {
		s.poller.outside, s.poller.streak, s.events = nil, 0, 0
	}
	switch set := s.poller.set; {
	case events == s.events:
	case events == 0: // or a hang-up would be reported without end
		set.Remove(s.fd)
	case s.events != 0:
		set.Modify(s.fd, events)
	case set.Add(s.fd, events, s) != nil:
		_ = unix.Shutdown(s.fd, unix.SHUT_RDWR) // unwatched it would hang in silence; now the peer knows
		events = 0
	}
	s.events = events
}

func (s *rawSocket) recv(first, second []byte) (n int, err error) {
	var errno unix.Errno
	if len(second) == 0 {
		n, errno = rawsys.Recv(s.fd, first)
	} else {
		n, errno = rawsys.Recv2(s.fd, first, second)
	}
	if n == 0 && errno == 0 {
		return 0, io.EOF
	}
	return n, lasting(errno)
}

func (s *rawSocket) send(first, second []byte) (n int, err error) {
	var errno unix.Errno
	if len(second) == 0 {
		n, errno = rawsys.Send(s.fd, first)
	} else {
		n, errno = rawsys.Send2(s.fd, first, second)
	}
	return n, lasting(errno)
}

func (s *rawSocket) recvParts(parts [][]byte, last []byte) (int, error) {
	n, errno := rawsys.RecvParts(s.fd, parts, last)
	if n == 0 && errno == 0 {
		return 0, io.EOF
	}
	return n, lasting(errno)
}

func (s *rawSocket) sendParts(first []byte, parts [][]byte) (int, error) {
	n, errno := rawsys.SendParts(s.fd, first, parts)
	return n, lasting(errno)
}

// lasting returns nil for an error that another try may not meet.
func lasting(errno unix.Errno) error {
	if errno == 0 || errno == unix.EAGAIN || errno == unix.EINTR {
		return nil
	}
	return errno
}

func (*rawSocket) backlog() int  { return 0 }
func (s *rawSocket) closeWrite() { _ = unix.Shutdown(s.fd, unix.SHUT_WR) }

func (s *rawSocket) status() status {
	info, err := unix.GetsockoptTCPInfo(s.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return status{}
	}
	awaited := info.Unacked > 0 || info.Probes > 0 || info.Notsent_bytes > 0 && info.Snd_wnd >= info.Snd_mss
	return status{time.Duration(info.Rtt) * time.Microsecond, awaited, info.Bytes_acked}
}

func (s *rawSocket) arrived() bool {
	unacked, err := unix.IoctlGetInt(s.fd, unix.SIOCOUTQ)
	pending, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	return err == nil && unacked <= 1 && pending == 0 // this end's own hang-up counts as a byte
}

// nudge relies on Linux pushing the queue whenever TCP_NODELAY is set.
func (s *rawSocket) nudge() { _ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) }

func (s *rawSocket) close() {
	if s.stream != nil {
		s.want(false, false)
		if s.poller.last == s {
			s.poller.last = nil
		}
	}
	_ = unix.Close(s.fd)
}

// sharePort keeps a dial from owning the port that it is given: connections to other peers may have it too, and so may
// a listener, now or while the closed connection lingers. Until connectTo undoes it, a close resets, so that a dial
// which has reached itself leaves nothing behind.
func sharePort(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
		_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	})
}
