package acceptor

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// pipes is a listener of what it is sent, where nil is a failure.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return nil }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	switch conn, open := <-p; {
	case !open:
		return nil, net.ErrClosed
	case conn == nil:
		return nil, errors.New("no descriptors")
	default:
		return conn, nil
	}
}

func (p pipes) dial() net.Conn {
	near, far := net.Pipe()
	p <- far
	return near
}

// start has room for one handshake, which is one byte, and reports what each call of heard returns.
func start(log io.Writer) (pipes, *Acceptor, chan bool) {
	p, results := make(pipes), make(chan bool, 8)
	return p, Start(p, "name", 1, slog.New(slog.NewTextHandler(log, nil)), func(conn net.Conn, heard func() bool) {
		_, _ = conn.Read(make([]byte, 1))
		results <- heard()
	}), results
}

func TestASilentDialGivesWayAfterItsGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, a, results := start(io.Discard)
		defer func() { _ = a.Close() }()
		p.dial()
		began := time.Now()
		_, _ = p.dial().Write([]byte{1})
		if first, second := <-results, <-results; first == second || time.Since(began) != grace {
			t.Errorf("after %v, heard gave %v and %v", time.Since(began), first, second)
		}
	})
}

func TestADialThatIsHeardGivesWayAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, a, results := start(io.Discard)
		defer func() { _ = a.Close() }()
		began := time.Now()
		for _, conn := range []net.Conn{p.dial(), p.dial()} {
			if _, _ = conn.Write([]byte{1}); !<-results || time.Since(began) != 0 {
				t.Error("a dial was dropped, or had to wait")
			}
		}
	})
}

func TestFailuresAreLoggedOnceAndCloseDropsSilentDials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		p, a, results := start(&log)
		p <- nil
		p <- nil
		admitted, waiting := p.dial(), p.dial()
		if err := a.Close(); err != nil || <-results || strings.Count(log.String(), "no descriptors") != 1 {
			t.Errorf("Close = %v, with the log %q", err, log.String())
		}
		for _, conn := range []net.Conn{admitted, waiting} {
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("a silent dial got %v", err)
			}
		}
	})
}
