package stress

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/bits"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/child"
)

// certify returns a certificate for an address. Without a signer it is an authority.
func certify(t *testing.T, signer *tls.Certificate, ip string) tls.Certificate {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	ok(t, err)
	leaf := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true}
	if leaf.IsCA = signer == nil; leaf.IsCA {
		leaf.Subject.CommonName, signer = "authority", &tls.Certificate{Leaf: leaf, PrivateKey: private}
	} else {
		leaf.IPAddresses = []net.IP{net.ParseIP(ip)}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, signer.Leaf, public, signer.PrivateKey)
	ok(t, err)
	leaf, err = x509.ParseCertificate(der)
	ok(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}

func config(own, trusted tls.Certificate) *tls.Config {
	c := &tls.Config{Certificates: []tls.Certificate{own}, RootCAs: x509.NewCertPool()}
	c.RootCAs.AddCert(trusted.Leaf)
	return c
}

// meet has a client send a message to a server, through the relay if there is one, and returns its error.
func meet(t *testing.T, kind fabric.EndpointType, clientTLS, serverTLS *tls.Config, message []byte, relay func(name string) string) error {
	ctx := bounded(t)
	clientDomain := openDomain(t, "tcp", kind, fabric.DomainAttr{TLS: clientTLS})
	serverDomain := openDomain(t, "tcp", kind, fabric.DomainAttr{TLS: serverTLS})
	var server *fabric.Endpoint
	if kind == fabric.RDM {
		server = openIn(t, serverDomain, fabric.EndpointAttr{})
		if err := deliver(ctx, openIn(t, clientDomain, fabric.EndpointAttr{}), relay(server.Name()), message); err != nil {
			if s := server.Stats(); s.Connects+s.MessagesReceived > 0 {
				t.Errorf("the client failed, but got in: %+v", s)
			}
			return err
		}
	} else {
		l, err := serverDomain.Fabric().Listen(fabric.ListenAttr{TLS: serverTLS})
		ok(t, err)
		var accepting sync.WaitGroup
		accepting.Go(func() {
			if r, err := l.Next(ctx); err == nil {
				server, _ = serverDomain.Accept(r, nil, fabric.EndpointAttr{}) // the dialler tells of a failure
			}
		})
		client, _, err := clientDomain.Dial(ctx, relay(l.Name()), message[:16], fabric.EndpointAttr{})
		ok(t, l.Close())
		if accepting.Wait(); err != nil {
			if server != nil {
				t.Error("the client failed, but got in")
			}
			return err
		}
		ok(t, client.Send(ctx, message, av.Any))
	}
	if e, err := server.Recv(ctx, make([]byte, len(message)), av.Any); err != nil || !bytes.Equal(e.Buf, message) {
		t.Errorf("the message did not arrive intact: %v", err)
	}
	return nil
}

func direct(name string) string { return name }

func onEachType(t *testing.T, test func(t *testing.T, kind fabric.EndpointType)) {
	for _, kind := range []fabric.EndpointType{fabric.RDM, fabric.MSG} {
		t.Run(kind.String(), func(t *testing.T) { test(t, kind) })
	}
}

func TestTLSLetsInOnlyWhomItTrusts(t *testing.T) {
	ours, theirs := certify(t, nil, ""), certify(t, nil, "")
	good := config(certify(t, &ours, "127.0.0.1"), ours)
	outsider := config(certify(t, &theirs, "127.0.0.1"), ours)
	elsewhere := config(certify(t, &ours, "127.0.0.2"), ours)
	anonymous := &tls.Config{RootCAs: good.RootCAs, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return new(tls.Certificate), nil
	}}
	lax := good.Clone()
	lax.ClientAuth = tls.VerifyClientCertIfGiven
	// With this, crypto/tls itself would take any certificate.
	unchecked := good.Clone()
	unchecked.ClientAuth = tls.RequireAnyClientCert
	choosy := good.Clone()
	choosy.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return good, nil }

	for _, c := range []struct {
		name           string
		client, server *tls.Config
		want           string // in the error
	}{
		{"mutual", good, good, ""},
		{"client of another authority", outsider, good, "certificate"},
		{"server of another authority", good, outsider, "unknown authority"},
		{"server of another address", good, elsewhere, "not 127.0.0.1"},
		{"client without a certificate", anonymous, good, "certificate required"},
		{"server that would do without one", anonymous, lax, "certificate required"},
		{"server that would take any", outsider, unchecked, "certificate"},
		{"server that picks its configuration", anonymous, choosy, "certificate required"},
		{"client without TLS", nil, good, "demands TLS"},
		{"server without TLS", good, nil, "does not use TLS"},
	} {
		t.Run(c.name, func(t *testing.T) {
			onEachType(t, func(t *testing.T, kind fabric.EndpointType) {
				if err := meet(t, kind, c.client, c.server, noise, direct); c.want == "" {
					ok(t, err)
				} else {
					wantError(t, err, fabric.ErrAccess, c.want)
				}
			})
		})
	}
}

