//go:build linux

package workload

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"net"
	"time"
)

// An Identity is a self-signed certificate for loopback, which both ends show and trust.
type Identity struct {
	Certificate []byte
	Key         ed25519.PrivateKey
}

// NewIdentity makes one that lasts for a day.
func NewIdentity() (*Identity, error) {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	return &Identity{certificate, key}, err
}

// config spells out what the library would demand anyway, so that crypto/tls alone gets the same.
func (id *Identity) config() (*tls.Config, error) {
	certificate, err := x509.ParseCertificate(id.Certificate)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{id.Certificate}, PrivateKey: id.Key}},
		RootCAs:      trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		ServerName: "127.0.0.1", MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
	}, nil
}

func encrypt(conn net.Conn, s Spec) (*tls.Conn, error) {
	config, err := s.Identity.config()
	if err != nil {
		return nil, err
	}
	if s.Server {
		return tls.Server(conn, config), nil
	}
	return tls.Client(conn, config), nil
}
