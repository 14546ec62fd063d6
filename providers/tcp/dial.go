package tcp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/uptime"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/tcp/internal/cwire"
)

func (t *transport) Dial(ctx context.Context, a link.DialAttr) (link.Link, link.Handshake, error) {
	attempt := uptime.Start(a.Timeout, nil)
	defer attempt.Stop()
	own, _ := a.From.(*listener)
	conn, err := t.connect(ctx, a, own)
	if err != nil {
		return nil, link.Handshake{}, err
	}
	m := meet(conn, own, a.Patience)
	m.peerTimeout = a.PeerTimeout
	patience := a.Patience
	if t.tls != nil {
		m.conn, m.serverName = tlsClient(conn, t.tls, m.remote.Addr().WithZone("").String()), t.tls.ServerName
		if own != nil { // it is a Go peer, and no program has to accept
			patience = attempt.Left()
		}
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	answer, err := m.dial(a.Own, patience)
	answer.At = netaddr.Format(scheme, m.remote)
	if !stop() {
		err = fmt.Errorf("%v took the connection, and has yet to answer", m.remote)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		why := "a C program that does not poll"
		if own == nil {
			why = "a listener whose program has not accepted"
		}
		err = fmt.Errorf("%v took the connection from %v, but gave no answer in %v (%w); it may be stopped, or %s",
			m.remote, m.local, patience.Round(time.Millisecond), syscall.ETIMEDOUT, why)
	}
	if err != nil {
		m.close()
		return nil, answer, err
	}
	l, err := t.newLink(m, a.Own.Type)
	return l, answer, err
}

func (t *transport) connect(ctx context.Context, a link.DialAttr, own *listener) (net.Conn, error) {
	ctx, cancel := uptime.WithTimeout(ctx, max(a.Timeout, time.Millisecond))
	defer cancel()
	period := min(max(a.PeerTimeout/10, 10*time.Millisecond), time.Second)
	return netaddr.Reach(ctx, a.Name, a.Host, period, func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		from, err := t.origin(ctx, a.Source, own, to.Addr())
		if err != nil {
			return nil, err
		}
		return connectTo(ctx, from, to)
	})
}

func connectTo(ctx context.Context, from, to netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: sharePort}
	if from.Addr().IsValid() || from.Port() != 0 {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(from)
	}
	conn, err := dialer.DialContext(ctx, "tcp", to.String())
	var timeout net.Error
	switch {
	case err == nil && netaddr.AddrPort(conn.LocalAddr()) == netaddr.AddrPort(conn.RemoteAddr()):
		// The system chose the very port that was dialled, which was therefore free.
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
		err = fmt.Errorf("dial tcp %v: %w", to, syscall.ECONNREFUSED)
	case err != nil && (ctx.Err() != nil || errors.As(err, &timeout) && timeout.Timeout()):
		err = fmt.Errorf("dial tcp %v: %w", to, syscall.ETIMEDOUT)
	case err == nil:
		_ = conn.(*net.TCPConn).SetLinger(-1)
		return conn, nil
	}
	return nil, fault.Remedy(err)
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
func (m *meeting) dial(h wire.Handshake, patience time.Duration) (answer link.Handshake, err error) {
	defer uptime.Limit(m.conn, patience)()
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
