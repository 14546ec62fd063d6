package fabnet

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// linger is how long Close waits for the peer to confirm what was written. It is a variable for tests.
var linger = time.Second

// conn never lends a caller's buffer to the endpoint, since a transfer that has started cannot be taken back
// when a deadline passes. It writes by injecting, and reads into buffers of its own.
type conn struct {
	domain        *sharedDomain
	ep            *fabric.Endpoint
	local, remote net.Addr
	closed        atomic.Bool
	onClose       func() // or nil

	in  reader
	out writer
}

func newConn(d *sharedDomain, ep *fabric.Endpoint, dialled bool) *conn {
	c := &conn{domain: d, ep: ep, local: endAddr(ep.Name(), dialled), remote: endAddr(ep.Peer(), !dialled)}
	c.in.init(ep)
	c.out.init(ep)
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.in.read(p)
	if err != nil && (err != io.EOF || c.closed.Load()) { //nolint:errorlint // the stream's end is a bare io.EOF
		err = c.opError("read", err)
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.out.write(p)
	if err != nil {
		err = c.opError("write", err)
	}
	return n, err
}

// CloseWrite ends the stream to the peer, which reads io.EOF after what was written. Reading goes on.
func (c *conn) CloseWrite() error {
	if c.closed.Load() {
		return c.opError("close", net.ErrClosed)
	}
	c.out.deadline.end(syscall.EPIPE)
	if err := c.out.finish(); err != nil && !errors.Is(err, io.EOF) {
		return c.opError("close", brokenPipe(err))
	}
	return nil
}

// Close does not report what a peer that is gone has missed, as a socket's does not.
func (c *conn) Close() error {
	if c.closed.Swap(true) {
		return c.opError("close", net.ErrClosed)
	}
	c.in.deadline.end(net.ErrClosed)
	c.out.deadline.end(net.ErrClosed)
	if c.onClose != nil {
		c.onClose()
	}
	ctx, done := context.WithTimeout(context.Background(), linger)
	// If the peer holds all the data, only the stream's end has to leave before this process may exit.
	settled := c.out.settled() && c.ep.Send(ctx, nil, av.Any) == nil
	go func() {
		defer done()
		_ = c.ep.Close()
		c.domain.release()
	}()
	if !settled {
		<-ctx.Done()
	}
	return nil
}

// reset is Close for a connection that nobody has read, whose peer must not take its data for delivered.
func (c *conn) reset() {
	_ = c.ep.Disconnect(av.Any) // where a provider cannot, Close is all there is
	_ = c.Close()
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) SetDeadline(t time.Time) error {
	c.in.deadline.set(t)
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadline(&c.in.deadline, t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.out.deadline, t) }

func (c *conn) setDeadline(d *deadline, t time.Time) error {
	if c.closed.Load() {
		return c.opError("set", net.ErrClosed)
	}
	d.set(t)
	return nil
}

func (c *conn) opError(op string, err error) error {
	if c.closed.Load() {
		err = net.ErrClosed
	}
	return &net.OpError{Op: op, Net: network, Source: c.local, Addr: c.remote, Err: err}
}
