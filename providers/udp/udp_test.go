package udp_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests"
	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/providers/udp"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func onEachTransport(t *testing.T, test func(*testing.T)) {
	t.Helper()
	t.Run("native", test)
	t.Run("portable", func(t *testing.T) {
		udp.UsePortableTransport(t)
		test(t)
	})
}

func TestConformance(t *testing.T) {
	onEachTransport(t, func(t *testing.T) { fabtests.Test(t, fabtests.Config{Provider: "udp"}) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func limited(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func openDomain(t *testing.T, source string) *fabric.Domain {
	t.Helper()
	found, err := fabric.GetInfo(t.Context(), fabric.Hints{Provider: "udp", Type: fabric.DGRAM, Source: source})
	must(t, err)
	f, err := fabric.OpenFabric(found[0])
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	d, err := f.OpenDomain(fabric.DomainAttr{})
	must(t, err)
	return d
}

func open(t *testing.T, source string, a fabric.EndpointAttr) *fabric.Endpoint {
	t.Helper()
	ep, err := openDomain(t, source).OpenEndpoint(a)
	must(t, err)
	return ep
}

// plainSocket is a peer that knows nothing of gofabric, as C's does not.
func plainSocket(t *testing.T, to *fabric.Endpoint) *net.UDPConn {
	t.Helper()
	address := netip.MustParseAddrPort(strings.TrimPrefix(to.Name(), "udp://"))
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(address))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	return conn
}

func write(t *testing.T, conn net.Conn, b []byte) {
	t.Helper()
	_, err := conn.Write(b)
	must(t, err)
}

func TestReplyToPlainSocket(t *testing.T) {
	onEachTransport(t, func(t *testing.T) {
		for _, source := range []string{"127.0.0.1:0", "[::1]:0"} {
			t.Run(source, func(t *testing.T) {
				probe, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(source)))
				if err != nil {
					testenv.Missing(t, "no such loopback address: %v", err)
				}
				must(t, probe.Close())
				ctx, ep := limited(t), open(t, source, fabric.EndpointAttr{})
				conn, question := plainSocket(t, ep), bytes.Repeat([]byte("?"), 5000)
				write(t, conn, question)

				entry, err := ep.Recv(ctx, make([]byte, 10), av.Any)
				if !errors.Is(err, fabric.ErrTruncated) || entry.Len != len(question) || !bytes.Equal(entry.Buf, question[:10]) {
					t.Fatalf("got %+v, want the first 10 of 5000 bytes", entry)
				}
				if got, want := entry.Source.String(), "udp://"+conn.LocalAddr().String(); got != want {
					t.Errorf("the source is %s, want %s", got, want)
				}
				must(t, ep.Send(ctx, []byte("answer"), entry.Source))
				answer := make([]byte, 100)
				n, err := conn.Read(answer)
				if err != nil || string(answer[:n]) != "answer" {
					t.Errorf("the socket read %q, %v", answer[:n], err)
				}
			})
		}
	})
}

func TestStrangersAreBounded(t *testing.T) {
	const limit = 4
	ctx, ep := limited(t), open(t, "127.0.0.1:0", fabric.EndpointAttr{MaxPeers: limit})
	hear := func(conn net.Conn) av.Addr {
		write(t, conn, []byte("hi"))
		entry, err := ep.Recv(ctx, make([]byte, 2), av.Any)
		must(t, err)
		return entry.Source
	}
	friendConn, regularConn := plainSocket(t, ep), plainSocket(t, ep)
	friend, err := ep.AV().Insert(ctx, friendConn.LocalAddr().String())
	must(t, err)
	hear(friendConn)
	first, regular := hear(plainSocket(t, ep)), hear(regularConn)
	for range 5 * limit {
		hear(plainSocket(t, ep))
		hear(regularConn)
	}
	if peers := ep.Stats().Peers; peers != limit {
		t.Errorf("the endpoint has state for %d peers, want %d", peers, limit)
	}
	if err := ep.Send(ctx, nil, first); !errors.Is(err, fabric.ErrInvalid) {
		t.Errorf("a send to a forgotten stranger gave %v", err)
	}
	must(t, ep.Send(ctx, nil, regular))
	if got := hear(friendConn); got != friend {
		t.Errorf("an inserted peer came back under another handle, %v", got)
	}
	must(t, ep.AV().Remove(friend))
	must(t, ep.Send(ctx, nil, hear(friendConn)))
}

func TestManyEndpointsInOneDomain(t *testing.T) {
	onEachTransport(t, func(t *testing.T) {
		ctx, d := limited(t), openDomain(t, "127.0.0.1:0")
		endpoints := make([]*fabric.Endpoint, 6)
		for i := range endpoints {
			var err error
			endpoints[i], err = d.OpenEndpoint(fabric.EndpointAttr{})
			must(t, err)
			write(t, plainSocket(t, endpoints[i]), []byte{byte(i)})
		}
		for i, ep := range endpoints {
			entry, err := ep.Recv(ctx, make([]byte, 1), av.Any)
			if err != nil || entry.Buf[0] != byte(i) {
				t.Fatalf("endpoint %d got %+v", i, entry)
			}
			must(t, ep.Close())
		}
	})
}

func TestRefusals(t *testing.T) {
	ctx, ep := limited(t), open(t, "127.0.0.1:0", fabric.EndpointAttr{})
	self, err := ep.AV().Insert(ctx, ep.Name())
	must(t, err)
	v6, err := ep.AV().Insert(ctx, "[::1]:9")
	must(t, err)
	_, taken := ep.Domain().OpenEndpoint(fabric.EndpointAttr{Source: ep.Name()})
	_, exposed := ep.Domain().Alloc(1, fabric.RegionAttr{RemoteWrite: true})
	_, listened := ep.Domain().Fabric().Listen(fabric.ListenAttr{})
	for want, err := range map[string]error{
		"other IP version": ep.Send(ctx, nil, v6),
		"MaxMsgSize":       ep.Send(ctx, make([]byte, 1473), self),
		"not acknowledged": ep.Post(&fabric.Op{Kind: fabric.OpSend, Flags: fabric.Delivery, Peer: self}),
		"cannot use":       taken,
		"no remote access": exposed,
		"no connections":   listened,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

func TestInterfaceSetting(t *testing.T) {
	hints := fabric.Hints{Provider: "udp", Type: fabric.DGRAM}
	t.Setenv("FI_UDP_IFACE", "127.0.0.0/8")
	ep, err := fabric.Open(t.Context(), hints)
	must(t, err)
	if !strings.HasPrefix(ep.Name(), "udp://127.0.0.1:") {
		t.Errorf("the name is %s", ep.Name())
	}
	must(t, ep.Close())
	t.Setenv("FI_UDP_IFACE", "nonesuch0")
	if _, err := fabric.GetInfo(t.Context(), hints); err == nil || !strings.Contains(err.Error(), "FI_UDP_IFACE") {
		t.Errorf("an unknown interface gave %v", err)
	}
}

func TestNoAllocationPerMessage(t *testing.T) {
	ctx, ep := limited(t), open(t, "127.0.0.1:0", fabric.EndpointAttr{})
	self, err := ep.AV().Insert(ctx, ep.Name())
	must(t, err)
	buf := make([]byte, 64)
	allocations := testing.AllocsPerRun(1000, func() {
		must(t, ep.Send(ctx, buf, self))
		_, err := ep.Recv(ctx, buf, av.Any)
		must(t, err)
	})
	if allocations != 0 {
		t.Errorf("a message costs %v allocations", allocations)
	}
}
