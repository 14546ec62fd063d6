package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/rpc"
)

func TestGoroutinesShareAClient(t *testing.T) {
	eachProvider(t, func(t *testing.T) {
		var runs atomic.Int64
		c := dial(t, listen(t, rpc.Config{MaxCalls: 16}, methods{"echo": func(_ context.Context, r *rpc.Request) ([]byte, error) {
			runs.Add(1)
			return r.Args, nil
		}}).Name())
		sizes := []int{0, 1, 64, 64, 64, 4060, 4096, 70_000}
		var callers sync.WaitGroup
		for caller := range 32 {
			callers.Go(func() {
				for i := range 40 {
					args := bytes.Repeat([]byte{byte(caller*8 + i)}, sizes[(caller+i)%len(sizes)])
					if reply, err := c.Call(t.Context(), "echo", args); err != nil || !bytes.Equal(reply, args) {
						t.Errorf("the echo of %d bytes has %d others, %v", len(args), len(reply), err)
					}
				}
			})
		}
		callers.Wait()
		if runs.Load() != 32*40 {
			t.Errorf("%d handlers ran for %d calls", runs.Load(), 32*40)
		}
	})
}

func TestErrorsAreTheCallsOwn(t *testing.T) {
	fails := func(err error) rpc.Handler {
		return func(context.Context, *rpc.Request) ([]byte, error) { return nil, err }
	}
	s := listen(t, rpc.Config{MaxArgs: 10, MaxReply: 10}, methods{
		"echo":    echo,
		"coded":   fails(fmt.Errorf("key 3: %w", &rpc.Error{Code: 404, Message: "absent"})),
		"relayed": fails(fmt.Errorf("%w: %w", rpc.ErrNotRun, &rpc.Error{Code: rpc.CodeShuttingDown})),
		"escape":  fails(errors.New("\x1b[2J\n" + strings.Repeat("x", 5000))),
		"panic":   func(context.Context, *rpc.Request) ([]byte, error) { panic("secret") },
		"exit":    func(context.Context, *rpc.Request) ([]byte, error) { runtime.Goexit(); return nil, nil },
		"long":    func(context.Context, *rpc.Request) ([]byte, error) { return make([]byte, 11), nil },
	})
	c := dial(t, s.Name())
	s.MakeQuick("exit") // so it takes the reader with it
	for method, code := range map[string]int{
		"coded": 404, "relayed": 0, "escape": 0, "panic": rpc.CodePanic, "exit": rpc.CodePanic,
		"long": rpc.CodeReplyTooLong, "unknown": rpc.CodeUnknownMethod,
	} {
		_, err := c.Call(t.Context(), method, nil)
		wantError(t, err, nil, method == "unknown")
		e, ok := errors.AsType[*rpc.Error](err)
		if !ok || e.Code != code || len(e.Message) > 4096 || strings.ContainsAny(err.Error(), "\x1b\n") || strings.Contains(e.Message, "secret") {
			t.Errorf("%s: got %.200q, want plain text and code %d", method, err, code)
		} else if diff := cmp.Diff("key 3: absent", e.Message); method == "coded" && diff != "" {
			t.Error(diff)
		}
		wantEcho(t, c)
	}
	_, err := c.Call(t.Context(), "echo", make([]byte, 11))
	wantError(t, err, fabric.ErrInvalid, true)
	_, err = c.Call(t.Context(), strings.Repeat("m", 256), nil)
	wantError(t, err, fabric.ErrInvalid, true)
	must(t, c.Close())
	_, err = c.Call(t.Context(), "echo", nil)
	wantError(t, err, fabric.ErrClosed, true)
}

func TestContextReachesTheHandler(t *testing.T) {
	eachProvider(t, func(t *testing.T) {
		began, ended := make(chan time.Time, 1), make(chan struct{}, 1)
		s := listen(t, rpc.Config{}, methods{"echo": echo, "wait": func(ctx context.Context, _ *rpc.Request) ([]byte, error) {
			deadline, _ := ctx.Deadline()
			began <- deadline
			<-ctx.Done()
			ended <- struct{}{}
			return make([]byte, 4<<20), nil
		}})
		c := dial(t, s.Name())
		s.MakeQuick("wait") // so it blocks the reader
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		result := start(ctx, c, "wait", rpc.Bulk{})
		if left := time.Until(<-began); left < 59*time.Minute || left > time.Hour {
			t.Errorf("the handler has %v of an hour", left)
		}
		wantEcho(t, c)
		cancel()
		wantError(t, <-result, context.Canceled, false)
		<-ended
		wantEmptied(t, c)
		wantError(t, <-start(ctx, c, "wait", rpc.Bulk{}), context.Canceled, true)

		result = start(t.Context(), c, "wait", rpc.Bulk{})
		<-began
		must(t, c.Close())
		wantError(t, <-result, fabric.ErrClosed, false)
		<-ended
		wantEmptied(t, s)
	})
}

