package mtls

import (
	"cmp"
	"crypto/tls"
)

// serveBothRoles has a certificate that is supplied by one callback serve for dials and for accepts. A program that
// rotates its certificate often sets only the callback that a server, or a client, would.
func serveBothRoles(c *tls.Config) {
	asServer, asClient, name := c.GetCertificate, c.GetClientCertificate, c.ServerName
	switch {
	case len(c.Certificates) > 0, asServer != nil && asClient != nil:
	case asClient != nil:
		c.GetCertificate = func(h *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return asClient(&tls.CertificateRequestInfo{SignatureSchemes: h.SignatureSchemes, Version: tls.VersionTLS13})
		}
	default:
		own := c.Clone()
		c.GetClientCertificate = func(r *tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return serverCertificate(own, &tls.ClientHelloInfo{ServerName: name, SignatureSchemes: r.SignatureSchemes, SupportedVersions: []uint16{r.Version}})
		}
	}
}

// serverCertificate returns what c would show to a client, which is an empty certificate if it has none.
func serverCertificate(c *tls.Config, hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if c.GetConfigForClient != nil {
		chosen, err := c.GetConfigForClient(hello)
		if err != nil {
			return nil, err
		}
		c = cmp.Or(chosen, c)
	}
	if c.GetCertificate != nil {
		if certificate, err := c.GetCertificate(hello); certificate != nil || err != nil {
			return certificate, err
		}
	}
	if len(c.Certificates) > 0 {
		return &c.Certificates[0], nil
	}
	return new(tls.Certificate), nil
}
