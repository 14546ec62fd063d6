//go:build linux

package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A channel is one lane's way to the other end. Both ends know the length of every message.
type channel interface {
	send(buf []byte) error
	recv(buf []byte) error
}

// A session is all that one end has opened.
type session struct {
	channels []channel
	closers  []io.Closer
	peerKiB  float64
}

func (s *session) keep(c io.Closer) { s.closers = append(s.closers, c) }

func (s *session) close() (err error) {
	for _, c := range slices.Backward(s.closers) {
		err = errors.Join(err, c.Close())
	}
	return err
}

func overChannels(ctx context.Context, s Spec, ready func(), pattern func(Spec, []channel) (Result, error)) (r Result, err error) {
	var opened session
	defer func() { err = errors.Join(err, opened.close()) }()
	switch s.Carrier {
	case Posted, Blocking, Tagged:
		err = opened.openEndpoint(ctx, s, ready)
	case Fabnet, Socket, TCP, Unix:
		err = opened.openConns(ctx, s, ready)
	default:
		err = fmt.Errorf("unknown carrier %q", s.Carrier)
	}
	if err != nil {
		return r, err
	}
	r, err = pattern(s, opened.channels)
	r.PeerKiB = opened.peerKiB
	return r, err
}
