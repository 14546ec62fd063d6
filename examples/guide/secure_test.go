package guide_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"

	"github.com/go-ofi/gofabric/fabric"
)

// This is only compiled, since it needs certificates.
func Example_tls() {
	ctx := context.Background()
	certificate, err := tls.LoadX509KeyPair("node.crt", "node.key")
	check(err)
	authority, err := os.ReadFile("job-ca.crt")
	check(err)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)

	ep, err := fabric.Open(ctx, fabric.Hints{DomainAttr: &fabric.DomainAttr{TLS: config}})
	check(err)
	check(ep.Close())
}
