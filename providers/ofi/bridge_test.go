//go:build ofi && linux && cgo

package ofi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

var software = []string{"ofi:tcp", "ofi:shm"}

// TestVersion lets CI be sure of the library that it tests.
func TestVersion(t *testing.T) {
	must(t, libfabric.Load())
	t.Log("C libfabric", libfabric.Version())
	if want := os.Getenv("GOFABRIC_OFI_VERSION"); !strings.HasPrefix(libfabric.Version(), want) || libfabric.Before(1, 5) {
		t.Errorf("the library is %s, want %q", libfabric.Version(), want)
	}
}

func TestUnaskedItStaysOutOfTheWay(t *testing.T) {
	if !inFreshProcess(t, "FI_PROVIDER=") {
		return
	}
	found, err := fabric.GetInfo(t.Context(), fabric.Hints{})
	must(t, err)
	for _, info := range found {
		if name := info.Provider; name == "ofi:tcp" || name == "ofi:shm" || name == "ofi:udp" || name == "ofi:sockets" {
			t.Errorf("%s was offered unasked", name)
		}
	}
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	devices, _ := os.ReadDir("/sys/class/infiniband")
	if _, err := os.Stat("/sys/class/cxi"); err != nil && len(devices) == 0 && bytes.Contains(maps, []byte("libfabric.so")) {
		t.Error("C libfabric was loaded on a host without fabric hardware")
	}
}

func TestProviderFromTheEnvironment(t *testing.T) {
	if !inFreshProcess(t, "FI_PROVIDER=OFI:tcp") {
		return
	}
	a, b := pair(t, fabric.RDM, "", "")
	if tell(a, b, "hello"); a.Info().Provider != "ofi:tcp" {
		t.Errorf("the provider is %s", a.Info().Provider)
	}
}

func TestDiscovery(t *testing.T) {
	for want, h := range map[string]fabric.Hints{
		"ofi:sockets": {Provider: "sockets", Source: loopback},
		"ofi:tcp":     {Dest: "ofi://127.0.0.1:4000", Source: loopback},
		"ofi:shm":     {Provider: "ofi:shm", Caps: fabric.CapRMA},
	} {
		if found, err := fabric.GetInfo(t.Context(), h); err != nil || found[0].Provider != want {
			t.Errorf("%+v gave %+v, %v; want %s", h, found, err, want)
		}
	}
	for want, h := range map[string]fabric.Hints{
		`no provider "nonesuch"`: {Provider: "ofi:nonesuch"},
		"with MSG endpoints":     {Provider: "ofi:shm", Type: fabric.MSG},
		"DeviceMemory":           {Provider: "ofi:shm", Caps: fabric.CapDeviceMemory},
		"cannot name shared":     {Provider: "ofi:shm", Source: "ofi://../etc"},
	} {
		if _, err := fabric.GetInfo(t.Context(), h); !errors.Is(err, fabric.ErrNoProvider) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want it to say %q", h, err, want)
		}
	}
}

func TestRawNames(t *testing.T) {
	for _, c := range []struct {
		info      fabric.Info
		name, raw string
	}{
		{fabric.Info{Provider: "ofi:tcp", Source: "ofi://127.0.0.1:0"}, "ofi://127.0.0.1:34685", "\x02\x00\x87\x7d\x7f\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00"},
		{fabric.Info{Provider: "ofi:shm"}, "ofi://cache", "fi_ns://cache\x00"},
		{fabric.Info{Provider: "ofi:efa"}, "ofi://0xfe800001", "\xfe\x80\x00\x01"},
	} {
		raw, err := c.info.RawName(c.name)
		name, parseErr := c.info.ParseName([]byte(c.raw))
		if string(raw) != c.raw || name != c.name {
			t.Errorf("%s: got %q (%v) and %q (%v), want %q and %q", c.info.Provider, raw, err, name, parseErr, c.raw, c.name)
		}
	}
}

