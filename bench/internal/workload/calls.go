//go:build linux

package workload

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/rpc"
)

func init() {
	calls = func(ctx context.Context, s Spec, ready func()) (Result, error) {
		if s.Server {
			return Result{}, serveCalls(ctx, s, ready)
		}
		c, err := rpc.Config{Provider: s.Provider}.Dial(ctx, s.Addr)
		if err != nil {
			return Result{}, err
		}
		r, err := makeCalls(ctx, s, c)
		_, stopErr := c.Call(ctx, "stop", nil)
		return r, errors.Join(err, stopErr, c.Close())
	}
}

func serveCalls(ctx context.Context, s Spec, ready func()) error {
	stopped, rooms := make(chan struct{}), make(chan []byte, s.Lanes)
	for range s.Lanes {
		rooms <- buffer(s.Size)
	}
	server, err := rpc.Config{Provider: s.Provider}.Listen(ctx, s.Addr, map[string]rpc.Handler{
		"echo": func(_ context.Context, r *rpc.Request) ([]byte, error) { return r.Args, nil },
		"put": func(ctx context.Context, r *rpc.Request) ([]byte, error) {
			room := <-rooms
			defer func() { rooms <- room }()
			return nil, r.Pull(ctx, 0, room)
		},
		"stop": func(context.Context, *rpc.Request) ([]byte, error) {
			close(stopped)
			return nil, nil
		},
	})
	if err != nil {
		return err
	}
	ready()
	<-stopped
	return server.Shutdown(ctx)
}

func makeCalls(ctx context.Context, s Spec, c *rpc.Client) (Result, error) {
	args := buffer(s.Size)
	value := rpc.Bulk{Send: [][]byte{args}}
	put := func() error {
		_, err := c.CallBulk(ctx, "put", nil, value)
		return err
	}
	call := func() error {
		reply, err := c.Call(ctx, "echo", args)
		if err == nil && !bytes.Equal(reply, args) {
			return errors.New("the echo differs from the message")
		}
		return err
	}
	var transfers errgroup.Group
	var enough atomic.Bool
	if s.Pattern == Puts {
		call = put
	}
	if s.Pattern == BesidePuts {
		for range s.Lanes {
			transfers.Go(func() (err error) {
				for err == nil && !enough.Load() {
					err = put()
				}
				return err
			})
		}
		time.Sleep(settling) // for the queues to fill
		args, s.Lanes = buffer(smallMessage), 1
	}
	r, err := timed(s, 1, func(iterations int) error {
		var callers errgroup.Group
		for range s.Lanes {
			callers.Go(func() error { return repeat(iterations, call) })
		}
		return callers.Wait()
	})
	enough.Store(true)
	return r, errors.Join(err, transfers.Wait())
}
