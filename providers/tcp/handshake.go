package tcp

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/names"
	"github.com/go-ofi/gofabric/internal/netif"
	"github.com/go-ofi/gofabric/providers/tcp/internal/wire"
)

// meeting is a connection during its handshake.
type meeting struct {
	conn          net.Conn
	local, remote netip.AddrPort
	own           *listener // of this end, or nil for a MSG dialler
	timeout       time.Duration
	theirs        wire.Control
}

func meet(conn net.Conn, own *listener, timeout time.Duration) *meeting {
	return &meeting{conn: conn, local: netif.AddrPort(conn.LocalAddr()), remote: netif.AddrPort(conn.RemoteAddr()), own: own, timeout: timeout}
}

func (m *meeting) close() { _ = bare(m.conn).Close() }

// send writes this end's half. port is the dialler's listening port, which an accept echoes.
func (m *meeting) send(t wire.Type, native bool, h link.Hello, port uint16) error {
	c := wire.Control{Type: t, Native: native, Data: h.Data}
	if h.Type == driver.RDM {
		c.Features = wire.RDM
		if m.own.bound.Addr().IsUnspecified() {
			c.Features |= wire.Wildcard
		}
		// C only compares process ids, and real ones repeat in containers.
		c.Data = wire.Greeting{Port: port, PID: uint32(h.ID) | 1, Local: m.local, Hello: h}.Bytes(native)
	}
	return m.write(c)
}

func (m *meeting) write(c wire.Control) error {
	if err := m.conn.SetWriteDeadline(time.Now().Add(m.timeout)); err != nil {
		return err
	}
	_, err := m.conn.Write(c.Bytes())
	return err
}

// hello reads the peer's half, for an endpoint of type t.
func (m *meeting) hello(t driver.EndpointType) (h link.Hello, port uint16, err error) {
	h = link.Hello{Type: t, Name: names.Format(scheme, m.remote)}
	h.Foreign, h.Local = !m.theirs.Native, names.Format(scheme, m.local)
	if t == driver.MSG {
		h.Data = m.theirs.Data
		return h, 0, nil
	}
	g, err := wire.ParseGreeting(m.theirs)
	if err != nil {
		return h, 0, err
	}
	if m.theirs.Native {
		g.Hello.Type = t
		return g.Hello, g.Port, m.verify(&g.Hello, g.Local)
	}
	// C sends no address: it is whoever listens on that port where the connection comes from.
	name := netip.AddrPortFrom(m.remote.Addr(), g.Port)
	h.ID, h.Name, h.Verified, h.Via = uint64(g.PID), names.Format(scheme, name), true, m.local.Addr().String()
	h.Yields = name.Compare(netip.AddrPortFrom(m.local.Addr(), m.own.bound.Port())) < 0
	return h, g.Port, nil
}

// verify compares the name that a Go peer claims with where its connection comes from.
func (m *meeting) verify(h *link.Hello, itsEnd netip.AddrPort) error {
	claimed, err := names.Parse(scheme, h.Name)
	if err != nil || h.ID == 0 || claimed.Port() == 0 || claimed.Addr().IsUnspecified() {
		return link.Violation("its handshake has no valid name and id")
	}
	from := m.remote.Addr()
	seen := netip.AddrPortFrom(from, claimed.Port())
	elsewhere := claimed.Addr().IsLoopback() && !from.IsLoopback() && from != m.local.Addr()
	if elsewhere || claimed.Addr().Zone() != "" { // such a name means something else here
		claimed = seen
	}
	untranslated := itsEnd == netip.AddrPortFrom(from.WithZone(""), m.remote.Port())
	h.Name = names.Format(scheme, claimed)
	h.Verified = !elsewhere && (claimed == seen || untranslated && from.IsLoopback())
	if untranslated && claimed != seen && m.theirs.Features&wire.Wildcard != 0 {
		h.Alias = names.Format(scheme, seen)
	}
	return nil
}

func isHangUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }
