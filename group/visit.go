package group

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

const (
	firstRedial = 2 * time.Millisecond
	lastRedial  = 500 * time.Millisecond
	// Each further port is first tried spareDelay later than the one before, and then less often.
	spareDelay      = 25 * time.Millisecond
	lastSpareRedial = 2 * time.Second
	// dialLimit keeps a stale address from using up Join's time.
	dialLimit = 10 * time.Second
)

// visit is the part in the meeting of every rank but 0.
func (m *meeting) visit(ctx context.Context) ([]contact, error) {
	var cause atomic.Pointer[error] // why the first port does not answer
	var arrived atomic.Bool
	defer m.report(func() string {
		if err := cause.Load(); !arrived.Load() && err != nil {
			return fmt.Sprintf("rank 0 at %v: %v", m.venue, *err)
		} else if !arrived.Load() {
			return fmt.Sprintf("rank 0 at %v, where nothing has answered", m.venue)
		}
		return "other ranks, which the log of rank 0 lists"
	})()
	c, err := m.findRoot(ctx, &cause)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	arrived.Store(true)
	me := *m.me
	me.Via = ipOf(c.LocalAddr())
	return exchangeContacts(ctx, c, &me)
}

// findRoot tries every port until the root answers, since rank 0 may start last, and its name may not resolve until
// it has.
func (m *meeting) findRoot(ctx context.Context, cause *atomic.Pointer[error]) (found net.Conn, verdict error) {
	searching, stop := context.WithCancel(ctx)
	defer stop()
	var first sync.Once
	var searches sync.WaitGroup
	for i, port := range m.venue.ports() {
		searches.Go(func() {
			longest := min(time.Duration(i+1)*lastRedial, lastSpareRedial)
			for pause := time.Duration(i) * spareDelay; sleep(searching, pause); pause = min(max(2*pause, firstRedial), longest) {
				c, err := m.reach(searching, port)
				if errors.Is(err, errNotRoot) && len(m.venue.spares) == 0 {
					err = errorf(fabric.ErrRejected, "rank 0 is not at the root %q: %w", m.venue, err)
				}
				if f := (*Failure)(nil); err == nil || errors.As(err, &f) {
					first.Do(func() { found, verdict, c = c, err, nil })
					if stop(); c != nil {
						_ = c.Close()
					}
				} else if i == 0 && (cause.Load() == nil || ctx.Err() == nil) {
					cause.Store(&err)
				}
			}
		})
	}
	if searches.Wait(); found != nil || verdict != nil {
		return found, verdict
	}
	where := fmt.Sprintf("%q", m.venue)
	if len(m.venue.spares) > 0 {
		where += " and from its spare ports " + list(m.venue.spares)
	}
	why := withEnd(ctx, *cmp.Or(cause.Load(), new(ctx.Err())))
	return nil, errorf(fabric.ErrUnreachable, "rank 0 of %d is missing from the root %s: %w", m.me.Size, where, why).without(0)
}

// sleep reports whether ctx is still alive afterwards.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// reach returns a connection to the root that stands for the venue's port. An error that is a Failure is final.
func (m *meeting) reach(ctx context.Context, port int) (c net.Conn, err error) {
	raw, err := (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, "tcp", m.venue.address(port))
	if err != nil {
		return nil, err
	}
	defer func() {
		if tcp, ok := raw.(*net.TCPConn); ok && err != nil {
			_ = tcp.SetLinger(0) // leave nothing in the way of a listener
			_ = tcp.Close()
		}
	}()
	if raw.LocalAddr().String() == raw.RemoteAddr().String() {
		return nil, errors.New("nothing listens there, and the dial reached itself")
	}
	_ = raw.SetDeadline(time.Now().Add(transferLimit))
	stop := context.AfterFunc(ctx, func() { _ = raw.SetDeadline(time.Unix(1, 0)) })
	// The root says no more until it is spoken to, so nothing is left in the buffer.
	hello, err := readGreeting(bufio.NewReaderSize(raw, maxLineLen))
	switch interrupted := !stop(); {
	case errors.Is(err, errNotRoot):
		return nil, err
	case interrupted || err != nil:
		return nil, fmt.Errorf("what listens there does not answer as a root: %w", withEnd(ctx, cmp.Or(err, net.ErrClosed)))
	case hello.standsInFor != m.greetingAt(port).standsInFor:
		return nil, fmt.Errorf("the root there is that of a job with port %d", cmp.Or(hello.standsInFor, port))
	}
	c, err = hello.secure(ctx, raw, m.tls)
	_ = raw.SetDeadline(time.Time{})
	return c, err
}

func exchangeContacts(ctx context.Context, c net.Conn, me *member) ([]contact, error) {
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

func readAnswer(in io.Reader, size int) ([]contact, *Failure) {
	var a answer
	err := json.NewDecoder(io.LimitReader(in, int64(size+8)*maxLineLen)).Decode(&a)
	switch {
	case isAlert(err):
		return nil, errorf(fabric.ErrAccess, "the root refused this rank's certificate: %w", err)
	case err != nil:
		return nil, errorf(fabric.ErrUnreachable, "rank 0 died or fell silent while the job was starting: %w", err).without(0)
	case a.Note != nil:
		return nil, a.Note.failure(size, func(rank int) (p Process) {
			if i := slices.Index(a.Note.Ranks, rank); i < len(a.Processes) {
				p = a.Processes[i]
			}
			return p
		})
	case a.Refusal != "": // from version 1
		return nil, errorf(fabric.ErrRejected, "%s", printable(a.Refusal[1:]))
	case len(a.Contacts) != size:
		return nil, errorf(fabric.ErrRejected, "rank 0 named %d ranks in a job of size %d", len(a.Contacts), size)
	}
	return a.Contacts, nil
}