// A resumed session would skip VerifyPeerCertificate, and so let in a peer that is no longer trusted.
func TestTLSVerifiesEveryConnection(t *testing.T) {
	authority := certify(t, nil, "")
	client, server := config(certify(t, &authority, "127.0.0.1"), authority), config(certify(t, &authority, "127.0.0.1"), authority)
	client.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	var revoked atomic.Bool
	server.VerifyPeerCertificate = func([][]byte, [][]*x509.Certificate) error {
		if revoked.Load() {
			return errors.New("revoked")
		}
		return nil
	}
	to, from := openIn(t, openDomain(t, "tcp", fabric.RDM, fabric.DomainAttr{TLS: server}), fabric.EndpointAttr{}),
		openDomain(t, "tcp", fabric.RDM, fabric.DomainAttr{TLS: client})
	ok(t, deliver(bounded(t), openIn(t, from, fabric.EndpointAttr{}), to.Name(), nil))
	revoked.Store(true)
	wantError(t, deliver(bounded(t), openIn(t, from, fabric.EndpointAttr{}), to.Name(), nil), fabric.ErrAccess, "certificate")
}

// The server has inserted the claimant's name, and is not connected to it. Only the certificate decides.
func TestTLSGivesANameOnlyToItsCertificate(t *testing.T) {
	authority := certify(t, nil, "")
	for _, c := range []struct {
		name, certified, serverName string
		entitled                    bool
	}{
		{"its address", "127.0.0.1", "", true},
		{"another address", "127.0.0.2", "", false},
		{"the shared name", "127.0.0.2", "127.0.0.2", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			openAs := func(certified string) *fabric.Endpoint {
				secure := config(certify(t, &authority, certified), authority)
				secure.ServerName = c.serverName
				return openIn(t, openDomain(t, "tcp", fabric.RDM, fabric.DomainAttr{TLS: secure}), fabric.EndpointAttr{})
			}
			ctx, server, claimant := bounded(t), openAs(cmp.Or(c.serverName, "127.0.0.1")), openAs(c.certified)
			named := insert(t, server, claimant.Name())
			ok(t, deliver(ctx, claimant, server.Name(), nil))
			request, err := server.Recv(ctx, nil, av.Any)
			ok(t, err)
			if (request.Source == named) != c.entitled {
				t.Errorf("it has the name: %v", !c.entitled)
			}
			if err := server.Send(ctx, []byte("for the name"), named); c.entitled {
				ok(t, err)
				ok(t, errOf(claimant.Recv(ctx, make([]byte, 64), av.Any)))
			} else {
				wantError(t, err, fabric.ErrAccess, "not 127.0.0.1")
			}
			ok(t, server.Send(ctx, []byte("reply"), request.Source))
			if e, err := claimant.Recv(ctx, make([]byte, 64), av.Any); err != nil || string(e.Buf) != "reply" {
				t.Errorf("in place of the reply it got %q, %v", e.Buf, err)
			}
		})
	}
}

func errOf[T any](_ T, err error) error { return err }

// tap relays one connection to a listener of the test's, and records what the dialler sends.
func tap(t *testing.T, name string, record io.Writer) string {
	l, err := net.Listen("tcp", loopback)
	ok(t, err)
	server, err := net.Dial("tcp", strings.TrimPrefix(name, "tcp://"))
	ok(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		client, err := l.Accept()
		if err != nil {
			return
		}
		running.Go(func() { _, _ = io.Copy(server, io.TeeReader(client, record)) })
		_, _ = io.Copy(client, struct{ io.Reader }{server}) // a splice would leave pooled pipes behind
		_ = client.Close()
	})
	t.Cleanup(func() {
		ok(t, errors.Join(l.Close(), server.Close()))
		running.Wait()
	})
	return l.Addr().String()
}

func TestTLSOnAutoHasNoWayInByShm(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("shm needs Linux")
	}
	ctx, authority := bounded(t), certify(t, nil, "")
	d := openDomain(t, "auto", fabric.RDM, fabric.DomainAttr{TLS: config(certify(t, &authority, "127.0.0.1"), authority)})
	server, client := openIn(t, d, fabric.EndpointAttr{}), openIn(t, d, fabric.EndpointAttr{})
	ok(t, deliver(ctx, client, server.Name(), []byte("certified")))
	eventually(t, "the session moved", func() bool { return client.Peers()[0].Paths[0].Provider == "shm" })
	err := deliver(ctx, open(t, "shm", fabric.EndpointAttr{}), client.Peers()[0].Paths[0].Remote, []byte("uncertified"))
	wantError(t, err, fabric.ErrRejected, "first meet")
}

