package engine_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing/synctest"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/wire"
)

// mockPeer is a provider, a transport and one link, at whose other end is the test itself. The methods
// that it does not define are never called.
type mockPeer struct {
	driver.Provider
	wake   func()
	serial bool

	mu      sync.Mutex
	sink    link.Sink // while the link is open
	script  []func()  // for the next Poll
	full    bool
	stopped bool // the sink wants no more
	lent    int
	flushes atomic.Int64
}

const mockProvider = "mock"

// mock is the peer of the next domain to open.
var mock = new(mockPeer)

func init() { driver.Register(driver.Registration{Name: mockProvider, Provider: mock}) }

func (*mockPeer) Discover(_ context.Context, h driver.Hints) ([]driver.Info, error) {
	return []driver.Info{{Provider: mockProvider, Type: h.Type, Caps: engine.Caps, Limits: engine.Limits}}, nil
}

func (m *mockPeer) OpenDomain(info driver.Info, a driver.DomainAttr) (driver.Domain, error) {
	return engine.NewDomain(info, a, opener(func(host link.Host) (link.Transport, error) {
		m.wake = host.Loop.Wake
		return mockTransport{m}, nil
	}))
}

// do runs f from a Poll, if the link is open.
func (m *mockPeer) do(f func()) {
	m.mu.Lock()
	m.script = append(m.script, f)
	m.mu.Unlock()
	m.wake()
}

// present hands the sink bytes: as a run, or where that is possible, through windows.
func (m *mockPeer) present(b []byte, windows bool) {
	for windows && len(b) > 0 && m.sink.Due() > 0 {
		window := m.sink.Window()
		if len(window) == 0 || len(window) > m.sink.Due() {
			panic("the engine lent a window that is empty, or reaches beyond its chunk")
		}
		n := copy(window, b)
		m.sink.Placed(n)
		b = b[n:]
	}
	m.stopped = len(b) > 0 && !m.sink.Deliver(b)
}

// say presents a frame that has no payload.
func (m *mockPeer) say(h wire.Header) { m.do(func() { m.present(h.Append(nil), false) }) }

// frames returns how many the engine has sent on the link.
func (m *mockPeer) frames() uint64 {
	sent := make(chan uint64, 1)
	m.do(func() { sent <- m.sink.(interface{ LastSent() uint64 }).LastSent() })
	if synctest.Wait(); len(sent) == 0 {
		return 0
	}
	return <-sent
}

// makeRoom ends all that is Pending, and a spell of being Full.
func (m *mockPeer) makeRoom() {
	for m.full = false; m.lent > 0; m.lent-- {
		m.sink.Sent()
	}
	m.sink.Writable()
}

type mockTransport struct{ *mockPeer }

func (mockTransport) Mode() progress.Mode { return progress.Cooperative }
func (mockTransport) Close() error        { return nil }
func (mockTransport) Name() string        { return "mock://own" }
func (m mockTransport) Arm() bool         { return true }

func (m mockTransport) Poll() bool {
	m.mu.Lock()
	script := m.script
	m.script = nil
	m.mu.Unlock()
	for _, f := range script {
		if m.sink != nil && !m.stopped {
			f()
		}
	}
	return len(script) > 0
}

func (mockTransport) Resolve(_ context.Context, name string) (string, error) { return name, nil }

func (m mockTransport) Listen(driver.ListenAttr, func(link.Request)) (driver.Listener, error) {
	return m, nil
}

func (m mockTransport) Dial(context.Context, link.DialAttr) (link.Link, link.Handshake, error) {
	return mockLink(m), link.Handshake{Adapted: &link.Adapted{ID: 1}}, nil // which spares it the hello
}

type mockLink struct{ *mockPeer }

func (m mockLink) Limits() link.Limits {
	return link.Limits{MaxChunk: 16 << 10, BatchSize: 1024, MaxCoalesced: 512, Serial: m.serial}
}

func (mockLink) Path() link.Path                             { return link.Path{} }
func (mockLink) Identify(name string) (link.Identity, error) { return link.Identity{Name: name}, nil }
func (mockLink) Backlog() int                                { return 0 }
func (mockLink) Recall(link.Loan)                            {}
func (m mockLink) Redirect(s link.Sink)                      { m.sink = s }
func (m mockLink) Close()                                    { m.sink = nil }

func (m mockLink) Flush() bool {
	m.flushes.Add(1)
	return !m.full && m.lent == 0
}

func (m mockLink) Start(s link.Sink) error {
	m.sink, m.stopped, m.full, m.lent = s, false, false, 0
	return nil
}

func (m mockLink) Write(batch, payload []byte) (n int, borrowed bool) {
	if m.full {
		return 0, false
	}
	if borrowed = len(payload) > wire.SmallPayload; borrowed {
		m.lent++
	}
	return len(batch) + len(payload), borrowed
}

type opener func(link.Host) (link.Transport, error)

func (open opener) OpenTransport(_ driver.Info, _ driver.DomainAttr, host link.Host) (link.Transport, error) {
	return open(host)
}
