package group

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

// pmiUsed is set by the first meeting, after which the launcher no longer listens.
var pmiUsed atomic.Bool

// meetThroughPMI returns the names of all ranks.
func meetThroughPMI(ctx context.Context, fd int, me *member, log *slog.Logger) ([]contact, error) {
	if pmiUsed.Swap(true) {
		return nil, errorf(fabric.ErrInvalid, "a process can join through PMI only once; give a further group its Root, Rank and Size")
	}
	c, err := inheritedConn(fd)
	if err != nil {
		return nil, errorf(fabric.ErrInvalid, "PMI_FD=%d is no connection to the launcher; a wrapper may have closed it: %w", fd, err)
	}
	defer func() { _ = c.Close() }()
	return meetOverPMI(ctx, c, me, log)
}

func meetOverPMI(ctx context.Context, c net.Conn, me *member, log *slog.Logger) ([]contact, error) {
	p := newPMIClient(c)
	// The grace lets a rank whose wait has ended ask who is missing.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(answerGrace, func() { _ = c.Close() }) })()
	all, err := p.meet(ctx, me, log)
	if f := (*Failure)(nil); err != nil && !errors.As(err, &f) {
		err = errorf(fabric.ErrUnreachable, "the launcher's PMI failed: %w", withEnd(ctx, err))
	}
	return all, err
}

func (p *pmiClient) meet(ctx context.Context, me *member, log *slog.Logger) ([]contact, error) {
	if err := p.open(); err != nil {
		return nil, err
	}
	// Also after a failure, or the first rank to exit would have the others killed before they could say why.
	defer p.leave()
	// A value must have no space and no equals sign.
	if err := p.put(pmiKey(me.Rank), base64.RawURLEncoding.EncodeToString(me.marshal())); err != nil {
		return nil, err
	}
	if err := p.awaitAll(ctx, me, log); err != nil {
		return nil, err
	}
	all := make([]contact, me.Size)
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
		all[rank] = m.contact
	}
	return all, nil
}

func pmiKey(rank int) string { return fmt.Sprintf("gofabric-%d", rank) }

func (p *pmiClient) member(rank int) (*member, error) {
	reply, err := p.call("get_result", "cmd=get kvsname=%s key=%s", p.space, pmiKey(rank))
	if errors.Is(err, errPMIRefused) {
		return nil, errorf(fabric.ErrUnreachable, "rank %d is missing: it is running, but did not call group.Join (%w)", rank, err).without(rank)
	} else if err != nil {
		return nil, err
	}
	text, err := base64.RawURLEncoding.DecodeString(reply["value"])
	if err != nil {
		return nil, fmt.Errorf("rank %d: %w", rank, err)
	}
	return parseMember(text)
}

// awaitAll is PMI's barrier, which does not say whom it waits for, and before which no value can be read. So the
// ranks that have come also say so through the launcher's name service, which has no such rule.
//
// Slurm takes all that one read gives for one command. So none follows barrier_in, which has no reply of its
// own, until the wait has failed or is worth a line in the log.
func (p *pmiClient) awaitAll(ctx context.Context, me *member, log *slog.Logger) error {
	service := func(rank int) string { return p.space + "-" + pmiKey(rank) }
	absent := func() absentees {
		return missing(me.Size, func(rank int) bool {
			reply, err := p.call("lookup_result", "cmd=lookup_name service=%s", service(rank))
			return rank == me.Rank || reply["port"] == "here" || err != nil && !errors.Is(err, errPMIRefused)
		})
	}
	if _, err := p.call("publish_result", "cmd=publish_name service=%s port=here", service(me.Rank)); err != nil && !errors.Is(err, errPMIRefused) {
		return err
	}
	if err := p.send("cmd=barrier_in"); err != nil {
		return err
	}
	for pause := firstReport; ; pause = laterReports {
		brief, cancel := context.WithTimeout(ctx, pause)
		err := p.awaitBarrier(brief)
		cancel()
		switch {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case ctx.Err() != nil:
			a := absent()
			return errorf(fabric.ErrUnreachable, "%v; %v gave up waiting (%w)", a, me, ctx.Err()).without(a.ranks...)
		case pause == laterReports && me.Rank%reportersApart == 0 && log.Enabled(ctx, slog.LevelWarn):
			log.Warn(stillWaiting, "rank", me.Rank, "for", absent().String())
		default:
			log.Warn(stillWaiting, "rank", me.Rank, "for", "the other ranks, at the launcher's barrier")
		}
	}
}

// reportersApart spares the launcher, which each report asks about every rank.
const reportersApart = 64
