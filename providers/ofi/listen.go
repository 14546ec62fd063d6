//go:build ofi && linux && cgo

package ofi

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/connreq"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// listener has a fabric of its own in C, and a goroutine that reads its events.
type listener struct {
	name  string
	bell  bell
	ended chan struct{}

	mu      sync.Mutex // covers every call into C
	site    *site
	events  *libfabric.EventQueue
	c       *libfabric.Listener
	closing bool
	// holds counts the open listener and its unanswered requests, which need C's passive endpoint.
	holds int
}

func listen(info driver.Info, a driver.ListenAttr, offer func(connreq.Pending)) (*listener, error) {
	if info.Type != driver.MSG {
		return nil, errNotMSG
	}
	s, err := openSite(info)
	if err != nil {
		return nil, err
	}
	if a.Adopt != nil && s.software {
		_ = a.Adopt.Close() // C cannot adopt the socket, and needs its port
	}
	l := &listener{site: s, holds: 1, ended: make(chan struct{})}
	if err = l.open(a.Source); err == nil {
		l.bell, err = newBell()
	}
	if err != nil {
		return nil, errors.Join(err, l.drop())
	}
	go l.run(offer)
	return l, nil
}

func (l *listener) open(sourceName string) error {
	s := l.site
	source, err := s.source(context.Background(), sourceName, true)
	if err != nil {
		return err
	}
	info := s.attrs.Between(source, nil)
	defer info.Free()
	if l.events, err = s.fabric.OpenEventQueue(); err == nil {
		l.c, err = s.fabric.Listen(info, l.events)
	}
	if err != nil {
		return explainOpen(err)
	}
	bound, err := l.c.Name()
	if err == nil {
		l.name, err = s.advertise(bound)
	}
	return err
}

func (l *listener) Name() string { return l.name }

func (l *listener) run(offer func(connreq.Pending)) {
	defer close(l.ended)
	for {
		l.mu.Lock()
		r, closing := l.next(), l.closing
		idle, fd := r == nil && l.events.TryWait(), l.events.FD
		l.mu.Unlock()
		switch {
		case r != nil:
			offer(r)
		case closing:
			return
		case idle && fd < 0:
			l.bell.wait([]unix.PollFd{readable(int(l.bell))}, longestTick)
		case idle:
			l.bell.wait([]unix.PollFd{readable(int(l.bell)), readable(fd)}, 0)
		}
	}
}

// next returns the next request, or nil.
func (l *listener) next() *request {
	for !l.closing {
		event, ok := l.events.Read()
		if !ok {
			break
		}
		if event.Kind == libfabric.Requested {
			l.holds++
			peer, _ := l.site.form.fromRaw(event.Request.Dest) // not every provider names it
			return &request{listener: l, info: event.Request, peer: peer, data: event.Data}
		}
	}
	return nil
}

func (l *listener) Close() error {
	l.mu.Lock()
	l.closing = true
	l.mu.Unlock()
	l.bell.ring()
	<-l.ended
	l.bell.close()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.drop()
}

func (l *listener) drop() (err error) {
	if l.holds--; l.holds > 0 {
		return nil
	}
	if l.c != nil {
		// C would leave the dials that it has taken but not yet reported without an answer.
		for event, ok := l.events.Read(); ok; event, ok = l.events.Read() {
			if event.Kind == libfabric.Requested {
				_ = l.c.Reject(event.Request, nil) // the dialler may have gone
				event.Request.Free()
			}
		}
		err = l.c.Close()
	}
	if l.events != nil {
		err = errors.Join(err, l.events.Close())
	}
	return errors.Join(err, l.site.close())
}

// request implements connreq.Pending.
type request struct {
	listener *listener
	info     *libfabric.Info
	peer     string
	data     []byte
}

func (r *request) Peer() string  { return r.peer }
func (r *request) Data() []byte  { return r.data }
func (r *request) Refuse(string) { _ = r.Reject(nil) }

func (r *request) Reject(data []byte) error {
	return r.answer(func() error { return r.listener.c.Reject(r.info, data) })
}

// accept lets open make the endpoint, and rejects the request if it fails before C has taken that over.
func (r *request) accept(open func(*libfabric.Info) error) error {
	return r.answer(func() error {
		err := open(r.info)
		if err != nil && !r.info.Spent {
			_ = r.listener.c.Reject(r.info, nil) // the dialler may have gone
		}
		return err
	})
}

func (r *request) answer(with func() error) error {
	l := r.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	err := with()
	r.info.Free()
	return errors.Join(err, l.drop())
}
