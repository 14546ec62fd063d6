package fabnet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// Dial connects to a listener of this package at addr, which is "host:port" or a name such as
// "shm://cache". If nothing listens there it fails at once. Once it has returned, ctx has no effect.
func (c Config) Dial(ctx context.Context, addr string) (net.Conn, error) {
	dialled, err := firstThatOpens(ctx, c, fabric.Hints{Dest: addr}, func(info fabric.Info) (*conn, error) {
		return dial(ctx, info, addr)
	})
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: netAddr(addr), Err: dialError(ctx, err)}
	}
	return dialled, nil
}

// dialError says what a socket would have.
func dialError(ctx context.Context, err error) error {
	if ctx == nil {
		return err
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 { // which ctx may be yet to notice
		return &socketError{context.DeadlineExceeded, err}
	}
	var errno syscall.Errno
	var lookup *net.DNSError
	switch {
	case ctx.Err() != nil:
		return &socketError{ctx.Err(), err}
	case errors.As(err, &lookup):
		return &socketError{lookup, err}
	case errors.As(err, &errno):
		return &socketError{errno, err}
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return &socketError{syscall.ETIMEDOUT, err}
	case errors.Is(err, fabric.ErrUnreachable), errors.Is(err, fabric.ErrRejected):
		return &socketError{syscall.ECONNREFUSED, err}
	}
	return err
}

func dial(ctx context.Context, info fabric.Info, addr string) (*conn, error) {
	d, err := acquireDomain(info)
	if err != nil {
		return nil, err
	}
	ep, answer, err := dialWhileBusy(ctx, d, addr)
	if err != nil {
		d.release()
		if mismatch := checkGreeting(answer); len(answer) > 0 && mismatch != nil {
			err = fmt.Errorf("%w: %w", err, mismatch)
		}
		return nil, err
	}
	c := newConn(d, ep, true)
	if err := checkGreeting(answer); err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("%w: %w", fabric.ErrRejected, err)
	}
	return c, nil
}

// dialWhileBusy tries again, ever more rarely, for as long as the listener says so.
func dialWhileBusy(ctx context.Context, d *sharedDomain, addr string) (*fabric.Endpoint, []byte, error) {
	const longestPause = 2 * time.Second
	for pause, waited := time.Millisecond, time.Duration(0); waited < peerTimeout; pause = min(2*pause, longestPause) {
		ep, answer, err := d.Dial(ctx, addr, []byte(greeting), endpointAttr())
		if err == nil || !bytes.HasPrefix(answer, []byte(tryAgain)) {
			return ep, answer, err
		}
		spread := pause/2 + rand.N(pause)
		select {
		case <-time.After(spread):
			waited += spread
		case <-ctx.Done():
			return nil, nil, errBusy
		}
	}
	return nil, nil, errBusy
}

var errBusy = fmt.Errorf("the listener's backlog is full, or it is out of descriptors (%w)", os.ErrDeadlineExceeded)
