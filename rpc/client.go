package rpc

import (
	"context"
	"fmt"
	"sync"

	"github.com/go-ofi/gofabric/fabric"
)

// Client calls one server. Any number of goroutines may share it. If the server is lost, the next call dials again.
type Client struct {
	config Config
	addr   string
	open   context.Context // ends at Close
	stop   context.CancelFunc
	tasks  sync.WaitGroup // one for each attempt, until its session has closed

	mu     sync.Mutex
	latest *attempt
}

// An attempt is one dial, which all the calls that wait for it share.
type attempt struct {
	done    chan struct{}
	session *session
	err     error
}

// Dial connects to a server of this package at addr, which is "host:port" or a name such as "shm://cache".
// If nothing listens there it fails at once. Once it has returned, ctx has no effect.
func (c Config) Dial(ctx context.Context, addr string) (*Client, error) {
	if ctx == nil || addr == "" {
		return nil, fmt.Errorf("rpc: dial: %w: it needs a context and an address", fabric.ErrInvalid)
	}
	client := &Client{config: c, addr: addr}
	client.open, client.stop = context.WithCancel(context.Background())
	if _, err := client.session(ctx); err != nil {
		_ = client.Close()
		return nil, fmt.Errorf("rpc: dial %s: %w", addr, err)
	}
	return client, nil
}

// Call runs a method at the server, and returns its reply. A handler's error is an [*Error]. When ctx ends,
// Call returns at once with an error that matches ctx.Err(), and the handler's context ends too.
// However it returns, args is the caller's again.
func (c *Client) Call(ctx context.Context, method string, args []byte) ([]byte, error) {
	return c.CallBulk(ctx, method, args, Bulk{})
}

// CallBulk is [Client.Call], and lends b to the handler. However it returns, b is never touched again.
func (c *Client) CallBulk(ctx context.Context, method string, args []byte, b Bulk) ([]byte, error) {
	reply, err := c.call(ctx, method, args, b)
	if err != nil {
		return nil, fmt.Errorf("rpc: call %.255q at %s: %w", method, c.addr, err)
	}
	return reply, nil
}

func (c *Client) call(ctx context.Context, method string, args []byte, b Bulk) ([]byte, error) {
	if ctx == nil || len(method) > maxMethod {
		return nil, notRun(fmt.Errorf("%w: it needs a context, and a method of at most %d bytes", fabric.ErrInvalid, maxMethod))
	}
	for again := true; ; again = false { // the first session may turn out to have ended while it was idle
		s, err := c.session(ctx)
		if err != nil {
			return nil, notRun(err)
		}
		if err = s.enter(ctx); err == nil {
			return s.call(ctx, method, args, b)
		}
		if !again {
			return nil, notRun(err)
		}
	}
}

// session returns the one in use, and dials if there is none.
func (c *Client) session(ctx context.Context) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	if c.open.Err() != nil {
		c.mu.Unlock()
		return nil, fabric.ErrClosed
	}
	a := c.latest
	if a != nil && a.session != nil && a.session.live.Err() == nil {
		c.mu.Unlock()
		return a.session, nil
	}
	if a == nil || a.session != nil || a.err != nil {
		a = &attempt{done: make(chan struct{})}
		c.latest = a
		c.tasks.Go(func() { c.run(a) })
	}
	c.mu.Unlock()
	select {
	case <-a.done:
		return a.session, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Client) run(a *attempt) {
	s, err := dial(c.open, c.config, c.addr)
	c.mu.Lock()
	a.session, a.err = s, err
	c.mu.Unlock()
	close(a.done)
	if err == nil {
		s.closeWhenEnded()
	}
}

// Close fails the calls in flight with [fabric.ErrClosed], which ends their handlers' contexts. It can be repeated.
func (c *Client) Close() error {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.tasks.Wait()
	return nil
}
