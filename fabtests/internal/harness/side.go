package harness

import (
	"cmp"
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	"github.com/go-ofi/gofabric/fabtests/internal/oob"
)

// The words that the ends swap on the side socket to keep in step.
const (
	sideSync  = "a"
	sideReady = "\x00\x00\x00\x00"
)

// side is the plain TCP connection beside the fabric. The C programs cannot handle a short read, so each
// record is one write.
type side struct {
	conn     net.Conn
	received io.Reader
	client   bool
	watchdog *watchdog
	gone     int // the exit status if the peer closes it
}

func (r *run) sideNetwork() string {
	if r.ipv6 {
		return "tcp6"
	}
	return "tcp"
}

func (r *run) listenSide() (net.Listener, error) {
	host := r.sideHost
	if host == "" && r.pattern != utility { // fi_pingpong's -s is for the fabric alone
		host = hostOf(r.source)
	}
	return oob.Listen(r.ctx, r.sideNetwork(), cli.WithPort(host, r.sidePort))
}

// filterSide starts to accept connections. It tells of the first that is no client, in case it was meant to be.
func (r *run) filterSide(l net.Listener, p oob.Protocol) {
	var told sync.Once
	isClient := p.IsClient
	p.IsClient = func(conn net.Conn, opening io.Reader) bool {
		ok := isClient(conn, opening)
		// Setting a deadline fails only on a connection that the filter has closed, which did nothing wrong.
		if closedHere := conn.SetDeadline(time.Time{}) != nil; !ok && !closedHere {
			told.Do(func() {
				r.say("ignoring %v and any other connection that is not a client; both ends need the same program and the same options", conn.RemoteAddr())
			})
		}
		return ok
	}
	r.filter = oob.NewFilter(l, p)
}

// opensWith knows a client by its first word, after which it waits for an answer.
func opensWith(word string) func(net.Conn, io.Reader) bool {
	return func(_ net.Conn, opening io.Reader) bool {
		got := make([]byte, len(word)+1)
		n, _ := io.ReadAtLeast(opening, got, len(word))
		return string(got[:n]) == word
	}
}

// firstConnectedWord is what the client of a connected endpoint says first on the side socket.
func (o *options) firstConnectedWord() string {
	if o.pattern == utility {
		return utilityQuestion
	}
	return sideSync
}

func (r *run) acceptSide() error {
	conn, err := r.filter.Next(r.ctx)
	if err == nil {
		r.filter.Close()
		r.adoptSide(conn)
	}
	return err
}

func (r *run) closeSide() {
	if r.filter != nil {
		r.filter.Close()
	}
	if r.side != nil {
		_ = r.side.conn.Close()
	}
}

func (r *run) dialSide() error {
	var dialer net.Dialer
	address := cli.WithPort(cmp.Or(r.sideHost, hostOf(r.host)), r.sidePort)
	if r.pattern == utility {
		address = cli.WithPort(cmp.Or(r.sideHost, r.host), r.sidePort)
		if r.ownPort != unset {
			dialer.LocalAddr, r.ownPort = &net.TCPAddr{Port: r.ownPort}, unset
		}
	}
	return r.reach(address, func() (absent bool, err error) {
		conn, err := dialer.DialContext(r.ctx, r.sideNetwork(), address)
		if err == nil {
			r.adoptSide(conn)
		}
		return refused(err), err
	})
}

// adoptSide reads conn in the background, so that the peer's death is noticed during a wait on the fabric too.
func (r *run) adoptSide(conn net.Conn) {
	received, pipe := io.Pipe()
	r.side = &side{conn: conn, received: received, client: r.client(), watchdog: &r.watchdog, gone: cli.StatusPeerGone}
	if r.pattern == utility {
		r.side.gone = cli.StatusAborted
	}
	go func() {
		_, err := io.Copy(pipe, conn)
		err = r.side.closed(cmp.Or(err, io.EOF))
		r.watchdog.lose(err)
		_ = pipe.CloseWithError(err)
	}()
	context.AfterFunc(r.ctx, func() { _ = pipe.CloseWithError(context.Canceled) })
	r.watchdog.expect(0)
	r.debugf("side socket from %v to %v", conn.LocalAddr(), conn.RemoteAddr())
}

func (s *side) closed(cause error) error { return cli.Fail(s.gone, "%w: %w", errSideClosed, cause) }

func (s *side) Read(b []byte) (int, error) {
	defer s.watchdog.alive()
	return s.received.Read(b)
}

// write does not block: the ends take turns, and a record is far smaller than a socket's buffer.
func (s *side) write(b []byte) error {
	if _, err := s.conn.Write(b); err != nil {
		return s.closed(err)
	}
	return nil
}

func (s *side) read(size int) ([]byte, error) {
	b := make([]byte, size)
	_, err := io.ReadFull(s, b)
	return b, err
}

func (s *side) expect(word string) error {
	got, err := s.read(len(word))
	if err == nil && string(got) != word {
		return badRecord("%q on the side socket, where %q was due", got, word)
	}
	return err
}

// swap has the client ask, and the server answer.
func (s *side) swap(question, answer string) error {
	if s.client {
		if err := s.write([]byte(question)); err != nil {
			return err
		}
		return s.expect(answer)
	}
	if err := s.expect(question); err != nil {
		return err
	}
	return s.write([]byte(answer))
}