func TestTLSHidesMessages(t *testing.T) {
	authority := certify(t, nil, "")
	secret := bytes.Repeat([]byte("top secret"), 100)
	onEachType(t, func(t *testing.T, kind fabric.EndpointType) {
		for _, c := range []*tls.Config{nil, config(certify(t, &authority, "127.0.0.1"), authority)} {
			var wire child.Stream
			ok(t, meet(t, kind, c, c, secret, func(name string) string { return tap(t, name, &wire) }))
			if seen := strings.Contains(wire.String(), "top secret"); seen != (c == nil) {
				t.Errorf("with TLS: %v; the message can be read on the wire: %v", c != nil, seen)
			}
		}
	})
}

func TestTLSIsNeverSilentlyLeftOut(t *testing.T) {
	authority := certify(t, nil, "")
	secure := fabric.DomainAttr{TLS: config(certify(t, &authority, "127.0.0.1"), authority)}

	_, err := newDomain(fabric.Hints{Provider: "udp", Type: fabric.DGRAM, Source: loopback}, secure)
	wantError(t, err, fabric.ErrUnsupported, "TLS")
	_, err = newDomain(local("tcp").Hints, fabric.DomainAttr{TLS: &tls.Config{RootCAs: secure.TLS.RootCAs}})
	wantError(t, err, fabric.ErrInvalid, "no certificate")
	_, err = newDomain(local("tcp").Hints, fabric.DomainAttr{TLS: &tls.Config{Certificates: secure.TLS.Certificates}})
	wantError(t, err, fabric.ErrInvalid, "RootCAs")
	credulous := secure.TLS.Clone()
	credulous.InsecureSkipVerify = true
	_, err = newDomain(local("tcp").Hints, fabric.DomainAttr{TLS: credulous})
	wantError(t, err, fabric.ErrInvalid, "InsecureSkipVerify")

	onEachProvider(t, func(t *testing.T, provider string) {
		ctx, plain := bounded(t), openDomain(t, provider, fabric.MSG, fabric.DomainAttr{})
		d, err := plain.Fabric().OpenDomain(secure)
		if provider != "tcp" {
			wantError(t, err, fabric.ErrUnsupported, "TLS")
			_, err = plain.Fabric().Listen(fabric.ListenAttr{TLS: secure.TLS})
			wantError(t, err, fabric.ErrUnsupported, "TLS")
			return
		}
		ok(t, err)
		l, err := plain.Fabric().Listen(fabric.ListenAttr{})
		ok(t, err)
		errs := atOnce(2, func(i int) (err error) {
			if i == 0 {
				_, _, err = plain.Dial(ctx, l.Name(), nil, fabric.EndpointAttr{})
			} else if r, _ := l.Next(ctx); r != nil {
				_, err = d.Accept(r, nil, fabric.EndpointAttr{})
			}
			return err
		})
		wantError(t, errs[0], fabric.ErrRejected, "")
		wantError(t, errs[1], fabric.ErrAccess, "ListenAttr.TLS")
	})
}

// Every bit of a key must vary, and no key may follow from the one before, in this domain or the next.
func TestKeysAreRandom(t *testing.T) {
	onEachProvider(t, func(t *testing.T, provider string) {
		var ones, nulls, previous uint64
		for range 2 {
			d := openDomain(t, provider, fabric.RDM, fabric.DomainAttr{})
			for range 50 {
				r, err := d.Register(make([]byte, 8), fabric.RegionAttr{RemoteWrite: true})
				ok(t, err)
				key := r.Remote().Key
				if bits.OnesCount64(key^previous) < 6 {
					t.Errorf("key %#x follows %#x", key, previous)
				}
				ones, nulls, previous = ones|key, nulls|^key, key
				ok(t, r.Close())
			}
		}
		if fixed := ^(ones & nulls); fixed != 0 {
			t.Errorf("the bits %#x never change", fixed)
		}
	})
}

func TestTLSCertificateRotates(t *testing.T) {
	authority := certify(t, nil, "127.0.0.1")
	var current atomic.Pointer[tls.Certificate]
	for name, supply := range map[string]func(*tls.Config){
		"GetCertificate": func(c *tls.Config) {
			c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil }
		},
		"GetClientCertificate": func(c *tls.Config) {
			c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current.Load(), nil }
		},
		"GetConfigForClient": func(c *tls.Config) {
			c.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return config(*current.Load(), authority), nil }
		},
	} {
		t.Run(name, func(t *testing.T) {
			rotating := &tls.Config{RootCAs: config(authority, authority).RootCAs}
			supply(rotating)
			d := openDomain(t, "tcp", fabric.RDM, fabric.DomainAttr{TLS: rotating})
			for range 2 {
				next := certify(t, &authority, "127.0.0.1")
				current.Store(&next)
				client, server := openIn(t, d, fabric.EndpointAttr{}), openIn(t, d, fabric.EndpointAttr{})
				ok(t, deliver(bounded(t), client, server.Name(), nil))
				if !client.Peers()[0].Certificates[0].Equal(next.Leaf) || !server.Peers()[0].Certificates[0].Equal(next.Leaf) {
					t.Error("an end has shown an old certificate")
				}
			}
		})
	}
}
