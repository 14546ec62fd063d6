package stress

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
	_ "github.com/go-ofi/gofabric/providers/all"
)

const (
	loopback = "127.0.0.1:0"
	// patience is how long a test waits before it calls something a hang.
	patience = 90 * time.Second
)

func TestMain(m *testing.M) {
	if role := os.Getenv(agentVariable); role != "" {
		if err := runAgent(role); err != nil {
			fmt.Fprintln(os.Stderr, "agent:", err)
			os.Exit(1)
		}
		return
	}
	_ = flag.Set("test.parallel", "4") // most of them only wait for a timeout
	testenv.Main(m)
}

func onEachProvider(t *testing.T, test func(t *testing.T, provider string)) {
	providers := []string{"tcp"}
	if runtime.GOOS == "linux" {
		providers = append(providers, "shm")
	}
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) { test(t, provider) })
	}
}

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError expects an error of a kind, that has the words.
func wantError(t testing.TB, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v; want %q, and the words %q", err, kind, words)
	}
}

// eventually waits for a state that no event announces.
func eventually(t testing.TB, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !reached(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

func newDomain(h fabric.Hints, a fabric.DomainAttr) (*fabric.Domain, error) {
	infos, err := fabric.GetInfo(context.Background(), h)
	if err != nil {
		return nil, err
	}
	f, err := fabric.OpenFabric(infos[0])
	if err != nil {
		return nil, err
	}
	return f.OpenDomain(a)
}

// openDomain returns a domain on loopback, in a fabric of its own.
func openDomain(t testing.TB, provider string, kind fabric.EndpointType, a fabric.DomainAttr) *fabric.Domain {
	t.Helper()
	d, err := newDomain(fabric.Hints{Provider: provider, Type: kind, Source: loopback}, a)
	ok(t, err)
	t.Cleanup(func() { _ = d.Fabric().Close() }) // many tests lose messages on purpose
	return d
}

func openIn(t testing.TB, d *fabric.Domain, a fabric.EndpointAttr) *fabric.Endpoint {
	t.Helper()
	ep, err := d.OpenEndpoint(a)
	ok(t, err)
	return ep
}

func open(t testing.TB, provider string, a fabric.EndpointAttr) *fabric.Endpoint {
	t.Helper()
	return openIn(t, openDomain(t, provider, fabric.RDM, fabric.DomainAttr{}), a)
}

func insert(t testing.TB, ep *fabric.Endpoint, name string) av.Addr {
	t.Helper()
	a, err := ep.AV().Insert(t.Context(), name)
	ok(t, err)
	return a
}

// deliver sends a message, and waits until the peer holds it.
func deliver(ctx context.Context, from *fabric.Endpoint, to string, message []byte) error {
	peer, err := from.AV().Insert(ctx, to)
	if err == nil {
		_, err = from.Do(ctx, &fabric.Op{Kind: fabric.OpSend, Flags: fabric.Delivery, Peer: peer, Buf: message})
	}
	return err
}

// memoryInUse returns the bytes of live objects and of stacks, with the pools emptied.
func memoryInUse() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc + m.StackInuse)
}
