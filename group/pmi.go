package group

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// slowBarrier is how long a rank waits for the others before it prepares to find out who is missing.
const slowBarrier = time.Second

// pmiUsed is set by the first meeting, after which the launcher no longer listens.
var pmiUsed atomic.Bool

// meetThroughPMI returns the names of all ranks.
func meetThroughPMI(ctx context.Context, fd int, me *member) ([]names, error) {
	if pmiUsed.Swap(true) {
		return nil, errorf(fabric.ErrInvalid, "a process can join through PMI only once; give a further group its Root, Rank and Size")
	}
	c, err := inheritedConn(fd)
	if err != nil {
		return nil, errorf(fabric.ErrInvalid, "PMI_FD=%d is no connection to the launcher; a wrapper may have closed it: %w", fd, err)
	}
	defer func() { _ = c.Close() }()
	return meetOverPMI(ctx, c, me)
}

func meetOverPMI(ctx context.Context, c net.Conn, me *member) ([]names, error) {
	p := newPMIClient(c)
	// The grace lets a rank whose wait has ended ask who is missing.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(answerGrace, func() { _ = c.Close() }) })()
	all, err := p.meet(ctx, me)
	if f := (*failure)(nil); err != nil && !errors.As(err, &f) {
		err = errorf(fabric.ErrUnreachable, "the launcher's PMI failed: %w", withEnd(ctx, err))
	}
	return all, err
}

func (p *pmiClient) meet(ctx context.Context, me *member) ([]names, error) {
	if err := p.open(); err != nil {
		return nil, err
	}
	// Also after a failure, or the first rank to exit would have the others killed before they could say why.
	defer p.leave()
	// A value must have no space and no equals sign.
	if err := p.put(pmiKey(me.Rank), base64.RawURLEncoding.EncodeToString(me.marshal())); err != nil {
		return nil, err
	}
	if err := p.awaitAll(ctx, me); err != nil {
		return nil, err
	}
	all := make([]names, me.Size)
	var first *member
	for rank := range all {
		m, err := p.member(rank)
		if err != nil {
			return nil, err
		}
		if rank == 0 {
			first = m
		}
		if objection := first.objection(m); objection != nil {
			return nil, objection
		}
		all[rank] = m.names
	}
	return all, nil
}

func pmiKey(rank int) string { return fmt.Sprintf("gofabric-%d", rank) }

func (p *pmiClient) member(rank int) (*member, error) {
	reply, err := p.call("get_result", "cmd=get kvsname=%s key=%s", p.space, pmiKey(rank))
	if errors.Is(err, errPMIRefused) {
		return nil, errorf(fabric.ErrUnreachable, "rank %d is missing: it is running, but did not call group.Join (%w)", rank, err)
	} else if err != nil {
		return nil, err
	}
	text, err := base64.RawURLEncoding.DecodeString(reply["value"])
	if err != nil {
		return nil, fmt.Errorf("rank %d: %w", rank, err)
	}
	return parseMember(text)
}

// awaitAll is PMI's barrier, which does not say whom it waits for, and before which no value can be read. So
// when it is slow, the ranks that have come say so through the launcher's name service, which has no such rule.
func (p *pmiClient) awaitAll(ctx context.Context, me *member) error {
	if err := p.send("cmd=barrier_in"); err != nil {
		return err
	}
	patience := slowBarrier
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/4)
	}
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := p.awaitBarrier(brief)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	service := func(rank int) string { return p.space + "-" + pmiKey(rank) }
	_, _ = p.call("publish_result", "cmd=publish_name service=%s port=here", service(me.Rank))
	if err := p.awaitBarrier(ctx); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return errorf(fabric.ErrUnreachable, "%s; %v gave up waiting (%w)", missing(me.Size, func(rank int) bool {
		reply, err := p.call("lookup_result", "cmd=lookup_name service=%s", service(rank))
		return rank == me.Rank || reply["port"] == "here" || err != nil && !errors.Is(err, errPMIRefused)
	}), me, ctx.Err())
}
