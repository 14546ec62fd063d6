package tcp

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/mtls"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/providers/tcp/internal/cpeer"
)

// transport implements link.Transport.
type transport struct {
	info driver.Info
	host link.Host
	tls  *tls.Config

	poller *poller // nil if all links are portable
	relays relays
	soon   []func() // for the next Poll
	// input is where every link reads, so that an idle one needs no buffer.
	input   []byte
	windows [][]byte
	sealed  *bufpool.Buffer // the same, before TLS
}

func newTransport(info driver.Info, host link.Host, config *tls.Config) (link.Transport, error) {
	o, err := readOptions()
	if err != nil {
		return nil, err
	}
	t := &transport{info: info, host: host, input: make([]byte, inputSize)}
	t.relays.wake = host.Wake
	if t.tls, err = mtls.Complete(config); err != nil {
		return nil, err
	}
	if !o.portable {
		if t.poller, err = newPoller(host.Wake); err != nil {
			return nil, fault.Remedy(err)
		}
	}
	return t, nil
}

func (t *transport) Mode() progress.Mode {
	if t.poller == nil {
		return progress.Cooperative
	}
	return progress.Spinning
}

func (t *transport) Poll() (worked bool) {
	if worked = len(t.soon) > 0; worked {
		soon := t.soon
		t.soon = nil
		for _, work := range soon {
			work()
		}
	}
	if t.relays.pending() {
		t.relays.poll()
		worked = true
	}
	return t.poller != nil && t.poller.poll() || worked
}

// Rouse implements link.Lazy.
func (t *transport) Rouse() {
	if t.poller != nil {
		t.poller.rouse()
	}
}

func (t *transport) Arm() (idle bool) {
	if len(t.soon) > 0 || t.relays.pending() {
		return false
	}
	if t.poller != nil {
		t.poller.arm()
	}
	return true
}

func (t *transport) Resolve(ctx context.Context, name string) (string, error) {
	a, err := netaddr.Peer(ctx, scheme, name)
	return netaddr.Format(scheme, a), err
}

func (t *transport) Listen(a driver.ListenAttr, offer func(link.Request)) (driver.Listener, error) {
	a.TLS = t.tls
	return listen(t.info, driver.RDM, a, offer)
}

func (t *transport) Close() error {
	t.relays.running.Wait()
	if t.poller != nil {
		return t.poller.close()
	}
	return nil
}

// newLink takes over a connection whose handshake is done, or closes it.
func (t *transport) newLink(m *meeting, kind driver.EndpointType) (link.Link, error) {
	s := &stream{transport: t, seen: m.seen()}
	var l cpeer.Stream = s
	conn, isTCP := bare(m.conn).(*net.TCPConn)
	if probes := m.keepAlive(); isTCP && probes.Enable {
		_ = conn.SetKeepAliveConfig(probes)
	}
	err := m.conn.SetDeadline(time.Time{})
	switch {
	case err != nil:
	case t.poller != nil && isTCP:
		s.local = m.remote.Addr().IsLoopback()
		s.socket, err = t.poller.adopt(conn, s.local)
		if session, ok := m.conn.(*tls.Conn); ok {
			s.socket, l = newSecureSocket(s.socket, session), bufferedStream{s}
		}
	default:
		s.socket, l = t.relays.adopt(m.conn), bufferedStream{s}
	}
	switch {
	case err != nil:
		m.close()
		return nil, fault.Remedy(err)
	case !m.theirs.Native:
		return cpeer.New(l, kind, m.theirs.BigEndian), nil
	}
	return l, nil
}
