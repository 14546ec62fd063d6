package rpc_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
	"github.com/go-ofi/gofabric/rpc"
)

func TestDialFails(t *testing.T) {
	_, err := rpc.Config{PeerTimeout: time.Hour}.Dial(t.Context(), jobs.FreeAddress(t))
	wantError(t, err, fabric.ErrUnreachable, false)

	mute, err := fabric.Open(t.Context(), fabric.Hints{Source: jobs.AnyPort()})
	must(t, err)
	defer func() { _ = mute.Close() }()
	_, err = rpc.Config{PeerTimeout: 50 * time.Millisecond}.Dial(t.Context(), mute.Name())
	wantError(t, err, fabric.ErrUnreachable, false)

	s := listen(t, rpc.Config{MaxClients: 1}, nil)
	_, err = rpc.Config{MaxCalls: -1}.Dial(t.Context(), s.Name())
	wantError(t, err, fabric.ErrInvalid, false)
	dial(t, s.Name())
	_, err = rpc.Config{}.Dial(t.Context(), s.Name())
	wantError(t, err, fabric.ErrRejected, false)
}

func TestTLSTellsWhoIsCalling(t *testing.T) {
	t.Setenv("FI_PROVIDER", "tcp")
	trusted := x509.NewCertPool()
	as := func(name string) rpc.Config {
		public, key, err := ed25519.GenerateKey(nil)
		must(t, err)
		own := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
		der, err := x509.CreateCertificate(rand.Reader, own, own, public, key)
		must(t, err)
		own, err = x509.ParseCertificate(der)
		must(t, err)
		trusted.AddCert(own)
		return rpc.Config{TLS: &tls.Config{RootCAs: trusted, Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}}
	}
	clients := map[string]rpc.Config{"alice": as("alice"), "bob": as("bob")}
	s := listen(t, as("server"), methods{"who": func(_ context.Context, r *rpc.Request) ([]byte, error) {
		return []byte(r.Certificates[0].Subject.CommonName), nil
	}})
	for name, config := range clients {
		c, err := config.Dial(t.Context(), s.Name())
		must(t, err)
		t.Cleanup(func() { _ = c.Close() })
		if reply, err := c.Call(t.Context(), "who", nil); err != nil || string(reply) != name {
			t.Errorf("%s is taken for %q, %v", name, reply, err)
		}
	}
}
