//go:build unix

package rpc_test

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
	"github.com/go-ofi/gofabric/rpc"
)

func TestServerDiesAndRestarts(t *testing.T) {
	eachProvider(t, func(t *testing.T) {
		addr := jobs.FreeAddress(t)
		serve := func() *jobs.Process {
			p := jobs.Start(t, nil, jobs.Self(t), "serve", addr)
			p.Line()
			return p
		}
		server := serve()
		c, err := rpc.Config{PeerTimeout: time.Hour}.Dial(t.Context(), addr) // so no failure comes from waiting
		must(t, err)
		defer func() { must(t, c.Close()) }()
		result := start(t.Context(), c, "hang", rpc.Bulk{})
		server.Line()
		server.Kill()
		wantError(t, <-result, fabric.ErrUnreachable, false)
		wantError(t, <-start(t.Context(), c, "echo", rpc.Bulk{}), fabric.ErrUnreachable, true)
		server = serve()
		wantEcho(t, c)

		server.Kill() // while the client is idle
		serve()
		wantEcho(t, c)
	})
}

func TestDeadlineOutlastsAStoppedServer(t *testing.T) {
	eachPath(t, func(t *testing.T) {
		server := jobs.Start(t, nil, jobs.Self(t), "serve", jobs.AnyPort())
		c := dial(t, server.Line())
		server.Signal(syscall.SIGSTOP)
		for _, size := range []int{1, 4 << 20, 4 << 20} {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			_, err := c.CallBulk(ctx, "hang", make([]byte, size), rpc.Bulk{Send: [][]byte{{1}}})
			if cancel(); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("the call ended with %v", err)
			}
		}
		server.Signal(syscall.SIGCONT)
		wantEcho(t, c)
	})
}

func TestAStoppedClientDelaysNoOther(t *testing.T) {
	eachProvider(t, func(t *testing.T) {
		step := make(chan struct{})
		s := listen(t, rpc.Config{PeerTimeout: time.Hour}, methods{"echo": echo, "fill": func(ctx context.Context, r *rpc.Request) ([]byte, error) {
			step <- struct{}{}
			<-step
			_ = r.Push(ctx, 0, make([]byte, large)) // on shm it may need no help
			return make([]byte, 4<<20), nil
		}})
		stopped := jobs.Start(t, nil, jobs.Self(t), "fill", s.Name())
		<-step
		stopped.Signal(syscall.SIGSTOP)
		step <- struct{}{}
		c := dial(t, s.Name())
		for range 100 {
			wantEcho(t, c)
		}
		must(t, c.Close())
	})
}

// The death is in the kernel before the call begins, however lately. On auto it comes at various steps of the move to shm.
func TestCallAfterADeathIsNotRun(t *testing.T) {
	eachProvider(t, func(t *testing.T) {
		for calls := range 12 {
			server := jobs.Start(t, nil, jobs.Self(t), "serve", jobs.AnyPort())
			c := dial(t, server.Line())
			for range calls * calls {
				wantEcho(t, c)
			}
			server.Kill()
			_, err := c.Call(t.Context(), "echo", nil)
			wantError(t, err, fabric.ErrUnreachable, true)
			must(t, c.Close())
		}
	})
}