func TestSignalsStayWithGo(t *testing.T) {
	if !inFreshProcess(t) {
		return
	}
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	defer signal.Stop(terminated)
	a, b := pair(t, fabric.RDM, "ofi:shm", "ofi:shm")

	recovered := func() (r any) {
		defer func() { r = recover() }()
		var nowhere *int
		return *nowhere
	}()
	if _, ok := recovered.(runtime.Error); !ok {
		t.Errorf("a nil dereference gave %v", recovered)
	}
	must(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	select {
	case <-terminated:
	case <-patient(t).Done():
		t.Fatal("SIGTERM never arrived")
	}
	// C's own handler would have removed these.
	_, err := os.Stat("/dev/shm/" + bare(a.Name()))
	must(t, err)
	tell(a, b, "still here")
}

// vacantName returns a name that nothing has, and for tcp that nothing else will take.
func vacantName(t *testing.T, provider string) string {
	t.Helper()
	if provider == "ofi:shm" {
		return fmt.Sprintf("gofabric-test-%d-%d", os.Getpid(), time.Now().UnixNano())
	}
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	must(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	must(t, err)
	return fmt.Sprintf("localhost:%d", bound.(*syscall.SockaddrInet4).Port) //nolint:forcetypeassert // it was bound so
}

func TestPeerThatIsAbsentThenStarts(t *testing.T) {
	for _, provider := range software {
		t.Run(provider, func(t *testing.T) {
			hints, name := fabric.Hints{Provider: provider, Source: loopback}, vacantName(t, provider)
			hasty := open(t, hints, fabric.EndpointAttr{PeerTimeout: 100 * time.Millisecond})
			early := open(t, hints, fabric.EndpointAttr{PeerTimeout: time.Minute})
			for _, e := range []*end{hasty, early} {
				e.aimAt(name)
				e.post(fabric.Op{Kind: fabric.OpSend, Buf: []byte("early"), Token: e})
			}
			entry := hasty.next(hasty.TxCQ())
			if !errors.Is(entry.Err, fabric.ErrUnreachable) || entry.Token != hasty || !strings.Contains(entry.Err.Error(), hasty.to.String()) {
				t.Fatalf("the entry is %+v, want ErrUnreachable with the peer's name", entry)
			}
			hints.Source = name
			late := open(t, hints, fabric.EndpointAttr{})
			if entry := late.do(fabric.Op{Kind: fabric.OpRecv, Buf: make([]byte, 5)}); string(entry.Buf) != "early" {
				t.Errorf("got %q", entry.Buf)
			}
			early.succeeded(early.TxCQ())
		})
	}
}

func TestHostAndPortOnSharedMemory(t *testing.T) {
	_, port, _ := strings.Cut(vacantName(t, "ofi:tcp"), ":")
	server := open(t, fabric.Hints{Provider: "ofi:shm", Source: ":" + port}, fabric.EndpointAttr{})
	client := open(t, fabric.Hints{Provider: "ofi:shm"}, fabric.EndpointAttr{})
	client.aimAt("localhost:" + port)
	tell(client, server, "hello")
	if _, err := server.Domain().OpenEndpoint(fabric.EndpointAttr{}); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("taking the name again gave %v", err)
	}
}

// C would follow a pointer into the memory that the closed endpoint had.
func TestNeighbourThatHasClosed(t *testing.T) {
	a, b := pair(t, fabric.RDM, "ofi:shm", "ofi:shm")
	tell(a, b, "hello")
	must(t, b.Domain().Close())
	a.do(fabric.Op{Kind: fabric.OpSend, Buf: []byte("unheard")})

	c := open(t, fabric.Hints{Provider: "ofi:shm"}, fabric.EndpointAttr{})
	c.aimAt(b.Name())
	if err := c.Send(patient(t), nil, c.to); !errors.Is(err, fabric.ErrUnreachable) {
		t.Errorf("a send to the closed endpoint gave %v", err)
	}
	must(t, a.Close())
	for _, e := range []*end{a, b} {
		if _, err := os.Stat("/dev/shm/" + bare(e.Name())); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the memory of %s is left: %v", e.Name(), err)
		}
	}
}

