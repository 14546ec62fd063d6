package fabnet_test

import (
	"errors"
	"math"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabnet"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func bareDomain(t *testing.T) *fabric.Domain {
	t.Helper()
	found, err := fabric.GetInfo(t.Context(), fabric.Hints{Type: fabric.MSG, Source: jobs.AnyPort()})
	must(t, err)
	f, err := fabric.OpenFabric(found[0])
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	d, err := f.OpenDomain(fabric.DomainAttr{})
	must(t, err)
	return d
}

// barePair speaks the protocol by hand at one end.
func barePair(t *testing.T) (*fabric.Endpoint, net.Conn) {
	t.Helper()
	l := listen(t)
	ep, answer, err := bareDomain(t).Dial(t.Context(), l.Addr().String(), []byte("fabnet\x01"), fabric.EndpointAttr{})
	if err != nil || string(answer) != "fabnet\x01" {
		t.Fatalf("the listener answered %q: %v", answer, err)
	}
	c, err := l.Accept()
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return ep, c
}

func TestWireFormat(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		ep, c := barePair(t)
		_, err := c.Write(pattern(8195))
		must(t, errors.Join(err, closeWrite(c)))
		for _, want := range []int{8192, 3, 0} {
			if entry, err := ep.Recv(t.Context(), make([]byte, 1<<20), av.Any); err != nil || entry.Len != want {
				t.Fatalf("got a message of %d bytes and %v, want %d", entry.Len, err, want)
			}
		}
		for range 1024 {
			must(t, ep.Inject(t.Context(), []byte{'x'}, av.Any))
		}
		must(t, ep.Inject(t.Context(), nil, av.Any))
		wantStream(t, c, []byte(strings.Repeat("x", 1024)))
		refill, err := ep.Do(t.Context(), &fabric.Op{Kind: fabric.OpRecvTagged, Ignore: math.MaxUint64})
		if err != nil || refill.Tag != 1024*128 {
			t.Fatalf("got a refill of %d and %v", refill.Tag, err)
		}
	})
}

func TestPeerThatBreaksTheProtocol(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		ep, c := barePair(t)
		must(t, ep.Send(t.Context(), make([]byte, 8193), av.Any))
		_, err := c.Read(make([]byte, 1<<20))
		wantOpError(t, err, "read", syscall.ECONNRESET)

		_, err = ep.Do(t.Context(), &fabric.Op{Kind: fabric.OpSendTagged, Tag: math.MaxUint64})
		must(t, err)
		_, err = c.Write(make([]byte, 2<<20))
		wantOpError(t, err, "write", syscall.EPIPE)
	})
}

func TestStrangers(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		d, l := bareDomain(t), listen(t)
		for _, greeting := range []string{"", "fabnet", "fabnet\x02"} {
			if _, _, err := d.Dial(t.Context(), l.Addr().String(), []byte(greeting), fabric.EndpointAttr{}); !errors.Is(err, fabric.ErrRejected) {
				t.Errorf("a dial with %q gave %v", greeting, err)
			}
		}
		pair(t, l)

		bare, err := d.Fabric().Listen(fabric.ListenAttr{})
		must(t, err)
		go func() {
			if request, err := bare.Next(t.Context()); err == nil {
				_ = request.Reject([]byte("fabnet\x07"))
			}
			if request, err := bare.Next(t.Context()); err == nil {
				_, _ = d.Accept(request, nil, fabric.EndpointAttr{})
			}
		}()
		for _, says := range []string{"version 7 of fabnet's protocol, and this build version 1", "does not use package fabnet"} {
			_, err := fabnet.Config{}.Dial(t.Context(), bare.Name())
			if wantOpError(t, err, "dial", syscall.ECONNREFUSED); !strings.Contains(err.Error(), says) {
				t.Errorf("%q does not say %q", err, says)
			}
		}
	})
}
