package auto

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

// An agent is a process with one endpoint, which checks every message that it gets. It answers each line of its
// input, which is an order, with a report.
const agentVariable = "GOFABRIC_AUTO_AGENT" // a setup, in JSON

type setup struct {
	Size                           int           // of a message
	Gap                            time.Duration // between them
	PeerTimeout                    time.Duration
	Domain, Source, EndpointSource string
	Crowd                          int // further endpoints
	// With TLS its certificate is for these addresses, and it trusts those of its authority.
	Certified []string
	Authority byte
}

type order struct {
	Stream  string   // a name to send to, until it is to stop
	Connect []string // names
	Stop    bool
}

type report struct {
	Name     string
	Crowd    []string
	Received int64
	Losses   uint64
	Err      string
	Paths    []pathReport
}

type pathReport struct {
	Provider, Remote, Err string
	Sent                  uint64
}

type agent struct {
	ep       *fabric.Endpoint
	size     int
	gap      time.Duration
	crowd    []string
	stopped  atomic.Bool
	received atomic.Int64
	failure  atomic.Value
}

// stampEvery is less than any segment, so that none can be out of place unnoticed.
const stampEvery = 1 << 10

func (a *agent) send(ctx context.Context, name string) error {
	to, err := a.ep.AV().Insert(ctx, name)
	buf := make([]byte, a.size)
	for stamp := uint64(0); err == nil && !a.stopped.Load(); {
		for at := 0; at < len(buf); at, stamp = at+stampEvery, stamp+1 {
			binary.LittleEndian.PutUint64(buf[at:], stamp)
		}
		err = a.ep.Send(ctx, buf, to)
		time.Sleep(a.gap)
	}
	return err
}

func (a *agent) receive(ctx context.Context) error {
	buf := make([]byte, a.size)
	for stamp := uint64(0); ; a.received.Add(1) {
		if _, err := a.ep.Recv(ctx, buf, av.Any); err != nil {
			return err
		}
		for at := 0; at < len(buf); at, stamp = at+stampEvery, stamp+1 {
			if got := binary.LittleEndian.Uint64(buf[at:]); got != stamp {
				return fmt.Errorf("stamp %d has come in place of %d", got, stamp)
			}
		}
	}
}

func (a *agent) report() report {
	r := report{Name: a.ep.Name(), Crowd: a.crowd, Received: a.received.Load(), Losses: a.ep.Stats().Losses}
	r.Err, _ = a.failure.Load().(string)
	for _, peer := range a.ep.Peers() {
		for _, p := range peer.Paths {
			path := pathReport{Provider: p.Provider, Remote: p.Remote, Sent: p.BytesSent}
			if p.Err != nil {
				path.Err = p.Err.Error()
			}
			r.Paths = append(r.Paths, path)
		}
	}
	return r
}

func (a *agent) connect(ctx context.Context, name string) error {
	to, err := a.ep.AV().Insert(ctx, name)
	if err != nil {
		return err
	}
	return a.ep.Connect(ctx, to)
}

func (a *agent) note(err error) {
	if err != nil {
		a.failure.Store(err.Error())
	}
}

func (a *agent) open(ctx context.Context, s setup) (err error) {
	h := fabric.Hints{Domain: s.Domain, Source: s.Source, EndpointAttr: &fabric.EndpointAttr{Source: s.EndpointSource, PeerTimeout: s.PeerTimeout}}
	if s.Certified != nil {
		h.DomainAttr = new(fabric.DomainAttr)
		if h.DomainAttr.TLS, err = credentials(s.Authority, s.Certified); err != nil {
			return err
		}
	}
	a.ep, err = fabric.Open(ctx, h)
	for err == nil && len(a.crowd) < s.Crowd {
		var other *fabric.Endpoint
		attr := fabric.EndpointAttr{TxCQ: a.ep.TxCQ(), RxCQ: a.ep.RxCQ(), EQ: a.ep.EQ(), PeerTimeout: s.PeerTimeout}
		if other, err = a.ep.Domain().OpenEndpoint(attr); err == nil {
			a.crowd = append(a.crowd, other.Name())
		}
	}
	return err
}

func runAgent(encoded string, input io.Reader) error {
	var s setup
	err := json.Unmarshal([]byte(encoded), &s)
	ctx, a := context.Background(), &agent{size: s.Size, gap: s.Gap}
	if err := errors.Join(err, a.open(ctx, s)); err != nil {
		return err
	}
	go func() { a.note(a.receive(ctx)) }()
	for orders := json.NewDecoder(input); orders.More(); {
		var o order
		if err := orders.Decode(&o); err != nil {
			return err
		}
		if o.Stream != "" {
			go func() { a.note(a.send(ctx, o.Stream)) }()
		}
		var connecting sync.WaitGroup
		for _, name := range o.Connect {
			connecting.Go(func() { a.note(a.connect(ctx, name)) })
		}
		if connecting.Wait(); o.Stop {
			a.stopped.Store(true)
		}
		_ = json.NewEncoder(os.Stdout).Encode(a.report()) // if the test has gone, so has the input
	}
	return nil
}

// credentials derives the authority's key from its number, so that agents need share no file.
func credentials(authority byte, addresses []string) (*tls.Config, error) {
	key := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{authority}, ed25519.SeedSize))
	from, until := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, NotBefore: from, NotAfter: until, IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	if err == nil {
		root, err = x509.ParseCertificate(der)
	}
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{NotBefore: from, NotAfter: until}
	for _, address := range addresses {
		leaf.IPAddresses = append(leaf.IPAddresses, net.ParseIP(address))
	}
	der, err = x509.CreateCertificate(rand.Reader, leaf, root, key.Public(), key)
	c := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, RootCAs: x509.NewCertPool()}
	c.RootCAs.AddCert(root)
	return c, err
}
