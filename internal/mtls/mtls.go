// Package mtls has the rules of mutual TLS, for all that connects on a domain's behalf.
package mtls

import (
	"cmp"
	"crypto/tls"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Complete returns a copy of config that authenticates both ends, since an endpoint both dials and accepts.
func Complete(config *tls.Config) (*tls.Config, error) {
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
			return Complete(chosen)
		}
	}
	config.RootCAs, config.ClientCAs = cmp.Or(config.RootCAs, config.ClientCAs), cmp.Or(config.ClientCAs, config.RootCAs)
	config.MinVersion = cmp.Or(config.MinVersion, min(tls.VersionTLS13, cmp.Or(config.MaxVersion, tls.VersionTLS13)))
	if config.ClientAuth != tls.RequireAnyClientCert || !verifiesItself {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, nil
}
