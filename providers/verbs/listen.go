//go:build verbs && cgo && linux

package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// shortagePause keeps a listener that has run out of descriptors from spinning.
const shortagePause = 10 * time.Millisecond

// listener takes dials. It needs no domain: a request holds only an ID until it is accepted.
type listener struct {
	watcher
	home     home
	name     string
	kind     driver.EndpointType
	hostOnly bool // the user asked for loopback, which no RDMA device has
	timeout  time.Duration
	logger   *slog.Logger
	stop     chan struct{}
	stopped  chan struct{}
}

func (t *transport) Listen(a driver.ListenAttr, offer func(link.Request)) (driver.Listener, error) {
	return listen(t.home, driver.RDM, a, offer)
}

func listen(at home, kind driver.EndpointType, a driver.ListenAttr, offer func(link.Request)) (driver.Listener, error) {
	source, err := netaddr.Source(context.Background(), scheme, a.Source)
	if err != nil {
		return nil, err
	}
	local := at.substitute(source)
	id, err := at.bind(local)
	if err != nil {
		return nil, err
	}
	l := &listener{
		home: at, name: netaddr.Format(scheme, netip.AddrPortFrom(local.Addr(), id.Local().Port())),
		kind: kind, timeout: a.Timeout, hostOnly: source.Addr().IsLoopback(), logger: cmp.Or(a.Logger, slog.New(slog.DiscardHandler)),
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	if err = id.Listen(a.MaxHandshakes); err == nil {
		l.watcher, err = watch(id)
	}
	if err != nil {
		id.Close()
		return nil, fmt.Errorf("listening on %v: %w", local, err)
	}
	go l.serve(offer)
	return l, nil
}

func (l *listener) Name() string { return l.name }

func (l *listener) Close() error {
	close(l.stop)
	err := l.file.Close()
	<-l.stopped
	l.id.Close()
	return err
}

func (l *listener) serve(offer func(link.Request)) {
	defer close(l.stopped)
	for {
		e, err := l.next()
		switch {
		case err != nil:
			select {
			case <-l.stop:
				return
			case <-time.After(shortagePause):
				l.logger.Warn("verbs cannot take a dial", "listener", l.name, "reason", err)
			}
		case e.Kind == rdma.ConnectRequest:
			if r := l.screen(e); r != nil {
				offer(r)
			}
		case e.Kind == rdma.DeviceRemoved:
			l.logger.Error("verbs has stopped listening", "listener", l.name, "reason", eventFailure(e))
			return
		}
	}
}

// screen returns a dial's request, or refuses it.
func (l *listener) screen(e rdma.Event) *dial {
	theirs, err := packet.DecodeHandshake(e.Data)
	from := e.Dialler.Remote()
	d := &dial{
		id: e.Dialler, terms: e.Terms, kind: l.kind, timeout: l.timeout, peer: netaddr.Format(scheme, from),
		theirs: link.Handshake{Handshake: theirs, Local: l.name},
	}
	reason := theirs.Mismatch(l.kind)
	switch {
	case err != nil:
		reason = err.Error() // a dialler of another version reads ours from the refusal
	case l.hostOnly && !isOwnAddress(from.Addr()):
		reason = "it listens on loopback, and takes dials from its own host only"
	}
	if reason != "" {
		l.logger.Warn("verbs refused a dial", "listener", l.name, "peer", d.peer, "reason", reason)
		d.Refuse(reason)
		return nil
	}
	return d
}

// dial is a link.Request.
type dial struct {
	id      *rdma.ID
	terms   rdma.Terms
	kind    driver.EndpointType
	peer    string
	theirs  link.Handshake
	timeout time.Duration
}

func (d *dial) Peer() string                   { return d.peer }
func (d *dial) Data() []byte                   { return d.theirs.Data }
func (d *dial) Handshake() link.Handshake      { return d.theirs }
func (d *dial) SetPeerTimeout(t time.Duration) { d.timeout = t }

func (d *dial) Reject(data []byte) error { return d.reject(wire.Handshake{Type: d.kind, Data: data}) }

func (d *dial) Refuse(reason string) { _ = d.reject(wire.Handshake{Type: d.kind, Reason: reason}) }

func (d *dial) reject(h wire.Handshake) error {
	defer d.id.Close()
	answer, err := packet.EncodeHandshake(h, packet.AnswerRoom)
	if err == nil {
		_ = d.id.Reject(answer) // it fails if the dialler has left, which comes to the same
	}
	return err
}

var errDiallerLeft = errors.New("the dialler has given up")

func (d *dial) Accept(to link.Transport, h wire.Handshake) (link.Link, error) {
	t, ours := link.As[*transport](to)
	if device := d.id.Device(); !ours || device != t.home.device {
		d.Refuse("it was accepted on the wrong device")
		return nil, fault.Invalid("the request came to RDMA device %s; accept it in a domain of that device", device)
	}
	answer, err := packet.EncodeHandshake(h, packet.AnswerRoom)
	if err == nil {
		err = t.enter()
	}
	if err != nil {
		d.id.Close()
		return nil, err
	}
	defer t.leave()
	c, err := t.newConn(d.id, false, d.timeout)
	if err != nil {
		return nil, err
	}
	terms := rdma.Terms{Data: answer, ReadsIn: min(t.readsIn, d.terms.ReadsIn), ReadsOut: min(t.readsOut, d.terms.ReadsOut)}
	if err := d.id.Accept(terms); err != nil {
		c.Close()
		return nil, fault.New(fault.ErrUnreachable, "%w (rdma_accept: %w)", errDiallerLeft, err)
	}
	c.establish()
	return c, nil
}
