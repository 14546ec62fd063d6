package group

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

const (
	// A rank that waits in Join says in the log for whom, this soon and then this often.
	firstReport  = 2 * time.Second
	laterReports = 10 * time.Second
	stillWaiting = "group: Join is still waiting"
	// glanceLimit is how long rank 0 waits to hear who holds a port, if it has another to try.
	glanceLimit = 250 * time.Millisecond
)

// meeting is one rank's view of the meeting at the root.
type meeting struct {
	me    *member
	venue venue
	tls   *tls.Config
	log   *slog.Logger
}

// attend returns the contacts of all ranks.
func (m *meeting) attend(ctx context.Context) ([]contact, error) {
	if m.me.Rank == 0 {
		return m.host(ctx)
	}
	return m.visit(ctx)
}

// report logs what this rank waits for, until stop is called.
func (m *meeting) report(waitingFor func() string) (stop func()) {
	stopped := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for pause := firstReport; ; pause = laterReports {
			select {
			case <-stopped:
				return
			case <-time.After(pause):
				m.log.Warn(stillWaiting, "rank", m.me.Rank, "for", waitingFor())
			}
		}
	})
	return func() {
		close(stopped)
		reporter.Wait()
	}
}

// greetingAt returns what this job's root says at one of its ports.
func (m *meeting) greetingAt(port int) (g greeting) {
	if port != m.venue.port {
		g.standsInFor = m.venue.port
	}
	if m.tls != nil {
		g.secureAs = socketOf(m.me.Public).Addr().WithZone("").String()
	}
	return g
}

// listen opens the root's sockets.
func (m *meeting) listen(ctx context.Context) (listeners []net.Listener, err error) {
	var causes []error
	for _, port := range m.venue.ports() {
		l, err := m.listenOn(ctx, port)
		if err == nil {
			if listeners = append(listeners, l); port != m.venue.port || !m.venue.firewalled {
				break
			}
			continue
		}
		if causes = append(causes, err); len(listeners) == 0 {
			if err := m.confrontRival(ctx, port); err != nil {
				return nil, err
			}
		}
	}
	if len(listeners) == 0 {
		return nil, errorf(fabric.ErrInvalid, "rank 0 cannot listen at the root %q, which must have a free port: %w",
			m.venue, errors.Join(causes[:min(len(causes), 1)]...))
	}
	return listeners, nil
}

func (m *meeting) listenOn(ctx context.Context, port int) (net.Listener, error) {
	if !m.venue.everywhere && (m.venue.host == "localhost" || isLocal(socketOf("://"+m.venue.address(port)).Addr())) {
		return new(net.ListenConfig).Listen(ctx, "tcp", m.venue.address(port))
	}
	// An address that is on none of this host's cards is translated to one, as a Service's is.
	return new(net.ListenConfig).Listen(ctx, "tcp", ":"+strconv.Itoa(port))
}

// confrontRival returns an error if the port is held by another root that this job's ranks would go to. If that is of
// the same job, it learns that rank 0 is doubled.
func (m *meeting) confrontRival(ctx context.Context, port int) error {
	limit := answerGrace
	if len(m.venue.spares) > 0 {
		limit = glanceLimit
	}
	brief, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	c, err := m.reach(brief, port)
	if f := (*Failure)(nil); errors.As(err, &f) {
		return f
	}
	if c == nil {
		return nil
	}
	defer func() { _ = c.Close() }()
	_, err = exchangeContacts(ctx, c, m.me)
	return err
}
