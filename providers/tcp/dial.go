package tcp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/tcp/internal/cwire"
)

func (t *transport) Dial(ctx context.Context, a link.DialAttr) (link.Link, link.Handshake, error) {
	start := time.Now()
	own, _ := a.From.(*listener)
	conn, err := t.connect(ctx, a, own)
	if err != nil {
		return nil, link.Handshake{}, err
	}
	m := meet(conn, own, a.Patience)
	deadline := time.Now().Add(a.Patience)
	if t.tls != nil {
		m.conn, m.serverName = tlsClient(conn, t.tls, m.remote.Addr().WithZone("").String()), t.tls.ServerName
		if own != nil { // it is a Go peer, and no program has to accept
			deadline = start.Add(a.Timeout)
		}
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	answer, err := m.dial(a.Own, deadline)
	if !stop() {
		err = ctx.Err()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		why := "a C program that does not poll"
		if own == nil {
			why = "a listener whose program has not accepted"
		}
		err = fmt.Errorf("%v took the connection from %v, but gave no answer in %v; it may be stopped, or %s",
			m.remote, m.local, deadline.Sub(start).Round(time.Millisecond), why)
	}
	if err != nil {
		m.close()
		return nil, answer, err
	}
	l, err := t.newLink(m, a.Own.Type)
	return l, answer, err
}

func (t *transport) connect(ctx context.Context, a link.DialAttr, own *listener) (net.Conn, error) {
	to, err := netaddr.Parse(scheme, a.Name)
	if err != nil {
		return nil, err
	}
	from, err := t.origin(ctx, a.Source, own, to.Addr())
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: max(a.Timeout, time.Millisecond), KeepAlive: -1}
	if from.Addr().IsValid() || from.Port() != 0 {
		dialer.LocalAddr, dialer.Control = net.TCPAddrFromAddrPort(from), deferPortChoice
	}
	conn, err := dialer.DialContext(ctx, "tcp", to.String())
	return conn, fault.Remedy(err)
}

// origin returns the address to dial from. It is the endpoint's own, since C knows a peer by that.
func (t *transport) origin(ctx context.Context, source string, own *listener, to netip.Addr) (netip.AddrPort, error) {
	from, err := netaddr.Source(ctx, scheme, source)
	if err != nil || from.Addr().IsValid() {
		return from, err
	}
	bound, err := netaddr.Source(ctx, scheme, t.info.Source)
	if own != nil {
		bound, err = own.bound, nil
	}
	if ip := bound.Addr(); !ip.IsUnspecified() && ip.Is4() == to.Is4() && (!ip.IsLoopback() || to.IsLoopback()) {
		from = netip.AddrPortFrom(ip, from.Port())
	}
	return from, err
}

// dial sends the request, and returns the answer.
func (m *meeting) dial(h wire.Handshake, deadline time.Time) (answer link.Handshake, err error) {
	if err := m.conn.SetDeadline(deadline); err != nil {
		return answer, err
	}
	secure, _ := m.conn.(*tls.Conn)
	if secure != nil {
		if err := secure.Handshake(); err != nil {
			return answer, explainTLS(err)
		}
	}
	var port uint16
	if m.own != nil {
		port = m.own.bound.Port()
	}
	if err = m.send(cwire.Request, true, h, port); err == nil {
		m.theirs, err = cwire.ReadControl(m.conn)
	}
	switch theirs := m.theirs; {
	case err != nil && secure != nil: // a server's verdict on the certificate comes only now
		return answer, explainTLS(err)
	case isHangUp(err):
		return answer, errors.New("it hung up during the handshake")
	case err != nil:
		return answer, err
	case theirs.Native && theirs.GoVersion != wire.Version:
		return answer, wire.VersionMismatch(theirs.GoVersion)
	case theirs.Type == cwire.Accept:
		return m.parse(h.Type)
	}
	return m.rejection(h.Type)
}

func (m *meeting) rejection(t driver.EndpointType) (answer link.Handshake, err error) {
	switch theirs := m.theirs; {
	case theirs.Type != cwire.Reject:
		return answer, wire.Violation("it answered with a control message of type %d", theirs.Type)
	case theirs.Features&cwire.Reason != 0:
		answer.Reason = fault.Text(string(theirs.Data))
		if answer.Reason == reasonNeedsTLS {
			return answer, fault.New(fault.ErrRejected, "the peer says: %s (%w)", answer.Reason, fault.ErrAccess)
		}
	case t == driver.MSG:
		answer.Data = theirs.Data
	case cwire.IsRxMReject(theirs.Data):
		return answer, cwire.ErrRxM
	default: // this is how C settles crossed dials, so it is not final
		return answer, errors.New("the C peer turned the connection down; it may still hold an earlier one")
	}
	return answer, answer.Refusal()
}