func TestBulk(t *testing.T) {
	eachPath(t, func(t *testing.T) {
		c := dial(t, listen(t, rpc.Config{}, methods{"copy": copyBulk, "beyond": func(ctx context.Context, r *rpc.Request) ([]byte, error) {
			r.SendLen, r.RecvLen = 100, 100
			for _, offset := range []int64{-1, 7, 9, math.MaxInt64} {
				for _, err := range []error{r.Pull(ctx, offset, []byte("ab")), r.Push(ctx, offset, []byte("a"), []byte("b"))} {
					if !errors.Is(err, fabric.ErrInvalid) {
						t.Errorf("two bytes at %d of 8 gave %v", offset, err)
					}
				}
			}
			return nil, nil
		}}).Name())
		for _, size := range []int{2, 100_000, 1000 * 4096} {
			from, to := pattern(size), make([]byte, size)
			for _, b := range []rpc.Bulk{{Send: [][]byte{from}, Recv: [][]byte{to}}, {Send: pages(from, 4096), Recv: pages(to, 3000)}} {
				clear(to)
				if must(t, <-start(t.Context(), c, "copy", b)); !bytes.Equal(from, to) {
					t.Errorf("the copy of %d bytes in %d parts differs", size, len(b.Send))
				}
			}
		}
		must(t, <-start(t.Context(), c, "beyond", rpc.Bulk{Send: [][]byte{make([]byte, 8)}, Recv: [][]byte{make([]byte, 8)}}))
	})
}

func TestMemoryIsTheCallersAgain(t *testing.T) {
	eachPath(t, func(t *testing.T) {
		data, moving, failed := pattern(1<<20), make(chan struct{}), make(chan struct{})
		s := listen(t, rpc.Config{}, methods{"echo": echo, "stubborn": func(_ context.Context, r *rpc.Request) ([]byte, error) {
			ctx, into := context.Background(), make([]byte, r.SendLen)
			err := r.Push(ctx, 0, data)
			for moving <- struct{}{}; err == nil; {
				err = errors.Join(r.Push(ctx, 0, data), r.Pull(ctx, 0, into))
			}
			failed <- struct{}{}
			return nil, err
		}})
		c, buf := dial(t, s.Name()), make([]byte, len(data))
		for round := range 6 {
			ctx, cancel := context.WithCancel(t.Context())
			parts := pages(buf, 4096)
			if round%2 == 0 {
				parts = [][]byte{buf}
			}
			result := start(ctx, c, "stubborn", rpc.Bulk{Send: parts, Recv: parts})
			<-moving
			time.Sleep(time.Duration(round) * 200 * time.Microsecond) // to vary where it is cut
			cancel()
			wantError(t, <-result, context.Canceled, false)
			clear(buf)
			<-failed
			wantEcho(t, c)
			wantEmptied(t, c)
			if bytes.Count(buf, []byte{0}) != len(buf) {
				t.Fatal("the memory was written after the call had returned")
			}
		}
		must(t, c.Close())
		wantEmptied(t, s)
	})
}

