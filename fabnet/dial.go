package fabnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/go-ofi/gofabric/fabric"
)

// Dial connects to a listener of this package at addr, which is "host:port" or a name such as
// "shm://cache". If nothing listens there it fails at once. Once it has returned, ctx has no effect.
func (c Config) Dial(ctx context.Context, addr string) (net.Conn, error) {
	dialled, err := firstThatOpens(ctx, c, fabric.Hints{Dest: addr}, func(info fabric.Info) (*conn, error) {
		return dial(ctx, info, addr)
	})
	switch {
	case err == nil:
		return dialled, nil
	case ctx != nil && ctx.Err() != nil:
		err = &socketError{ctx.Err(), err}
	case errors.Is(err, syscall.ECONNREFUSED):
	case errors.Is(err, fabric.ErrUnreachable), errors.Is(err, fabric.ErrRejected):
		err = &socketError{syscall.ECONNREFUSED, err}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: netAddr(addr), Err: err}
}

func dial(ctx context.Context, info fabric.Info, addr string) (*conn, error) {
	d, err := acquireDomain(info)
	if err != nil {
		return nil, err
	}
	ep, answer, err := d.Dial(ctx, addr, []byte(greeting), endpointAttr())
	if err != nil {
		d.release()
		if mismatch := checkGreeting(answer); len(answer) > 0 && mismatch != nil {
			err = fmt.Errorf("%w: %w", err, mismatch)
		}
		return nil, err
	}
	c := newConn(d, ep)
	if err := checkGreeting(answer); err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("%w: %w", fabric.ErrRejected, err)
	}
	return c, nil
}
