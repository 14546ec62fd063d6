package tcp

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"

	"github.com/go-ofi/gofabric/internal/bufpool"
)

const (
	// sealedInput is the most that is read in one call, and sealedOutput the most that is encrypted for one.
	sealedInput  = 128 << 10
	sealedOutput = 64 << 10
	// recordOverhead is more than TLS adds to sealedOutput, even in the short records of a new connection.
	recordOverhead = 4 << 10
)

// carrier is the connection under a tls.Conn. After the handshake a secureSocket may take it over.
type carrier struct {
	net.Conn
	socket *secureSocket
}

// Read gives a temporary error when it has nothing. A tls.Conn then keeps a partial record, and forgets the error.
func (c *carrier) Read(p []byte) (int, error) {
	s := c.socket
	if s == nil {
		return c.Conn.Read(p)
	}
	if len(s.unread) == 0 {
		return 0, os.ErrDeadlineExceeded
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (c *carrier) Write(p []byte) (int, error) {
	s := c.socket
	if s == nil {
		return c.Conn.Write(p)
	}
	if len(s.unsent)+len(p) > 3*sealedOutput { // answers to a peer that asks for new keys, and does not read
		return 0, errors.New("the peer does not read the answers to its TLS messages")
	}
	s.unsent = append(s.unsent, p...)
	return len(p), nil
}

// secureSocket implements socket with TLS over a polled one, on the caller's goroutine. It has buffers only
// while they hold something.
type secureSocket struct {
	socket
	tls    *tls.Conn
	stream *stream

	input, output  *bufpool.Buffer
	unread, unsent []byte // of those
	holding        bool   // it or tls may have input that the kernel will not remind it of
	reminded       bool
	read, write    bool // as the stream wants
	sendErr        error
}

func newSecureSocket(raw socket, conn *tls.Conn) socket {
	s := &secureSocket{socket: raw, tls: conn}
	conn.NetConn().(*carrier).socket = s
	return s
}

func (s *secureSocket) start(stream *stream) error {
	s.stream, s.read = stream, true
	s.hold() // the handshake may have read ahead
	return s.socket.start(stream)
}

func (s *secureSocket) hold() {
	if s.holding = true; !s.reminded {
		s.reminded = true
		s.stream.Soon(s.remind)
	}
}

func (s *secureSocket) remind() {
	if s.reminded = false; s.holding {
		s.stream.readable()
	}
}

func (s *secureSocket) recv(first, second []byte) (n int, err error) {
	if !s.holding {
		s.input = s.stream.transport.takeSealed()
		n, err = s.socket.recv(s.input.Bytes, nil)
		s.unread = s.input.Bytes[:n]
	}
	if s.holding || n > 0 {
		if n, err = s.open(first); n == len(first) && err == nil {
			var more int
			more, err = s.open(second)
			n += more
		}
	}
	if len(s.unread) == 0 && s.input != nil {
		s.stream.transport.giveSealed(s.input)
		s.input, s.unread = nil, nil
	}
	// An error comes again, once the bytes before it are taken.
	if s.holding = false; n > 0 && (n == len(first)+len(second) || err != nil) {
		s.hold()
		return n, nil
	}
	return n, err
}

// open decrypts what has been read, as far as there is room.
func (s *secureSocket) open(into []byte) (n int, err error) {
	for n < len(into) && err == nil {
		var got int
		got, err = s.tls.Read(into[n:])
		n += got
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, nil
	} else if isHangUp(err) {
		return n, io.EOF
	}
	return n, err
}

func (s *secureSocket) send(first, second []byte) (n int, err error) {
	for s.flush() && len(first)+len(second) > 0 {
		i := min(len(first), sealedOutput)
		j := 0
		if i == len(first) {
			j = min(len(second), sealedOutput)
		}
		s.output = bufpool.Get(i + j + min(i+j+64, recordOverhead))
		s.unsent = s.output.Bytes[:0]
		for _, part := range [...][]byte{first[:i], second[:j]} {
			if len(part) > 0 && s.sendErr == nil {
				_, s.sendErr = s.tls.Write(part)
			}
		}
		first, second, n = first[i:], second[j:], n+i+j
	}
	if len(s.unsent) > 0 {
		s.want(s.read, s.write)
	}
	return n, s.sendErr
}

// flush reports whether the kernel has all that was encrypted.
func (s *secureSocket) flush() bool {
	if len(s.unsent) > 0 && s.sendErr == nil {
		var n int
		n, s.sendErr = s.socket.send(s.unsent, nil)
		s.unsent = s.unsent[n:]
	}
	if len(s.unsent) > 0 || s.sendErr != nil {
		return false
	}
	s.output.Release()
	s.output, s.unsent = nil, nil
	return true
}

func (s *secureSocket) backlog() int { return len(s.unsent) }

// want is called each time that the socket is writable, and so goes on with the backlog.
func (s *secureSocket) want(read, write bool) {
	if read && !s.read && s.holding {
		s.hold()
	}
	if had := len(s.unsent) > 0; had && s.flush() {
		write = true // so that the stream hears of it
	}
	s.read, s.write = read, write
	s.socket.want(read, write || len(s.unsent) > 0 && s.sendErr == nil)
}

// takeSealed lends the buffer that secure sockets read into.
func (t *transport) takeSealed() (b *bufpool.Buffer) {
	if b, t.sealed = t.sealed, nil; b == nil {
		b = bufpool.Get(sealedInput)
	}
	return b
}

func (t *transport) giveSealed(b *bufpool.Buffer) {
	t.sealed.Release()
	t.sealed = b
}
