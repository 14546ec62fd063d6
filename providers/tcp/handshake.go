package tcp

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/tcp/internal/cwire"
)

// meeting is a connection during its handshake.
type meeting struct {
	conn          net.Conn
	local, remote netip.AddrPort
	own           *listener // of this end, or nil for a MSG dialler
	timeout       time.Duration
	peerTimeout   time.Duration // of the endpoint that gets the link
	theirs        cwire.Control
	greeting      cwire.Greeting // on RDM
	serverName    string         // that all peers' certificates may share
}

func meet(conn net.Conn, own *listener, timeout time.Duration) *meeting {
	return &meeting{conn: conn, local: netaddr.AddrPort(conn.LocalAddr()), remote: netaddr.AddrPort(conn.RemoteAddr()), own: own, timeout: timeout, peerTimeout: timeout}
}

func (m *meeting) close() { _ = bare(m.conn).Close() }

// send writes this end's half. port is the dialler's listening port, which an accept echoes.
func (m *meeting) send(t cwire.Type, native bool, h wire.Handshake, port uint16) error {
	c := cwire.Control{Type: t, Native: native, Data: h.Data}
	if h.Type == driver.RDM {
		c.Features = cwire.RDM
		if m.own.bound.Addr().IsUnspecified() {
			c.Features |= cwire.Wildcard
		}
		c.Data = cwire.Greeting{Port: port, PID: m.own.pid, Local: m.local}.Bytes(native)
	}
	return m.write(c)
}

// write needs no deadline, since a new socket has room for a control message.
func (m *meeting) write(c cwire.Control) error {
	_, err := m.conn.Write(c.Bytes())
	return err
}

// parse reads the peer's half, for an endpoint of type t.
func (m *meeting) parse(t driver.EndpointType) (h link.Handshake, err error) {
	if h.Type, h.Local = t, netaddr.Format(scheme, m.local); t == driver.MSG {
		h.Data = m.theirs.Data
		return h, nil
	}
	m.greeting, err = cwire.ParseGreeting(m.theirs)
	name := netip.AddrPortFrom(m.remote.Addr(), m.greeting.Port)
	if h.At = netaddr.Format(scheme, name); err == nil && !m.theirs.Native {
		// C sends no address: it is whoever listens on that port where the connection comes from.
		h.Adapted = &link.Adapted{
			Name: h.At, ID: uint64(m.greeting.PID), Via: m.local.Addr().String(),
			Yields: name.Compare(netip.AddrPortFrom(m.local.Addr(), m.own.bound.Port())) < 0,
		}
	}
	return h, err
}

// keepAlive has the kernel probe an idle connection, which costs this process nothing. That finds a host that has
// vanished, within about two PeerTimeouts, and keeps the connection in the tables of firewalls, NAT and load balancers.
func (m *meeting) keepAlive() net.KeepAliveConfig {
	const longestQuiet = 15 * time.Second
	if !m.theirs.Native { // the only sign of life that a C peer gives
		return net.KeepAliveConfig{Enable: true, Idle: 4 * time.Second, Interval: 2 * time.Second, Count: 3}
	}
	const mostProbes, longestInterval = 100, 9 * time.Hour // within what kernels take
	interval := min(max(min(m.peerTimeout/4, longestQuiet), m.peerTimeout/mostProbes, time.Second), longestInterval)
	return net.KeepAliveConfig{
		Enable: !m.remote.Addr().IsLoopback(), Idle: min(max(m.peerTimeout, time.Second), longestQuiet),
		Interval: interval, Count: int(min(max(m.peerTimeout/interval, 3), mostProbes)),
	}
}

// seen is what a handshake has shown of a Go peer.
type seen struct {
	local, from  netip.AddrPort
	untranslated bool // the peer sees its end of the connection as this end does
	wildcard     bool
	port         uint16       // that a dialler has bound, which its name need not have
	credentials  *credentials // with TLS
}

func (m *meeting) seen() *seen {
	return &seen{
		local: m.local, from: m.remote, port: m.greeting.Port, wildcard: m.theirs.Features&cwire.Wildcard != 0,
		untranslated: m.greeting.Local == netip.AddrPortFrom(m.remote.Addr().WithZone(""), m.remote.Port()),
		credentials:  credentialsOf(m.conn, m.serverName),
	}
}

// Identify compares the name that a Go peer claims with where its connection comes from.
func (s *seen) Identify(name string) (id link.Identity, err error) {
	claimed, err := netaddr.Parse(scheme, name)
	if err != nil || claimed.Port() == 0 || claimed.Addr().IsUnspecified() {
		return id, wire.Violation("it calls itself %q", name)
	}
	from := s.from.Addr()
	apparent := netip.AddrPortFrom(from, claimed.Port())
	elsewhere := claimed.Addr().IsLoopback() && !from.IsLoopback() && from != s.local.Addr()
	if elsewhere || claimed.Addr().Zone() != "" { // such a name means something else here
		claimed = apparent
	}
	id.Name, id.Verified = netaddr.Format(scheme, claimed), !elsewhere && (claimed == apparent || s.untranslated && from.IsLoopback())
	if direct := netip.AddrPortFrom(from, s.port); s.untranslated && claimed != direct && s.wildcard {
		id.Alias = netaddr.Format(scheme, direct)
	}
	if c := s.credentials; c != nil {
		id.Covers, id.Principal = c.covers, c.principal()
	}
	return id, nil
}

func isHangUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }
