package group

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

const (
	firstRedial = 2 * time.Millisecond
	lastRedial  = 500 * time.Millisecond
)

// meetAtRoot returns the names of all ranks.
func meetAtRoot(ctx context.Context, address string, me *member) ([]names, error) {
	if me.Rank != 0 {
		return visit(ctx, address, me)
	}
	r, err := openRoot(ctx, address, me)
	if err != nil {
		return nil, explainTakenRoot(ctx, address, me, err)
	}
	defer r.close(ctx)
	return visit(ctx, address, me)
}

// explainTakenRoot looks for another rank 0 at the address, whose job then learns of this one.
func explainTakenRoot(ctx context.Context, address string, me *member, cause error) error {
	brief, cancel := context.WithTimeout(ctx, answerGrace)
	defer cancel()
	if c, err := greetRoot(brief, address); err == nil {
		defer func() { _ = c.Close() }()
		if _, err = exchangeNames(ctx, c, me); err != nil {
			return err
		}
	}
	return errorf(fabric.ErrInvalid, "rank 0 cannot listen at the root %q, which must be its own host and a free port: %w", address, cause)
}

// visit tries until the root answers, since rank 0 may start last, and its name may not resolve until it has.
func visit(ctx context.Context, address string, me *member) ([]names, error) {
	var cause error
	for pause := firstRedial; ; pause = min(2*pause, lastRedial) {
		c, err := greetRoot(ctx, address)
		if err == nil {
			defer func() { _ = c.Close() }()
			return exchangeNames(ctx, c, me)
		}
		if errors.Is(err, errNotRoot) {
			return nil, errorf(fabric.ErrRejected, "rank 0 is not at the root %q: %w", address, err)
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, errorf(fabric.ErrUnreachable, "rank 0 of %d is missing from the root %q: %w", me.Size, address, withEnd(ctx, cause))
		}
	}
}

var errNotRoot = errors.New("another program listens there")

func greetRoot(ctx context.Context, address string) (*net.TCPConn, error) {
	dialled, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c, _ := dialled.(*net.TCPConn)
	_ = c.SetDeadline(time.Now().Add(transferLimit))
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	greeting := make([]byte, len(rootGreeting))
	_, err = io.ReadFull(c, greeting)
	switch {
	case !stop() || err != nil:
		err = fmt.Errorf("what listens there does not answer as a root: %w", withEnd(ctx, cmp.Or(err, net.ErrClosed)))
	case string(greeting) != rootGreeting:
		err = fmt.Errorf("%w, and said %q", errNotRoot, greeting)
	default:
		_ = c.SetDeadline(time.Time{})
		return c, nil
	}
	_ = c.Close()
	return nil, err
}

func exchangeNames(ctx context.Context, c *net.TCPConn, me *member) ([]names, error) {
	_, _ = c.Write(append(me.marshal(), '\n')) // the read fails too
	defer context.AfterFunc(ctx, func() {
		_ = c.SetDeadline(time.Now().Add(answerGrace))
		_, _ = c.Write([]byte{'\n'})
	})()
	all, f := readAnswer(c, me.Size)
	if f == nil {
		return all, nil
	}
	f.detail = withEnd(ctx, f.detail)
	return nil, f
}

func readAnswer(in io.Reader, size int) ([]names, *failure) {
	var a answer
	err := json.NewDecoder(io.LimitReader(in, int64(size+2)*maxLineLen)).Decode(&a)
	switch {
	case err != nil:
		return nil, errorf(fabric.ErrUnreachable, "rank 0 died or fell silent while the job was starting: %w", err)
	case a.Note != "":
		return nil, parseNote(a.Note)
	case len(a.Names) != size:
		return nil, errorf(fabric.ErrRejected, "rank 0 named %d ranks in a job of size %d", len(a.Names), size)
	}
	return a.Names, nil
}
