package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

// requestLimit is how long a connection may take to say what it wants, or to be answered.
const requestLimit = 30 * time.Second

// server serves one session. It starts only this program, in the roles that this build knows.
type server struct {
	source  string
	secret  string
	taken   atomic.Bool
	verdict chan error
	running sync.WaitGroup
}

func newServer(source string) *server {
	return &server{source: source, secret: rand.Text(), verdict: make(chan error, 1)}
}

func serve(ctx context.Context, o options) error {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(o.source, strconv.Itoa(o.port)))
	if err != nil {
		return fmt.Errorf("%w; choose another port with -P, or another address with -s", err)
	}
	say("listening on %s", l.Addr())
	s := newServer(o.source)
	ctx, cancel := context.WithCancel(ctx)
	defer s.running.Wait()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = l.Close() })
	failed := make(chan error, 1)
	s.running.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				failed <- err
				return
			}
			s.take(ctx, conn)
		}
	})
	select {
	case err = <-failed:
	case err = <-s.verdict:
		if err == nil {
			say("all tests passed")
		}
	}
	return err
}

// take serves a connection until it or ctx ends.
func (s *server) take(ctx context.Context, conn net.Conn) {
	s.running.Go(func() {
		defer conn.Close() //nolint:errcheck // all that matters has been written
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		l := newLine(conn)
		var r request
		_ = conn.SetReadDeadline(time.Now().Add(requestLimit))
		if l.receive(&r) != nil {
			return
		}
		_ = conn.SetReadDeadline(time.Time{})
		if err := s.grant(ctx, l, r, hostOf(conn.LocalAddr())); err != nil {
			l.answer("", err)
		}
	})
}

func (s *server) grant(ctx context.Context, l line, r request, reachedAt string) error {
	switch {
	case r.Version != wireVersion:
		return fmt.Errorf("the client speaks version %d of the control protocol, and the server version %d", r.Version, wireVersion)
	case r.Kind == askSession && !s.taken.Swap(true):
		l.answer(s.secret, nil)
		_, err := l.await()
		s.verdict <- err
		return nil
	case subtle.ConstantTimeCompare([]byte(r.Secret), []byte(s.secret)) == 0:
		return errors.New("the server has another client")
	case r.Kind == askCase:
		l.answer("", nil)
		stage.Relay(l)
		return nil
	}
	host, err := hostFor(ctx, r.Provider, s.source, reachedAt)
	if err != nil || r.Kind == askHost {
		l.answer(host, err)
		return nil
	}
	b, ok := findBenchmark(r.Benchmark)
	if !ok {
		return fmt.Errorf("the server has no test %q; run the same version on both hosts", r.Benchmark)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.running.Go(func() {
		_, _ = io.Copy(io.Discard, l)
		cancel()
	})
	config := stage.Config{Provider: r.Provider, Host: host, TimeScale: float64(cmp.Or(r.TimeScale, 1))}
	l.answer("", b.runServer(ctx, config, func(at string) { l.answer(at, nil) }))
	return nil
}

// hostOf returns the address of one end of a control connection.
func hostOf(a net.Addr) string {
	if host, _, err := net.SplitHostPort(a.String()); err == nil {
		return host
	}
	return "127.0.0.1" // a pipe, on one host
}
