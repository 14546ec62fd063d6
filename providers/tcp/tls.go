package tcp

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/netaddr"
)

// tlsHandshakeByte starts every TLS connection, and no plain one.
const tlsHandshakeByte = 0x16

const (
	reasonNeedsTLS = "this end demands TLS; set DomainAttr.TLS at both ends"
	reasonNoTLS    = "this end does not use TLS; set DomainAttr.TLS, and ListenAttr.TLS for MSG, at both ends"
)

func tlsClient(conn net.Conn, config *tls.Config, host string) net.Conn {
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName = host
	}
	return tls.Client(&carrier{Conn: conn}, config)
}

// credentials is the certificate that a peer has shown.
type credentials struct {
	chain      []*x509.Certificate // its own first
	serverName string
}

func credentialsOf(conn net.Conn, serverName string) *credentials {
	secure, ok := conn.(*tls.Conn)
	if !ok {
		return nil
	}
	return &credentials{secure.ConnectionState().PeerCertificates, serverName} // mtls.Complete demands one
}

// covers reports whether the certificate is for a name's address, or for the name that all peers share.
func (c *credentials) covers(name string) bool {
	at, err := netaddr.Parse(scheme, name)
	return err == nil && c.chain[0].VerifyHostname(at.Addr().WithZone("").String()) == nil ||
		c.serverName != "" && c.chain[0].VerifyHostname(c.serverName) == nil
}

func (c *credentials) principal() string {
	sum := sha256.Sum256(c.chain[0].Raw)
	return string(sum[:])
}

// explainTLS makes a failure of trust final, and leaves one of the network to be tried again.
func explainTLS(err error) error {
	var (
		plain   tls.RecordHeaderError
		network *net.OpError
	)
	switch {
	case errors.As(err, &plain):
		return fault.New(fault.ErrAccess, "the peer does not use TLS, and this domain demands it")
	case errors.As(err, &network) && network.Op != "remote error", isHangUp(err):
		return fault.New(fault.ErrUnreachable, "during the TLS handshake, which a C peer cannot make: %w", err)
	}
	return fault.New(fault.ErrAccess, "TLS: %s", fault.Text(err.Error()))
}

// bare returns the socket under conn, whose Close never waits to write an alert.
func bare(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn().(*carrier).Conn
	}
	return conn
}
