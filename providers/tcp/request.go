package tcp

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/uptime"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/tcp/internal/cwire"
)

// request implements link.Request.
type request struct {
	*meeting
	handshake link.Handshake
}

// read takes the dialler's half of the handshake. It tells a dialler that can be told why it will not do.
func (r *request) read() (err error) {
	defer uptime.Limit(r.conn, r.timeout)()
	plain := r.conn
	if r.own.TLS != nil {
		r.conn, r.serverName = tls.Server(&carrier{Conn: plain}, r.own.TLS), r.own.TLS.ServerName
	}
	r.theirs, err = cwire.ReadControl(r.conn)
	var notTLS tls.RecordHeaderError
	switch theirs := r.theirs; {
	case errors.As(err, &notTLS) && notTLS.RecordHeader[0] == cwire.Version:
		return r.turnAway(plain, doorError(reasonNeedsTLS))
	case errors.Is(err, cwire.VersionError(tlsHandshakeByte)):
		return r.turnAway(plain, errors.New(reasonNoTLS))
	case err != nil && r.own.TLS != nil:
		linger(plain) // for the alert to be read
		return err
	case err != nil:
		return err
	case theirs.Type != cwire.Request:
		return wire.Violation("it began with a control message of type %d", theirs.Type)
	case theirs.Native && theirs.GoVersion != wire.Version:
		return r.turnAway(r.conn, wire.VersionMismatch(theirs.GoVersion))
	case theirs.Native:
		dialler := wire.Handshake{Type: driver.MSG}
		if theirs.Features&cwire.RDM != 0 {
			dialler.Type = driver.RDM
		}
		if reason := dialler.Mismatch(r.own.kind); reason != "" {
			return r.turnAway(r.conn, doorError(reason))
		}
	}
	if r.handshake, err = r.parse(r.own.kind); err != nil {
		return r.turnAway(r.conn, err)
	}
	return nil
}

// doorError is a refusal that a health check draws too, and so is worth no warning. The dialler is told it.
type doorError string

func (e doorError) Error() string { return string(e) }

// turnAway rejects a dialler whose request may not have been read whole, and returns why.
func (r *request) turnAway(conn net.Conn, why error) error {
	r.conn = conn
	if r.write(refusal(why.Error())) == nil {
		linger(bare(conn))
	}
	return why
}

// linger reads until the peer hangs up, since closing with unread input would destroy the answer.
func linger(conn net.Conn) {
	const most, patience = 16 << 10, 250 * time.Millisecond
	if conn.SetReadDeadline(time.Now().Add(patience)) == nil {
		_, _ = io.CopyN(io.Discard, conn, most)
	}
}

func refusal(reason string) cwire.Control {
	return cwire.Control{Type: cwire.Reject, Native: true, Features: cwire.Reason, Data: []byte(reason[:min(len(reason), cwire.MaxData)])}
}

func (r *request) Handshake() link.Handshake      { return r.handshake }
func (r *request) Peer() string                   { return netaddr.Format(scheme, r.remote) }
func (r *request) SetPeerTimeout(d time.Duration) { r.peerTimeout = d }
func (r *request) Data() []byte                   { return r.handshake.Data }

func (r *request) Accept(t link.Transport, h wire.Handshake) (link.Link, error) {
	own, ok := link.As[*transport](t)
	if !ok {
		r.close()
		return nil, fault.Invalid("a tcp request needs a tcp domain")
	}
	if err := r.send(cwire.Accept, r.theirs.Native, h, r.greeting.Port); err != nil {
		r.close()
		return nil, err
	}
	return own.newLink(r.meeting, r.own.kind)
}

func (r *request) Reject(data []byte) error {
	defer r.close()
	if err := r.write(cwire.Control{Type: cwire.Reject, Native: r.theirs.Native, Data: data}); err != nil {
		return fault.New(fault.ErrUnreachable, "%w", err)
	}
	return nil
}

func (r *request) Refuse(reason string) {
	defer r.close()
	answer := refusal(reason)
	if !r.theirs.Native {
		answer = cwire.Control{Type: cwire.Reject}
		if r.own.kind == driver.RDM {
			answer.Data = r.theirs.Data // as C answers
		}
	}
	_ = r.write(answer) // the dialler learns as much from a hang-up
}
