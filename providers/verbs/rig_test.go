//go:build verbs && cgo && linux

package verbs

import (
	"context"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

func TestMain(m *testing.M) {
	_ = os.Unsetenv("FI_PROVIDER")
	_, _ = rdma.Devices() // librdmacm keeps their descriptors, which is no leak
	driver.Register(driver.Registration{Name: riggedName, Provider: &rigged})
	testenv.Main(m)
}

// patience is long enough for an emulated machine that is busy.
const patience = 2 * time.Minute

const riggedName = "rigged-verbs"

// rigged is the provider on the real device, but it can understate what that device does, and it
// shows its transports.
var rigged riggedProvider

type riggedProvider struct {
	provider
	sync.Mutex
	limit  func(*rdma.Device)
	opened *transport
}

func (p *riggedProvider) Discover(context.Context, driver.Hints) ([]driver.Info, error) {
	return nil, nil
}

func (p *riggedProvider) OpenDomain(info driver.Info, a driver.DomainAttr) (driver.Domain, error) {
	return engine.NewDomain(info, a, p)
}

func (p *riggedProvider) OpenTransport(info driver.Info, _ driver.DomainAttr, host link.Host) (link.Transport, error) {
	at, err := homeOf(info)
	if err != nil {
		return nil, err
	}
	domain, err := rdma.Open(at.device)
	if err != nil {
		return nil, err
	}
	if p.limit != nil {
		p.limit(&domain.Device)
	}
	p.opened, err = newTransport(domain, at, host)
	return p.opened, err
}

// node is an RDM endpoint in a domain of its own.
type node struct {
	*fabric.Endpoint
	t         *testing.T
	transport *transport
}

func discover(t *testing.T, h fabric.Hints) fabric.Info {
	t.Helper()
	h.Provider = "verbs"
	infos, err := fabric.GetInfo(t.Context(), h)
	if err != nil {
		testenv.Missing(t, "an RDMA device, such as that of tools/rdma-vm: %v", err)
	}
	return infos[0]
}

func newNode(t *testing.T, limit func(*rdma.Device)) node {
	t.Helper()
	info := discover(t, fabric.Hints{Source: "localhost"})
	info.Provider = riggedName
	f, err := fabric.OpenFabric(info)
	check(t, err)
	t.Cleanup(func() { _ = f.Close() })
	rigged.Lock()
	defer rigged.Unlock()
	rigged.limit = limit
	domain, err := f.OpenDomain(fabric.DomainAttr{})
	check(t, err)
	n := node{t: t, transport: rigged.opened}
	n.Endpoint, err = domain.OpenEndpoint(fabric.EndpointAttr{PeerTimeout: patience})
	check(t, err)
	return n
}

func (n node) ctx() context.Context {
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	n.t.Cleanup(cancel)
	return ctx
}

// reach connects to a peer.
func (n node) reach(peer node) av.Addr {
	n.t.Helper()
	to, err := n.AV().Insert(n.ctx(), peer.Name())
	check(n.t, err)
	n.do(fabric.Op{Kind: fabric.OpSend, Peer: to, Flags: fabric.Delivery})
	peer.do(fabric.Op{Kind: fabric.OpRecv})
	return to
}

// dialOnce connects another endpoint of n's domain, which soon gives up.
func (n node) dialOnce(peer node) error {
	ep, err := n.Domain().OpenEndpoint(fabric.EndpointAttr{PeerTimeout: time.Second})
	check(n.t, err)
	to, err := ep.AV().Insert(n.ctx(), peer.Name())
	check(n.t, err)
	return ep.Connect(n.ctx(), to)
}

func (n node) do(op fabric.Op) {
	n.t.Helper()
	_, err := n.Do(n.ctx(), &op)
	check(n.t, err)
}

func (n node) post(op fabric.Op) {
	n.t.Helper()
	check(n.t, n.Post(&op))
}

func (n node) alloc(size int, a fabric.RegionAttr) *fabric.Region {
	n.t.Helper()
	r, err := n.Domain().Alloc(size, a)
	check(n.t, err)
	n.t.Cleanup(func() { check(n.t, r.Close()) })
	return r
}

func (n node) register(b []byte, a fabric.RegionAttr) *fabric.Region {
	n.t.Helper()
	r, err := n.Domain().Register(b, a)
	check(n.t, err)
	n.t.Cleanup(func() { check(n.t, r.Close()) })
	return r
}

// frozen runs f while nothing of n's domain can.
func (n node) frozen(f func()) {
	n.transport.loop.Lock()
	defer n.transport.loop.Unlock()
	f()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 10<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// scramble fills b with bytes that no earlier call is likely to have given.
func scramble(b []byte) []byte {
	copy(b, noise()[rand.N(1<<20):])
	return b
}

// collectGarbage forces collections until the test ends.
func collectGarbage(t *testing.T) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for t.Context().Err() == nil {
			select {
			case <-t.Context().Done():
			case <-time.After(time.Second):
				runtime.GC()
			}
		}
	})
}
