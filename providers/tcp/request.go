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
	"github.com/go-ofi/gofabric/providers/tcp/internal/wire"
)

// request implements link.Request.
type request struct {
	*meeting
	theirHello link.Hello
	port       uint16
}

// read takes the dialler's half of the handshake. It tells a dialler that can be told why it will not do.
func (r *request) read() (err error) {
	if err := r.conn.SetDeadline(time.Now().Add(r.timeout)); err != nil {
		return err
	}
	plain := r.conn
	if r.own.TLS != nil {
		r.conn = tls.Server(plain, r.own.TLS)
	}
	r.theirs, err = wire.ReadControl(r.conn)
	var notTLS tls.RecordHeaderError
	switch theirs := r.theirs; {
	case errors.As(err, &notTLS) && notTLS.RecordHeader[0] == wire.Version:
		return r.turnAway(plain, errors.New(reasonNeedsTLS))
	case errors.Is(err, wire.VersionError(tlsHandshakeByte)):
		return r.turnAway(plain, errors.New(reasonNoTLS))
	case err != nil && r.own.TLS != nil:
		linger(plain) // for the alert to be read
		return err
	case err != nil:
		return err
	case theirs.Type != wire.Request:
		return link.Violation("it began with a control message of type %d", theirs.Type)
	case theirs.Native && theirs.GoVersion != link.Version:
		return r.turnAway(r.conn, link.VersionMismatch(theirs.GoVersion))
	case theirs.Native:
		dialler := link.Hello{Type: driver.MSG}
		if theirs.Features&wire.RDM != 0 {
			dialler.Type = driver.RDM
		}
		if reason := link.Mismatch(dialler, r.own.kind); reason != "" {
			return r.turnAway(r.conn, errors.New(reason))
		}
	}
	if r.theirHello, r.port, err = r.hello(r.own.kind); err != nil {
		return r.turnAway(r.conn, err)
	}
	return nil
}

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
	const most = 16 << 10
	if conn.SetReadDeadline(time.Now().Add(handshakeGrace)) == nil {
		_, _ = io.CopyN(io.Discard, conn, most)
	}
}

func refusal(reason string) wire.Control {
	return wire.Control{Type: wire.Reject, Native: true, Features: wire.Reason, Data: []byte(reason[:min(len(reason), wire.MaxData)])}
}

func (r *request) Hello() link.Hello { return r.theirHello }
func (r *request) Peer() string      { return r.theirHello.Name }
func (r *request) Data() []byte      { return r.theirHello.Data }

func (r *request) Accept(t link.Transport, h link.Hello) (link.Link, error) {
	own, ok := t.(*transport)
	if !ok {
		r.close()
		return nil, fault.Invalid("a tcp request needs a tcp domain")
	}
	if err := r.send(wire.Accept, r.theirs.Native, h, r.port); err != nil {
		r.close()
		return nil, err
	}
	return own.newLink(r.meeting)
}

func (r *request) Reject(data []byte) error {
	defer r.close()
	if err := r.write(wire.Control{Type: wire.Reject, Native: r.theirs.Native, Data: data}); err != nil {
		return fault.New(fault.ErrUnreachable, "%w", err)
	}
	return nil
}

func (r *request) Refuse(reason string) {
	defer r.close()
	answer := refusal(reason)
	if !r.theirs.Native {
		answer = wire.Control{Type: wire.Reject}
		if r.own.kind == driver.RDM {
			answer.Data = r.theirs.Data // as C answers
		}
	}
	_ = r.write(answer) // the dialler learns as much from a hang-up
}