func TestAbortKeepsNameAndReceives(t *testing.T) {
	stuck, deaf := pair(t, fabric.RDM, "ofi:tcp", "ofi:tcp")
	tell(stuck, deaf, "hello")
	stuck.post(fabric.Op{Kind: fabric.OpRecv, Buf: make([]byte, 5)})
	err := stuck.Send(within(t, 500*time.Millisecond), make([]byte, 64<<20), stuck.to)
	if !errors.Is(err, fabric.ErrAborted) || !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a send that nobody receives gave %v", err)
	}
	other := open(t, fabric.Hints{Provider: "ofi:tcp", Source: loopback}, fabric.EndpointAttr{})
	other.aimAt(stuck.Name())
	other.do(fabric.Op{Kind: fabric.OpSend, Buf: []byte("again")})
	if entry := stuck.succeeded(stuck.RxCQ()); string(entry.Buf) != "again" || entry.Source != av.Any {
		t.Errorf("the entry is %+v, want a stranger's message", entry)
	}
}

func TestPinsEndWithTheirOperations(t *testing.T) {
	for _, provider := range software {
		a, b := pair(t, fabric.RDM, provider, provider)
		freed := make(chan string, 4)
		buffer := func(fate string) []byte {
			buf := make([]byte, 1<<16)
			runtime.AddCleanup(&buf[0], func(fate string) { freed <- fate }, fate)
			return buf
		}
		b.post(fabric.Op{Kind: fabric.OpRecv, Buf: buffer("filled")})
		a.do(fabric.Op{Kind: fabric.OpSend, Buf: buffer("sent")})
		b.succeeded(b.RxCQ())
		b.post(fabric.Op{Kind: fabric.OpRecv, Buf: buffer("canceled"), Token: b})
		if !b.Cancel(b) {
			t.Fatal("the receive was not canceled")
		}
		a.post(fabric.Op{Kind: fabric.OpRecv, Buf: buffer("closed")})
		must(t, a.Close())
		for ctx := patient(t); len(freed) < cap(freed); runtime.GC() {
			if ctx.Err() != nil {
				t.Fatalf("%s: only %d buffers were freed", provider, len(freed))
			}
		}
	}
}

func TestMoreReceivesThanCHolds(t *testing.T) {
	const count = 3000
	for _, c := range []struct {
		provider string
		kind     fabric.EndpointType
	}{{"ofi:tcp", fabric.MSG}, {"ofi:shm", fabric.RDM}} {
		a, b := pair(t, c.kind, c.provider, c.provider)
		for i := range count {
			b.post(fabric.Op{Kind: fabric.OpRecv, Buf: make([]byte, 8), Token: i})
		}
		for i := range count {
			must(t, a.Inject(t.Context(), fmt.Append(nil, i), a.to))
		}
		for range count {
			if entry := b.succeeded(b.RxCQ()); string(entry.Buf) != fmt.Sprint(entry.Token) {
				t.Fatalf("%s: receive %v got %q", c.provider, entry.Token, entry.Buf)
			}
		}
	}
}

// The suite asks for no capability, and so never gets these.
func TestAtomicsOnRequest(t *testing.T) {
	hints := fabric.Hints{Provider: "ofi:tcp", Source: loopback, Caps: fabric.CapAtomic | fabric.CapRMA}
	a, b := open(t, hints, fabric.EndpointAttr{}), open(t, hints, fabric.EndpointAttr{})
	a.aimAt(b.Name())
	b.aimAt(a.Name())
	_, remote := expose(b, 8)
	for i := range uint64(3) {
		old, err := fabric.FetchAdd(patient(t), a.Endpoint, a.to, remote, 0, uint64(5))
		if must(t, err); old != 5*i {
			t.Fatalf("fetched %d, want %d", old, 5*i)
		}
	}
}
