package tcp_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/wire"
	_ "github.com/go-ofi/gofabric/providers/tcp"
	"github.com/go-ofi/gofabric/providers/tcp/internal/cwire"
)

// patience only ends a test that would hang.
const patience = 30 * time.Second

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func wantError(t *testing.T, err, kind error, says string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), says) {
		t.Errorf("the error is %q; want it to match %q and say %q", err, kind, says)
	}
}

func open(t *testing.T, a fabric.EndpointAttr) *fabric.Endpoint {
	t.Helper()
	infos := must(fabric.GetInfo(t.Context(), fabric.Hints{Provider: "tcp", Source: "127.0.0.1"}))(t)
	f := must(fabric.OpenFabric(infos[0]))(t)
	t.Cleanup(func() { _ = f.Close() }) // a mock does not say goodbye
	return must(must(f.OpenDomain(fabric.DomainAttr{}))(t).OpenEndpoint(a))(t)
}

// mock plays a peer byte by byte, for what no C library at hand will do on demand.
type mock struct {
	t      *testing.T
	conn   net.Conn
	frames *cwire.Frames
}

func newMock(t *testing.T, conn net.Conn) *mock {
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return &mock{t, conn, cwire.NewFrames(false)}
}

func dialMock(t *testing.T, e *fabric.Endpoint) *mock {
	t.Helper()
	return newMock(t, must(net.Dial("tcp", strings.TrimPrefix(e.Name(), "tcp://")))(t))
}

// listenMock returns a name, and a function that takes the next dial to it and reads its request.
func listenMock(t *testing.T) (name string, accept func() *mock) {
	t.Helper()
	l := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	t.Cleanup(func() { _ = l.Close() })
	_ = l.SetDeadline(time.Now().Add(patience))
	return l.Addr().String(), func() *mock {
		m := newMock(t, must(l.Accept())(t))
		m.control()
		return m
	}
}

// requestOfC is what a C endpoint that listens on port sends.
func requestOfC(port uint16, pid uint32) []byte {
	return cwire.Control{Type: cwire.Request, Data: cwire.Greeting{Port: port, PID: pid}.Bytes(false)}.Bytes()
}

// connectAsC makes the handshake, and returns whether it was accepted.
func (m *mock) connectAsC(port uint16, pid uint32) bool {
	m.write(requestOfC(port, pid))
	return m.control().Type == cwire.Accept
}

func (m *mock) write(b []byte) {
	m.t.Helper()
	must(m.conn.Write(b))(m.t)
}

func (m *mock) control() cwire.Control {
	m.t.Helper()
	return must(cwire.ReadControl(m.conn))(m.t)
}

func (m *mock) send(h wire.Header, payload string) {
	m.t.Helper()
	h.Len, h.Size = len(payload), uint64(len(payload))
	b := make([]byte, cwire.MaxHeaderLen)
	m.write(append(b[:m.frames.Encode(&h, b)], payload...))
}

func (m *mock) receive() (h wire.Header, payload string) {
	m.t.Helper()
	var b []byte
	for must(m.frames.Decode(&h, b))(m.t) == 0 {
		b = append(b, m.read(8)...)
	}
	return h, string(m.read(h.Len))
}

func (m *mock) read(n int) []byte {
	m.t.Helper()
	b := make([]byte, n)
	must(io.ReadFull(m.conn, b))(m.t)
	return b
}

func (m *mock) wantHangUp() {
	m.t.Helper()
	var timeout net.Error
	if n, err := io.Copy(io.Discard, m.conn); n != 0 || errors.As(err, &timeout) && timeout.Timeout() {
		m.t.Errorf("read %d bytes and %v, where a hang-up was due", n, err)
	}
}
