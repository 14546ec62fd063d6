package fabric

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/queue"
)

// ListenAttr configures a [Listener]. The zero value is a good one.
type ListenAttr struct {
	// Source is the address to listen on, as in [Hints]. Empty means Info.Source.
	Source string
	// Listener is a socket to adopt in place of Source, as in [EndpointAttr].
	Listener net.Listener
	// EQ gets the requests. If it is nil, the listener opens one of its own, and closes it.
	EQ *eq.Queue
	// Token comes back in the listener's events.
	Token any
	// Logger and TLS are as in [DomainAttr].
	Logger *slog.Logger
	TLS    *tls.Config
	// Backlog is the number of unanswered requests beyond which dials are rejected. Zero means 4096.
	Backlog int
	// MaxHandshakes is as in [EndpointAttr].
	MaxHandshakes int
}

// Listener is a passive endpoint (fid_pep). Each dial becomes an eq.ConnRequest event, to be answered
// with [Domain.Accept] or the request's Reject.
type Listener struct {
	fabric  *Fabric
	inner   driver.Listener
	adopted net.Listener
	events  driver.Events
	ownsEQ  bool
	origin  connreq.Origin
	backlog int
	closing sync.Once

	// These are under the event queue's lock.
	unanswered map[*connreq.Request]struct{}
	closed     bool
}

// Listen opens a listener for MSG endpoints (fi_passive_ep and fi_listen).
func (f *Fabric) Listen(a ListenAttr) (*Listener, error) {
	if err := f.usable(); err != nil {
		return nil, err
	}
	attr, err := f.listenAttr(a)
	if err != nil {
		return nil, f.wrap("listen", err)
	}
	l := &Listener{
		fabric: f, adopted: a.Listener, ownsEQ: a.EQ == nil, backlog: orDefault(a.Backlog, defaultBacklog),
		unanswered: make(map[*connreq.Request]struct{}),
	}
	l.origin = connreq.Origin{Provider: f.info.Provider, MaxData: f.info.MaxPrivateData, Secure: a.TLS != nil, Answered: l.answered}
	if l.ownsEQ {
		if a.EQ, err = f.OpenEQ(eq.Attr{}); err != nil {
			return nil, err
		}
	}
	l.events = driver.Events{Queue: (*queue.Waitable[eq.Event])(a.EQ), Token: a.Token}
	if l.inner, err = f.provider.Listen(f.info.inner(), attr, l.offer); err != nil {
		l.closeOwnEQ()
		return nil, f.wrap("listen", err)
	}
	if !f.children.Add(l) {
		_ = l.Close()
		return nil, f.wrap("listen", fault.Closed("fabric"))
	}
	return l, nil
}

func (f *Fabric) listenAttr(a ListenAttr) (attr driver.ListenAttr, err error) {
	if err := notNegative(limit{"Backlog", a.Backlog}, limit{"MaxHandshakes", a.MaxHandshakes}); err != nil {
		return attr, err
	}
	if a.EQ != nil && (*queue.Waitable[eq.Event])(a.EQ).Loop() == nil {
		return attr, errNotOpened("event queue")
	}
	attr = driver.ListenAttr{
		Source: strings.TrimSpace(a.Source), Adopt: a.Listener,
		MaxHandshakes: orDefault(a.MaxHandshakes, defaultMaxHandshakes), Timeout: defaultPeerTimeout,
	}
	if a.Listener != nil {
		if attr.Source, err = adoptedSource(a.Listener, attr.Source); err != nil {
			return attr, err
		}
	}
	attr.Source = cmp.Or(attr.Source, f.info.Source)
	attr.DomainAttr, err = f.domainAttr(&DomainAttr{Logger: a.Logger, TLS: a.TLS})
	return attr, err
}

// Name returns what peers dial (fi_getname). It is reachable, as an endpoint's is.
func (l *Listener) Name() string {
	if l == nil || l.inner == nil {
		return ""
	}
	return l.inner.Name()
}

// EQ returns the queue that gets the requests.
func (l *Listener) EQ() *eq.Queue { return (*eq.Queue)(orZero(l).events.Queue) }

// Next waits for this listener's next request, and leaves other events in the queue.
func (l *Listener) Next(ctx context.Context) (*eq.Request, error) {
	if l == nil || l.inner == nil {
		return nil, errNotOpened("listener")
	}
	if ctx == nil {
		return nil, errNoContext
	}
	event, err := l.events.Queue.Take(ctx,
		func(e *eq.Event) bool { return (*connreq.Request)(e.Request).Origin() == &l.origin },
		func() error {
			if l.closed {
				return fault.Closed("listener")
			}
			return nil
		})
	return event.Request, err
}

// Close stops listening and rejects the unanswered requests (fi_close). Accepted endpoints go on.
func (l *Listener) Close() (err error) {
	if l == nil || l.inner == nil {
		return errNotOpened("listener")
	}
	l.closing.Do(func() {
		err = l.fabric.wrap("close listener", l.inner.Close())
		if l.adopted != nil {
			_ = l.adopted.Close() // tcp has closed it already
		}
		q := l.events.Queue
		q.Loop().Lock()
		l.closed = true
		unanswered := slices.Collect(maps.Keys(l.unanswered))
		q.Notify()
		q.Loop().Unlock()
		for _, r := range unanswered {
			_ = r.Reject(nil)
		}
		l.closeOwnEQ()
		l.fabric.children.Remove(l)
	})
	return err
}

func (l *Listener) closeOwnEQ() {
	if l.ownsEQ {
		_ = l.events.Queue.Close()
	}
}

func (l *Listener) offer(p connreq.Pending) {
	r := connreq.New(p, &l.origin)
	lock := l.events.Queue.Loop()
	lock.Lock()
	full := len(l.unanswered) >= l.backlog
	if !full {
		l.unanswered[r] = struct{}{}
	}
	lock.Unlock()
	if full {
		p.Refuse("the listener has as many unanswered requests as its Backlog allows")
	} else if !l.events.Raise(eq.Event{Kind: eq.ConnRequest, Peer: p.Peer(), Request: (*eq.Request)(r)}) {
		_ = r.Reject(nil)
	}
}

func (l *Listener) answered(r *connreq.Request) {
	lock := l.events.Queue.Loop()
	lock.Lock()
	defer lock.Unlock()
	delete(l.unanswered, r)
}
