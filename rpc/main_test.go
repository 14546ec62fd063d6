package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv/jobs"
	"github.com/go-ofi/gofabric/rpc"
)

func TestMain(m *testing.M) { jobs.Main(m, peer) }

// peer is a server or a client in another process, which runs until it is killed.
func peer() {
	ctx := context.Background()
	if os.Args[1] == "serve" {
		s, err := rpc.Config{}.Listen(ctx, os.Args[2], methods{"echo": echo, "copy": copyBulk, "hang": func(context.Context, *rpc.Request) ([]byte, error) {
			fmt.Println("hanging")
			select {}
		}})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(s.Name())
		time.Sleep(time.Hour)
	}
	c, err := rpc.Config{}.Dial(ctx, os.Args[2])
	if err == nil {
		_, err = c.CallBulk(ctx, os.Args[1], nil, rpc.Bulk{Recv: [][]byte{make([]byte, large)}})
	}
	log.Fatal(err)
}

const large = 16 << 20

type methods = map[string]rpc.Handler

func echo(_ context.Context, r *rpc.Request) ([]byte, error) { return r.Args, nil }

// copyBulk copies Send to Recv, in pieces that match neither's.
func copyBulk(ctx context.Context, r *rpc.Request) ([]byte, error) {
	buf := make([]byte, r.SendLen)
	half := r.SendLen / 2
	return nil, errors.Join(r.Pull(ctx, half, pages(buf[half:], 5000)...), r.Pull(ctx, 0, buf[:half]),
		r.Push(ctx, 1, pages(buf[1:], 7001)...), r.Push(ctx, 0, buf[:1]))
}

func pages(b []byte, size int) (parts [][]byte) {
	for ; len(b) > size; b = b[size:] {
		parts = append(parts, b[:size])
	}
	return append(parts, nil, b)
}

func pattern(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks err's cause, and whether it says that a repeat is safe.
func wantError(t testing.TB, err, cause error, notRun bool) {
	t.Helper()
	if err == nil || cause != nil && !errors.Is(err, cause) || errors.Is(err, rpc.ErrNotRun) != notRun {
		t.Fatalf("got %v, want %v with ErrNotRun %t", err, cause, notRun)
	}
}

func listen(t testing.TB, c rpc.Config, m methods) *rpc.Server {
	t.Helper()
	c.Logger = slog.New(slog.DiscardHandler)
	s, err := c.Listen(t.Context(), jobs.AnyPort(), m)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func dial(t testing.TB, addr string) *rpc.Client {
	t.Helper()
	c, err := rpc.Config{}.Dial(t.Context(), addr)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func wantEcho(t testing.TB, c *rpc.Client) {
	t.Helper()
	if reply, err := c.Call(t.Context(), "echo", []byte("x")); err != nil || string(reply) != "x" {
		t.Fatalf("the echo is %q, %v", reply, err)
	}
}

// start makes a call in the background.
func start(ctx context.Context, c *rpc.Client, method string, b rpc.Bulk) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := c.CallBulk(ctx, method, nil, b)
		result <- err
	}()
	return result
}

func eachProvider(t *testing.T, test func(*testing.T)) {
	providers := jobs.Providers()
	if os.Getenv("FI_PROVIDER") == "" {
		providers = append(providers, "auto")
	}
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) {
			t.Setenv("FI_PROVIDER", provider)
			test(t)
		})
	}
}

// eachPath runs test on each provider, and on tcp with bulk in messages.
func eachPath(t *testing.T, test func(*testing.T)) {
	eachProvider(t, func(t *testing.T) {
		test(t)
		if os.Getenv("FI_PROVIDER") == "tcp" {
			t.Run("messages", func(t *testing.T) {
				rpc.ByMessages(t)
				test(t)
			})
		}
	})
}

// wantEmptied waits for what nothing announces.
func wantEmptied(t *testing.T, end interface{ Held() int }) {
	t.Helper()
	for deadline := time.Now().Add(8 * time.Second); end.Held() > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%T still holds %d things", end, end.Held())
		}
	}
}
