package harness

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

// The words that the ends swap on the side socket to keep in step.
const (
	sideSync  = "a"
	sideReady = "\x00\x00\x00\x00"
)

// side is the plain TCP connection beside the fabric. The C programs cannot handle a short read, so each
// record is one write.
type side struct {
	conn   net.Conn
	client bool
	watch  *watch
	// goneStatus is the exit status if the peer closes it.
	goneStatus int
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
	l, err := new(net.ListenConfig).Listen(r.ctx, r.sideNetwork(), withPort(host, r.sidePort))
	if err == nil {
		context.AfterFunc(r.ctx, func() { _ = l.Close() })
	}
	return l, err
}

func (r *run) acceptSide(l net.Listener) error {
	conn, err := l.Accept()
	_ = l.Close()
	if err == nil {
		r.adoptSide(conn)
	}
	return err
}

func (r *run) dialSide() error {
	var dialer net.Dialer
	address := withPort(cmp.Or(r.sideHost, hostOf(r.host)), r.sidePort)
	if r.pattern == utility {
		address = withPort(cmp.Or(r.sideHost, r.host), r.sidePort)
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

func (r *run) adoptSide(conn net.Conn) {
	r.side = &side{conn: conn, client: r.client(), watch: &r.watch, goneStatus: cli.StatusPeerGone}
	if r.pattern == utility {
		r.side.goneStatus = cli.StatusAborted
	}
	context.AfterFunc(r.ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	r.watch.expect(0)
	r.debugf("side socket from %v to %v", conn.LocalAddr(), conn.RemoteAddr())
}

func (s *side) Read(b []byte) (int, error) {
	n, err := s.conn.Read(b)
	return n, s.outcome(err)
}

func (s *side) write(b []byte) error {
	_, err := s.conn.Write(b)
	return s.outcome(err)
}

func (s *side) outcome(err error) error {
	var timeout net.Error
	switch {
	case err == nil:
		s.watch.alive()
		return nil
	case errors.As(err, &timeout) && timeout.Timeout():
		return context.Canceled // only the end of the run sets a deadline
	}
	return cli.Fail(s.goneStatus, "%w: %w", errSideClosed, err)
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
