package memlink

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

var errRefused = fault.Remedy(syscall.ECONNREFUSED)

type listener struct {
	host     *Host
	kind     driver.EndpointType
	name     string
	offer    func(link.Request)
	offering sync.WaitGroup
}

func (h *Host) listen(kind driver.EndpointType, source string, offer func(link.Request)) (driver.Listener, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &listener{host: h, kind: kind, name: Provider + "://" + source, offer: offer}
	if n.listeners[l.name] != nil {
		return nil, fault.Invalid("%s is in use", l.name)
	}
	n.listeners[l.name] = l
	return l, nil
}

func (l *listener) Name() string { return l.name }

func (l *listener) Close() error {
	n := l.host.network
	n.mu.Lock()
	if n.listeners[l.name] == l {
		delete(n.listeners, l.name)
	}
	n.mu.Unlock()
	l.offering.Wait()
	return nil
}

func (t *transport) Dial(ctx context.Context, a link.DialAttr) (link.Link, link.Handshake, error) {
	ctx, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	n, h := t.network, t.host
	n.mu.Lock()
	h.dials[a.Name]++
	own := &end{host: h, transport: t, dice: n.dice(h.index, a.Name, h.dials[a.Name])}
	n.mu.Unlock()

	if err := own.travel(ctx, a.Name); err != nil {
		return nil, link.Handshake{}, err
	}
	r, err := own.connect(a)
	if err != nil {
		return nil, link.Handshake{}, err
	}
	select {
	case <-ctx.Done():
	case <-r.answered:
	}
	if err = own.travel(ctx, a.Name); err == nil {
		err = r.verdict
	}
	if err == nil {
		return own.asLink(), r.answer, nil
	}
	own.Close()
	if errors.Is(err, fault.ErrRejected) {
		return nil, r.answer, err
	}
	return nil, link.Handshake{}, err
}

// listener returns the one that a name or its alias leads to, or nil.
func (n *Network) listener(name string) *listener {
	base, _, _ := strings.Cut(strings.TrimPrefix(name, Provider+"://"), "/")
	return n.listeners[Provider+"://"+base]
}

// travel waits for as long as half a handshake takes.
func (e *end) travel(ctx context.Context, name string) error {
	n := e.host.network
	n.mu.Lock()
	start := later(time.Now(), e.host.silentUntil)
	if l := n.listener(name); l != nil {
		start = later(start, l.host.silentUntil)
	}
	timer := time.NewTimer(time.Until(start) + e.dice.delay())
	n.mu.Unlock()
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	if ctx.Err() != nil {
		return errors.New("no answer came in time")
	}
	return nil
}

// connect gives e its other end, and hands that to the listener.
func (e *end) connect(a link.DialAttr) (*request, error) {
	n := e.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listener(a.Name)
	if l == nil || e.host.dead {
		return nil, errRefused
	}
	if reason := a.Own.Mismatch(l.kind); reason != "" {
		return nil, wire.Handshake{Reason: reason}.Refusal()
	}
	e.peer = &end{host: l.host, peer: e, accepted: true, dice: n.dice(e.dice.Uint64())}
	e.host.ends = append(e.host.ends, e)
	l.host.ends = append(l.host.ends, e.peer)
	r := &request{end: e.peer, theirs: carry(a.Own), answered: make(chan struct{})}
	r.peer, r.theirs.Local = fmt.Sprint(Provider, "://dialler", e.host.index), l.name
	l.offering.Go(func() { l.offer(r) })
	return r, nil
}

// carry returns h as its receiver sees it.
func carry(h wire.Handshake) link.Handshake {
	h, err := wire.ParseHandshake(h.Append(nil))
	if err != nil {
		panic(err)
	}
	return link.Handshake{Handshake: h}
}

// request implements link.Request.
type request struct {
	end    *end
	peer   string
	theirs link.Handshake

	answered chan struct{}
	answer   link.Handshake
	verdict  error
}

func (r *request) Handshake() link.Handshake { return r.theirs }
func (r *request) Peer() string              { return r.peer }
func (r *request) Data() []byte              { return r.theirs.Data }

func (r *request) Accept(t link.Transport, h wire.Handshake) (link.Link, error) {
	n := r.end.host.network
	n.mu.Lock()
	r.end.transport, r.answer = t.(*transport), carry(h)
	close(r.answered)
	lag := r.end.dice.delay()
	n.mu.Unlock()
	time.Sleep(lag) // the dialler may go on before this end does
	return r.end.asLink(), nil
}

func (r *request) Reject(data []byte) error {
	r.turnAway(wire.Handshake{Data: data})
	return nil
}

func (r *request) Refuse(reason string) { r.turnAway(wire.Handshake{Reason: reason}) }

func (r *request) turnAway(h wire.Handshake) {
	r.end.Close()
	r.answer, r.verdict = carry(h), h.Refusal()
	close(r.answered)
}
