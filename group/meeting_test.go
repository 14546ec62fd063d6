package group

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

// selfSigned returns a configuration for 127.0.0.1 that trusts itself.
func selfSigned(t *testing.T) *tls.Config {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	c := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, RootCAs: x509.NewCertPool()}
	c.RootCAs.AddCert(leaf)
	return c
}

func reduceInTLS(t *testing.T, c Config, config *tls.Config) error {
	ep, err := fabric.Open(t.Context(), fabric.Hints{Source: jobs.AnyPort(), DomainAttr: &fabric.DomainAttr{TLS: config}})
	if err != nil {
		return err
	}
	g, err := Join(t.Context(), ep, c)
	if err == nil {
		err = checks[kindAllreduce](t.Context(), g, 100_000, 0)
	}
	return errors.Join(err, g.Close(), ep.Close())
}

func TestMeetingInTLS(t *testing.T) {
	if jobs.Emulated() {
		return // only tcp has TLS
	}
	t.Setenv("FI_PROVIDER", "tcp")
	all, trusted := configs(t, 2), selfSigned(t)
	join := func(rank int, config *tls.Config) error { return reduceInTLS(t, all[rank], config) }
	first := make(chan error, 1)
	go func() { first <- join(0, trusted) }()

	plain := dialRoot(t, all[0].Root)
	m := member{Version: version, Job: "test", Rank: 1, Size: 2, Provider: "tcp"}
	_, err := plain.Write(append(m.marshal(), '\n'))
	must(t, errors.Join(err, plain.(*net.TCPConn).CloseWrite()))
	if said, _ := io.ReadAll(plain); string(said) != "gofabric group tls=127.0.0.1\n" {
		t.Errorf("a visitor without TLS was told %q", said)
	}
	unknown := selfSigned(t)
	unknown.RootCAs = trusted.RootCAs
	wantAll(t, []error{join(1, nil), join(1, selfSigned(t)), join(1, unknown)}, fabric.ErrAccess)
	must(t, errors.Join(join(1, trusted), <-first))
}

func TestCertificatesFromCallbacks(t *testing.T) {
	if jobs.Emulated() {
		return // only tcp has TLS
	}
	t.Setenv("FI_PROVIDER", "tcp")
	fixed := selfSigned(t)
	own := &fixed.Certificates[0]
	for _, config := range []*tls.Config{
		{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own, nil }},
		{GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil }},
		{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return fixed, nil }},
	} {
		config.RootCAs = fixed.RootCAs
		all := configs(t, 2)
		must(t, errors.Join(atOnce(2, func(rank int) error { return reduceInTLS(t, all[rank], config) })...))
	}
}

func TestJoinLogsWhoIsMissing(t *testing.T) {
	t.Parallel()
	start := func(root, rank string) *jobs.Process {
		return jobs.Start(t, []string{"FI_LOG_LEVEL=warn", "GOFABRIC_SIZE=3", "GOFABRIC_ROOT=" + root, "GOFABRIC_RANK=" + rank}, jobs.Self(t), "list")
	}
	nowhere := jobs.FreeAddress(t)
	first, other := start(jobs.FreeAddress(t), "0"), start(nowhere, "1")
	if line := first.Await(&first.Stderr, stillWaiting+"(.*)\n"); !strings.Contains(line, "ranks 1, 2 of 3 are missing") {
		t.Errorf("rank 0 logged %s", line)
	}
	if line := other.Await(&other.Stderr, stillWaiting+"(.*)\n"); !strings.Contains(line, "rank 0 at "+nowhere) {
		t.Errorf("rank 1 logged %s", line)
	}
}
