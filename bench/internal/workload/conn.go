//go:build linux

package workload

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/fabnet"
)

const batchLimit = 32 << 10

func (s *session) openConns(ctx context.Context, spec Spec, ready func()) error {
	next := func() (net.Conn, error) { return dial(ctx, spec) }
	if spec.Server {
		l, err := listen(ctx, spec)
		if err != nil {
			return err
		}
		s.keep(l)
		next = l.Accept
		ready()
	}
	for range spec.Lanes {
		conn, err := next()
		if err != nil {
			return err
		}
		if spec.Encrypted {
			s.keep(conn) // and not the tls.Conn, whose goodbye fails if the peer has closed first
			secure, err := encrypt(conn, spec)
			if err != nil {
				return err
			}
			s.channels = append(s.channels, byteStream{secure, secure})
			continue
		}
		if spec.Carrier != Socket {
			s.keep(conn)
			s.channels = append(s.channels, byteStream{conn, conn})
			continue
		}
		bare, err := detach(conn)
		if err != nil {
			return err
		}
		s.keep(bare)
		s.channels = append(s.channels, bare.channel(spec))
	}
	return nil
}

func listen(ctx context.Context, s Spec) (net.Listener, error) {
	if s.Carrier == Fabnet {
		return fabnet.Config{Provider: s.Provider}.Listen(ctx, s.Addr)
	}
	network, addr := s.netAddr()
	return new(net.ListenConfig).Listen(ctx, network, addr)
}

func dial(ctx context.Context, s Spec) (net.Conn, error) {
	if s.Carrier == Fabnet {
		return fabnet.Config{Provider: s.Provider}.Dial(ctx, s.Addr)
	}
	network, addr := s.netAddr()
	return new(net.Dialer).DialContext(ctx, network, addr)
}

func (s Spec) netAddr() (network, addr string) {
	if s.Carrier == Unix {
		return "unix", "@gofabric-bench-" + s.Addr
	}
	return "tcp", s.Addr
}

// byteStream writes each message by itself.
type byteStream struct {
	r io.Reader
	w io.Writer
}

func (b byteStream) send(buf []byte) error {
	_, err := b.w.Write(buf)
	return err
}

func (b byteStream) recv(buf []byte) error {
	_, err := io.ReadFull(b.r, buf)
	return err
}

// batching holds its messages back until it needs an answer.
type batching struct {
	byteStream
	held *bufio.Writer
}

func (g batching) recv(buf []byte) error {
	if err := g.held.Flush(); err != nil {
		return err
	}
	return g.byteStream.recv(buf)
}

// spinSocket is a non-blocking socket that Go's poller does not know: the least that TCP can cost.
type spinSocket int

// detach closes conn, and returns its socket.
func detach(conn net.Conn) (spinSocket, error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return 0, errors.New("a bare socket needs a TCP connection")
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return 0, err
	}
	var fd int
	controlErr := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	return spinSocket(fd), errors.Join(controlErr, err, conn.Close())
}

func (s spinSocket) channel(spec Spec) channel {
	switch {
	case spec.Pattern != Stream:
		return byteStream{s, s}
	case spec.Server:
		return byteStream{bufio.NewReaderSize(s, batchLimit), s}
	default:
		held := bufio.NewWriterSize(s, batchLimit)
		return batching{byteStream{s, held}, held}
	}
}

func (s spinSocket) Read(buf []byte) (int, error) {
	n, err := s.spin(unix.SYS_RECVFROM, buf)
	if err == nil && n == 0 {
		err = io.EOF
	}
	return n, err
}

func (s spinSocket) Write(buf []byte) (written int, err error) {
	for written < len(buf) && err == nil {
		var n int
		n, err = s.spin(unix.SYS_SENDTO, buf[written:])
		written += n
	}
	return written, err
}

func (s spinSocket) spin(call uintptr, buf []byte) (int, error) {
	for {
		n, _, errno := unix.RawSyscall6(call, uintptr(s), uintptr(unsafe.Pointer(unsafe.SliceData(buf))), uintptr(len(buf)), 0, 0, 0)
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EAGAIN && errno != unix.EINTR {
			return 0, errno
		}
	}
}

func (s spinSocket) Close() error { return unix.Close(int(s)) }
