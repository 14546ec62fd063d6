package fabnet_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"testing"

	"github.com/go-ofi/gofabric/fabnet"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) { jobs.Main(m, peer) }

// peer serves one connection in another process, in the way that its argument says.
func peer() {
	listen := fabnet.Config{}.Listen
	if len(os.Args) > 2 {
		listen = func(_ context.Context, address string) (net.Listener, error) { return net.Listen(os.Args[2], address) }
	}
	l, err := listen(context.Background(), jobs.AnyPort())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(l.Addr())
	c, err := l.Accept()
	if err != nil {
		log.Fatal(err)
	}
	switch os.Args[1] {
	case "echo":
		_, err = io.Copy(struct{ io.Writer }{c}, struct{ io.Reader }{c})
	case "discard":
		_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{c}, make([]byte, 256<<10))
	case "farewell":
		_, err = c.Write(pattern(farewellLen))
	}
	if err = errors.Join(err, c.Close()); err != nil {
		log.Fatal(err)
	}
}

const farewellLen = 900_000

func pattern(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := fabnet.Config{}.Listen(t.Context(), jobs.AnyPort())
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func dial(t testing.TB, address string) net.Conn {
	t.Helper()
	c, err := fabnet.Config{}.Dial(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// pair dials before it accepts, in one goroutine, as TCP allows.
func pair(t testing.TB, l net.Listener) (client, server net.Conn) {
	t.Helper()
	client = dial(t, l.Addr().String())
	server, err := l.Accept()
	must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return client, server
}

func dialProcess(t testing.TB, role string) (net.Conn, *jobs.Process) {
	t.Helper()
	p := jobs.Start(t, nil, jobs.Self(t), role)
	return dial(t, p.Line()), p
}

func closeWrite(c net.Conn) error { return c.(interface{ CloseWrite() error }).CloseWrite() }

// wantOpError checks that err is as package net would give it.
func wantOpError(t *testing.T, err error, op string, cause error) {
	t.Helper()
	opErr, ok := err.(*net.OpError) //nolint:errorlint // programs assert the type too
	if !ok || opErr.Op != op || !errors.Is(err, cause) {
		t.Fatalf("got %v, want a *net.OpError of %s that matches %q", err, op, cause)
	}
	if errors.Is(err, io.EOF) {
		t.Fatalf("%v matches io.EOF, which programs take for success", err)
	}
	if want := errors.Is(cause, os.ErrDeadlineExceeded) || errors.Is(cause, context.DeadlineExceeded); opErr.Timeout() != want {
		t.Fatalf("Timeout is %v for %v", !want, err)
	}
}