func TestAFloodIsHeldBack(t *testing.T) {
	began, release := make(chan struct{}, 10), make(chan struct{})
	s := listen(t, rpc.Config{MaxCalls: 2}, methods{"echo": echo, "hold": func(context.Context, *rpc.Request) ([]byte, error) {
		began <- struct{}{}
		<-release
		return nil, nil
	}})
	defer close(release)
	c, rude := dial(t, s.Name()), dial(t, s.Name())
	rude.IgnoreLimit()
	for _, c := range []*rpc.Client{c, c, rude, rude} {
		ctx, cancel := context.WithCancel(t.Context())
		result := start(ctx, c, "hold", rpc.Bulk{})
		<-began
		cancel()
		<-result
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	wantError(t, <-start(ctx, c, "hold", rpc.Bulk{}), context.DeadlineExceeded, true)
	wantError(t, <-start(t.Context(), rude, "hold", rpc.Bulk{}), fabric.ErrUnreachable, false)
	wantEcho(t, dial(t, s.Name()))
	if len(began) > 0 {
		t.Error("a handler ran beyond the limit")
	}
}

func TestShutdownFailsNoCallThatHasBegun(t *testing.T) {
	eachPath(t, func(t *testing.T) {
		var runs, successes atomic.Int64
		data, busy := pattern(600_000), make(chan struct{})
		s := listen(t, rpc.Config{}, methods{"work": func(ctx context.Context, r *rpc.Request) ([]byte, error) {
			if runs.Add(1) == 30 {
				close(busy)
			}
			return data, r.Push(ctx, 0, data[:r.RecvLen])
		}})
		c := dial(t, s.Name())
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				for b := (rpc.Bulk{Recv: [][]byte{make([]byte, i%2*len(data))}}); ; successes.Add(1) {
					if _, err := c.CallBulk(t.Context(), "work", nil, b); err != nil {
						if !errors.Is(err, rpc.ErrNotRun) {
							t.Error(err)
						}
						return
					}
				}
			})
		}
		<-busy
		must(t, s.Shutdown(t.Context()))
		if callers.Wait(); runs.Load() != successes.Load() {
			t.Errorf("%d handlers ran, and %d calls succeeded", runs.Load(), successes.Load())
		}
		wantError(t, <-start(t.Context(), c, "work", rpc.Bulk{}), fabric.ErrUnreachable, true)
	})
}

// A server that closes refuses long requests while its last replies and its farewell are still on their way.
func TestShutdownOutlastsRefusedSends(t *testing.T) {
	data := pattern(1 << 20)
	eachProvider(t, func(t *testing.T) {
		var runs atomic.Int64
		busy := make(chan struct{})
		s := listen(t, rpc.Config{}, methods{"work": func(context.Context, *rpc.Request) ([]byte, error) {
			if runs.Add(1) == 12 {
				close(busy)
			}
			return data, nil
		}})
		c := dial(t, s.Name())
		var callers sync.WaitGroup
		for range 12 {
			callers.Go(func() {
				var err error
				for err == nil {
					_, err = c.Call(t.Context(), "work", data[:len(data)/2])
				}
				if !errors.Is(err, rpc.ErrNotRun) {
					t.Error(err)
				}
			})
		}
		<-busy
		must(t, s.Shutdown(t.Context()))
		callers.Wait()
	})
}

func TestShutdownEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := listen(t, rpc.Config{}, methods{"wait": func(ctx context.Context, _ *rpc.Request) ([]byte, error) {
		cancel()
		<-ctx.Done()
		return nil, nil
	}})
	result := start(t.Context(), dial(t, s.Name()), "wait", rpc.Bulk{})
	<-ctx.Done()
	wantError(t, s.Shutdown(ctx), context.Canceled, false)
	wantError(t, <-result, fabric.ErrUnreachable, false)
}

func TestClientsLeaveNothingBehind(t *testing.T) {
	clients := 20
	if testenv.Long() {
		clients = 1000
	}
	eachProvider(t, func(t *testing.T) {
		s := listen(t, rpc.Config{}, methods{"echo": echo})
		for range clients {
			c := dial(t, s.Name())
			wantEcho(t, c)
			must(t, c.Close())
		}
		wantEmptied(t, s)
	})
}

// Calls are cut at every stage: while they wait, are sent, run, move data and are answered.
func TestCallsThatGiveUpCostNothingLasting(t *testing.T) {
	calls := 25
	if testenv.Long() {
		calls = 1000
	}
	eachPath(t, func(t *testing.T) {
		s := listen(t, rpc.Config{MaxCalls: 6}, methods{"echo": echo, "work": func(ctx context.Context, r *rpc.Request) ([]byte, error) {
			brief, cancel := context.WithTimeout(ctx, rand.N(time.Millisecond))
			defer cancel()
			_, _ = copyBulk(brief, r)
			return r.Args, nil
		}})
		c, data := dial(t, s.Name()), pattern(2<<20)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				b := rpc.Bulk{Send: [][]byte{data[:300_000]}, Recv: [][]byte{make([]byte, 300_000)}}
				for range calls {
					ctx, cancel := context.WithTimeout(t.Context(), rand.N(4*time.Millisecond))
					args := data[:len(data)>>rand.N(12)]
					reply, err := c.CallBulk(ctx, "work", args, b)
					if cancel(); !errors.Is(err, context.DeadlineExceeded) && (err != nil || !bytes.Equal(reply, args)) {
						t.Errorf("the echo of %d bytes has %d others, %v", len(args), len(reply), err)
					}
				}
			})
		}
		callers.Wait()
		wantEmptied(t, c)
		wantEcho(t, c)
		must(t, c.Close())
		wantEmptied(t, s)
	})
}
