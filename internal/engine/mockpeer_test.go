package engine_test

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/progress"
)

// mockPeer is a provider, a transport and one link, at whose other end is the test itself. The methods
// that it does not define are never called.
type mockPeer struct {
	driver.Provider
	wake    func()
	foreign bool

	mu      sync.Mutex
	sink    link.Sink // while the link is open
	script  []func()  // for the next Poll
	full    bool
	putOff  func() // presents again the frame that the sink has put off
	resumed bool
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
	return engine.NewDomain(info, a, func(host link.Host) (link.Transport, error) {
		m.wake = host.Loop.Wake
		return mockTransport{m}, nil
	})
}

// do runs f from a Poll, if the link is open and is being read.
func (m *mockPeer) do(f func()) {
	m.mu.Lock()
	m.script = append(m.script, f)
	m.mu.Unlock()
	m.wake()
}

// present hands the sink a frame: whole, or through windows and perhaps only in part.
func (m *mockPeer) present(h link.Header, windows bool) {
	payload := noise[:min(h.Len, len(noise))]
	if !windows && len(payload) == h.Len || h.Len == 0 {
		if !m.sink.Deliver(&h, payload) {
			m.putOff = func() { m.present(h, windows) }
		}
		return
	}
	if !m.sink.Place(&h) {
		m.putOff = func() { m.present(h, windows) }
		return
	}
	for left := h.Len; left > 0; {
		window := m.sink.Window()
		if len(window) == 0 || len(window) > left {
			panic("the engine lent a window that is empty, or reaches beyond its frame")
		}
		n := copy(window, payload)
		m.sink.Placed(n)
		if payload, left = payload[n:], left-n; len(payload) == 0 && left > 0 {
			m.sink.Down(io.ErrUnexpectedEOF)
			m.putOff = func() {}
			return
		}
	}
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
func (m mockTransport) Arm() bool         { return !m.resumed }

func (m mockTransport) Poll() bool {
	m.mu.Lock()
	script := m.script
	m.script = nil
	m.mu.Unlock()
	if again := m.putOff; m.resumed && again != nil {
		m.putOff, script = nil, append([]func(){again}, script...)
	}
	m.resumed = false
	for _, f := range script {
		if m.sink != nil && m.putOff == nil {
			f()
		}
	}
	return len(script) > 0
}

func (mockTransport) Resolve(_ context.Context, name string) (string, error) { return name, nil }

func (m mockTransport) Listen(driver.ListenAttr, func(link.Request)) (driver.Listener, error) {
	return m, nil
}

func (m mockTransport) Dial(_ context.Context, a link.DialAttr) (link.Link, link.Hello, error) {
	return mockLink(m), link.Hello{ID: 1, Name: a.Name, Seen: link.Seen{Foreign: m.foreign}}, nil
}

type mockLink struct{ *mockPeer }

func (m mockLink) Limits() link.Limits { return link.Limits{MaxPayload: 16 << 10, Foreign: m.foreign} }
func (m mockLink) Resume()             { m.resumed = true }
func (m mockLink) Close()              { m.sink = nil }

func (m mockLink) Flush() bool {
	m.flushes.Add(1)
	return !m.full && m.lent == 0
}

func (m mockLink) Start(s link.Sink) error {
	m.sink, m.putOff, m.full, m.lent = s, nil, false, 0
	return nil
}

func (m mockLink) Send(_ *link.Header, payload []byte, _ bool) link.Result {
	switch {
	case m.full:
		return link.Full
	case len(payload) > link.SmallPayload:
		m.lent++
		return link.Pending
	}
	return link.Done
}
