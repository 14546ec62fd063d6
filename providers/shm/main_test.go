//go:build linux

package shm

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) {
	if spec := os.Getenv(childVariable); spec != "" {
		os.Exit(runChild(spec))
	}
	for _, name := range []string{"FI_PROVIDER", dirSetting.Name, allowSetting.Name, disableCMASetting.Name} {
		_ = os.Unsetenv(name)
	}
	testenv.Main(m)
}

// patience is how long a test waits before it calls something a hang.
const patience = 30 * time.Second

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error is %v; want one that says %q", err, part)
		}
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func open(t testing.TB, source string) *fabric.Endpoint {
	t.Helper()
	ep, err := fabric.Open(bounded(t), fabric.Hints{Provider: providerName, Source: source})
	check(t, err)
	t.Cleanup(func() { _ = ep.Close() })
	return ep
}

func insert(t testing.TB, ep *fabric.Endpoint, name string) av.Addr {
	t.Helper()
	peer, err := ep.AV().Insert(bounded(t), name)
	check(t, err)
	return peer
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8), byte(n >> 16)}).Read(b)
	return b
}

// carry sends n bytes between two endpoints of this process.
func carry(t testing.TB, from *fabric.Endpoint, name string, to *fabric.Endpoint, n int) {
	t.Helper()
	sent, got := noise(n), make([]byte, n)
	check(t, from.Send(bounded(t), sent, insert(t, from, name)))
	_, err := to.Recv(bounded(t), got, av.Any)
	check(t, err)
	if !bytes.Equal(got, sent) {
		t.Fatalf("a message of %d bytes changed on its way", n)
	}
}
