package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/fabtests/internal/oob"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

// tokenLen is short enough to type, and has 60 bits.
const tokenLen = 12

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
	l, err := oob.Listen(ctx, "tcp", net.JoinHostPort(strings.Trim(o.source, "[]"), strconv.Itoa(o.port)))
	if err != nil {
		return fmt.Errorf("%w; choose another port with -P, or another address with -s", err)
	}
	token := cmp.Or(o.token, strings.ToLower(rand.Text()[:tokenLen]))
	say("listening on %s", l.Addr())
	say("on the other host, run: %s --token %s HOST", command, token)
	filter := oob.NewFilter(l, oob.Protocol{IsClient: hasToken(token)})
	defer filter.Close()

	s := newServer(o.source)
	ctx, cancel := context.WithCancel(ctx)
	defer s.running.Wait()
	defer cancel()
	s.running.Go(func() {
		for conn, err := filter.Next(ctx); err == nil; conn, err = filter.Next(ctx) {
			s.take(ctx, conn)
		}
	})
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err = <-s.verdict:
		if err == nil {
			say("all tests passed")
		}
		return err
	}
}

// hasToken lets through the requests that have the token, in any letter case. It tells other clients why not.
func hasToken(token string) func(net.Conn, io.Reader) bool {
	return func(conn net.Conn, opening io.Reader) bool {
		var r request
		err := json.NewDecoder(opening).Decode(&r)
		switch {
		case err != nil:
			return false
		case r.Version != wireVersion:
			err = fmt.Errorf("the client speaks version %d of the control protocol, and the server version %d", r.Version, wireVersion)
		case subtle.ConstantTimeCompare([]byte(strings.ToLower(r.Token)), []byte(strings.ToLower(token))) == 0:
			err = errors.New("the token is wrong; give the --token that the server printed")
		default:
			return true
		}
		newLine(conn).answer("", err)
		return false
	}
}

// take serves a connection until it or ctx ends.
func (s *server) take(ctx context.Context, conn net.Conn) {
	s.running.Go(func() {
		defer conn.Close() //nolint:errcheck // all that matters has been written
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		l := newLine(conn)
		var r request
		if l.receive(&r) != nil {
			return
		}
		if err := s.handle(ctx, l, r, hostOf(conn.LocalAddr())); err != nil {
			l.answer("", err)
		}
	})
}

func (s *server) handle(ctx context.Context, l line, r request, reachedAt string) error {
	switch {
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
