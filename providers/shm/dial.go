//go:build linux

package shm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/uptime"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

func (t *transport) Resolve(ctx context.Context, name string) (string, error) {
	a, err := parsePeer(ctx, name)
	if err != nil {
		return "", err
	}
	return a.String(), nil
}

func (t *transport) Dial(ctx context.Context, a link.DialAttr) (link.Link, link.Handshake, error) {
	m, err := t.connect(ctx, a)
	if err != nil {
		return nil, link.Handshake{}, fault.Remedy(err)
	}
	defer func() { _ = m.Close() }()
	if err := t.checkHolder(m.peer.Uid); err != nil {
		return nil, link.Handshake{}, err
	}
	patience, own := a.Timeout, greeting{Handshake: a.Own, verb: verbDial, nonce: rand.Uint64()}
	if a.Own.Type == driver.MSG {
		patience = a.Patience // the listener's program has to accept
	}
	defer uptime.Limit(m, patience)()
	defer context.AfterFunc(ctx, func() { _ = m.SetDeadline(time.Unix(1, 0)) })()

	c, err := t.newConn(m)
	if err != nil {
		return nil, link.Handshake{}, fault.Remedy(err)
	}
	answer, err := c.dial(m, own)
	if err != nil {
		c.release()
		return nil, link.Handshake{Handshake: answer}, dialError(ctx, err, patience)
	}
	return c, link.Handshake{Handshake: answer, Local: own.diallerName()}, nil
}

func (t *transport) checkHolder(uid uint32) error {
	if t.config.admits(uid) {
		return nil
	}
	return fault.New(fault.ErrAccess, "user %d holds that name, and this process runs as user %d; if that is the peer, start this one with %s=%d",
		uid, os.Geteuid(), allowSetting.Name, uid)
}

func (t *transport) connect(ctx context.Context, a link.DialAttr) (meeting, error) {
	to, err := parseCanonical(a.Name)
	if err == nil && a.Source != "" {
		_, err = parseLocal(ctx, a.Source)
	}
	if err != nil {
		return meeting{}, err
	}
	ctx, cancel := uptime.WithTimeout(ctx, max(a.Timeout, time.Millisecond))
	defer cancel()
	socket, err := t.config.place.connect(ctx, to)
	if err != nil && ctx.Err() != nil {
		return meeting{}, fmt.Errorf("it listens, but its backlog is full (%w); its process may be stopped", os.ErrDeadlineExceeded)
	} else if err != nil {
		return meeting{}, err
	}
	return meet(socket)
}

func (c *conn) dial(m meeting, own greeting) (wire.Handshake, error) {
	fd, segment, err := shared.Create("gofabric-rings", segmentLen)
	if err != nil {
		return wire.Handshake{}, err
	}
	c.segment = segment
	err = c.greet(m, own, fd)
	closeFD(fd)
	if err != nil {
		return wire.Handshake{}, err
	}
	g, fds, err := m.hear()
	defer fds.close()
	c.pid, c.trusted = int(m.peer.Pid), ownUser(m.peer.Uid) // which hear may have corrected
	switch denied := c.t.checkHolder(m.peer.Uid); {
	case err != nil:
		return wire.Handshake{}, err
	case g.verb == verbReject:
		return g.Handshake, g.Refusal()
	case denied != nil:
		return wire.Handshake{}, denied
	case g.verb != verbAccept || len(fds) != eventAt+1:
		return wire.Handshake{}, wire.Violation("its answer to the handshake is malformed")
	}
	return g.Handshake, c.join(0, g, fds)
}

func dialError(ctx context.Context, err error, patience time.Duration) error {
	switch {
	case ctx.Err() != nil:
		return errors.New("it listens, and has yet to answer")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(fault.ErrUnreachable, "it listens, but has not answered in %v (%w); its process may be stopped, or not accepting", patience, unix.ETIMEDOUT)
	case errors.Is(err, io.EOF), errors.Is(err, unix.ECONNRESET), errors.Is(err, unix.EPIPE):
		return fault.New(fault.ErrUnreachable, "it hung up during the handshake")
	case errors.Is(err, unix.ETOOMANYREFS):
		return fmt.Errorf("too many descriptors are on their way to peers (see ulimit -n): %w", err)
	}
	return fault.Remedy(err)
}
