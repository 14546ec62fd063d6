package tcp

import (
	"cmp"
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

// mutual returns a copy of config that authenticates both ends, since an endpoint both dials and accepts.
func mutual(config *tls.Config) (*tls.Config, error) {
	if config == nil {
		return nil, nil //nolint:nilnil // TLS is optional
	}
	if len(config.Certificates) == 0 && config.GetCertificate == nil && config.GetClientCertificate == nil && config.GetConfigForClient == nil {
		return nil, fault.Invalid("the TLS configuration has no certificate, and both ends must show one")
	}
	verifiesItself := config.VerifyConnection != nil || config.VerifyPeerCertificate != nil
	if config.RootCAs == nil && config.ClientCAs == nil && !verifiesItself {
		// The system's roots would let in whoever owns a web site.
		return nil, fault.Invalid("the TLS configuration trusts nobody; set RootCAs to the authority that signs your peers' certificates")
	}
	if config.InsecureSkipVerify && !verifiesItself {
		return nil, fault.Invalid("the TLS configuration has InsecureSkipVerify and no VerifyConnection, so it would send to anyone")
	}
	config = config.Clone()
	serveBothRoles(config)
	config.SessionTicketsDisabled = true // a resumed session would skip VerifyPeerCertificate
	if forClient := config.GetConfigForClient; forClient != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := forClient(hello)
			if err != nil {
				return nil, err
			}
			return mutual(chosen)
		}
	}
	config.RootCAs, config.ClientCAs = cmp.Or(config.RootCAs, config.ClientCAs), cmp.Or(config.ClientCAs, config.RootCAs)
	config.MinVersion = cmp.Or(config.MinVersion, min(tls.VersionTLS13, cmp.Or(config.MaxVersion, tls.VersionTLS13)))
	if config.ClientAuth != tls.RequireAnyClientCert || !verifiesItself {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, nil
}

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
	return &credentials{secure.ConnectionState().PeerCertificates, serverName} // mutual demands one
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
