package fabnet

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// linger is how long Close waits for the peer to confirm what was written.
const linger = time.Second

// conn never lends a caller's buffer to the endpoint, since a transfer that has started cannot be taken back
// when a deadline passes. It writes by injecting, and reads into buffers of its own.
type conn struct {
	domain        *sharedDomain
	ep            *fabric.Endpoint
	local, remote net.Addr
	closed        atomic.Bool

	in  reader
	out writer
}

func newConn(d *sharedDomain, ep *fabric.Endpoint) *conn {
	c := &conn{domain: d, ep: ep, local: netAddr(ep.Name()), remote: netAddr(ep.Peer())}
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
	released := make(chan struct{})
	go func() {
		defer close(released)
		_ = c.ep.Close()
		c.domain.release()
	}()
	select {
	case <-released:
	case <-time.After(linger):
	}
	return nil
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
