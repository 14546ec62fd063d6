package fabnet_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/fabnet"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestListenerClose(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		l := listen(t)
		client, server := pair(t, l)
		unaccepted := dial(t, l.Addr().String())
		must(t, l.Close())

		_, err := l.Accept()
		wantOpError(t, err, "accept", net.ErrClosed)
		wantOpError(t, l.Close(), "close", net.ErrClosed)
		_, err = fabnet.Config{}.Dial(t.Context(), l.Addr().String())
		wantOpError(t, err, "dial", syscall.ECONNREFUSED)
		if _, err = unaccepted.Read(make([]byte, 1)); !strings.HasPrefix(os.Getenv("FI_PROVIDER"), "ofi") { // which cannot reset
			wantOpError(t, err, "read", syscall.ECONNRESET)
		}

		_, err = client.Write([]byte("still here"))
		must(t, errors.Join(err, client.Close()))
		wantStream(t, server, []byte("still here"))
	})
}

func TestDialsBeyondTheBacklogWait(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		const dials = 20
		fabnet.SetBacklog(t, 1)
		l := listen(t)
		var dialling errgroup.Group
		for range dials {
			dialling.Go(func() error {
				c, err := fabnet.Config{}.Dial(t.Context(), l.Addr().String())
				if err == nil {
					t.Cleanup(func() { _ = c.Close() })
				}
				return err
			})
		}
		for timedOut := false; !timedOut; { // which shows that the backlog is full
			soon, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			c, err := fabnet.Config{}.Dial(soon, l.Addr().String())
			if cancel(); err == nil {
				must(t, c.Close())
			} else if timedOut = true; !os.IsTimeout(err) || errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("a dial that waited for its deadline gave %v", err)
			}
		}
		go func() {
			for c, err := l.Accept(); err == nil; c, err = l.Accept() {
				_ = c.Close()
			}
		}()
		must(t, dialling.Wait())
	})
}

func TestAddresses(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		l := listen(t)
		if a, ok := l.Addr().(*net.TCPAddr); !ok || a.Port == 0 || a.IP.String() != jobs.Host() {
			t.Errorf("the listener's address is %#v", l.Addr())
		}
		client, server := pair(t, l)
		if client.RemoteAddr().String() != l.Addr().String() || server.RemoteAddr().String() != client.LocalAddr().String() {
			t.Errorf("the client is %v to %v, and the server %v to %v, on listener %v",
				client.LocalAddr(), client.RemoteAddr(), server.LocalAddr(), server.RemoteAddr(), l.Addr())
		}
		if a, ok := server.RemoteAddr().(*net.TCPAddr); !ok || a.Port == 0 || a.IP.String() != jobs.Host() {
			t.Errorf("the client's address is %#v", server.RemoteAddr())
		}
		_, err := fabnet.Config{}.Listen(t.Context(), l.Addr().String())
		wantOpError(t, err, "listen", syscall.EADDRINUSE)

		expired, cancel := context.WithDeadline(t.Context(), time.Unix(1, 0))
		defer cancel()
		_, err = fabnet.Config{}.Dial(expired, l.Addr().String())
		wantOpError(t, err, "dial", context.DeadlineExceeded)
	})
}

func TestChoiceOfProvider(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "shm needs Linux")
	}
	t.Setenv("FI_PROVIDER", "")
	named, err := fabnet.Config{}.Listen(t.Context(), "shm://fabnet-"+strings.ReplaceAll(jobs.FreeAddress(t), ":", "-"))
	must(t, err)
	defer func() { must(t, named.Close()) }()
	if client, _ := pair(t, named); client.RemoteAddr().Network() != "shm" {
		t.Errorf("the peer is %#v", client.RemoteAddr())
	}

	overTCP := listen(t).Addr().String()
	_, err = fabnet.Config{Provider: "shm"}.Dial(t.Context(), overTCP)
	wantOpError(t, err, "dial", syscall.ECONNREFUSED)
	c, err := fabnet.Config{Provider: "shm, TCP"}.Dial(t.Context(), overTCP)
	must(t, err)
	must(t, c.Close())
	_, err = fabnet.Config{Provider: "smh"}.Dial(t.Context(), overTCP)
	wantOpError(t, err, "dial", fabric.ErrNoProvider)
}

func TestHTTP(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP1": false, "HTTP2 with TLS": true} {
		t.Run(name, func(t *testing.T) {
			jobs.OnEachProvider(t, func(t *testing.T) { testHTTP(t, http2) })
		})
	}
}

func testHTTP(t *testing.T, http2 bool) {
	server := &httptest.Server{Listener: listen(t), EnableHTTP2: http2, Config: &http.Server{
		ReadTimeout: time.Minute, WriteTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		}),
	}}
	if http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	defer server.Close()
	transport := server.Client().Transport.(*http.Transport)
	transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		return fabnet.Config{}.Dial(ctx, address)
	}
	if http2 {
		transport.TLSClientConfig.ServerName = "example.com" // in httptest's certificate
	}
	transport.MaxConnsPerHost = 2
	post := func(sent []byte) error {
		response, err := server.Client().Post(server.URL, "application/octet-stream", bytes.NewReader(sent))
		if err != nil {
			return err
		}
		got, err := io.ReadAll(response.Body)
		if !bytes.Equal(got, sent) || (response.ProtoMajor == 2) != http2 {
			t.Errorf("%d bytes came back as %d others, over %s", len(sent), len(got), response.Proto)
		}
		return errors.Join(err, response.Body.Close())
	}
	var posts errgroup.Group
	for _, size := range []int{0, 1, 100, 5000, 70_000, 1_500_000, 10, 20, 30, 40} {
		posts.Go(func() error { return post(pattern(size)) })
	}
	must(t, posts.Wait())
}
