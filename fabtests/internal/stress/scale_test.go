package stress

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
)

// Each benchmark runs at sizes ten times apart. Its time for one operation should stay about the same.

// echoServer returns an endpoint that echoes until the test ends.
func echoServer(t testing.TB) *fabric.Endpoint {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	ep := open(t, "tcp", fabric.EndpointAttr{PeerTimeout: patience})
	running.Go(func() { echo(ep) })
	return ep
}

// connectPeers connects peers from four processes to server, and returns what each costs it once idle.
func connectPeers(t testing.TB, server *fabric.Endpoint, peers int) (bytesEach int) {
	const perPeer, fixed = 4 << 10, 512 << 10 // the first peer also brings the domain's buffers and stacks
	allowed := perPeer + fixed/peers
	var clients [4]*process
	for i := range clients {
		clients[i] = start(t, nil, local("tcp"), "FI_LOG_LEVEL=warn")
	}
	before := memoryInUse()
	for _, p := range clients {
		p.Send(order{crowd, server.Name(), peers / len(clients)})
	}
	for _, p := range clients {
		if r := p.next(); r.Err != "" {
			t.Fatal(r.Err)
		}
	}
	if s := server.Stats(); s.Connections != peers {
		t.Fatalf("want %d connections; got %+v", peers, s)
	}
	// The portable link has goroutines and buffers for each peer.
	if bytesEach = (memoryInUse() - before) / peers; bytesEach > allowed && runtime.GOOS == "linux" {
		t.Errorf("an idle peer costs %d bytes, which is more than %d", bytesEach, allowed)
	}
	return bytesEach
}

func TestIdlePeersCostLittle(t *testing.T) {
	peers := 200
	if testenv.Long() {
		peers = 10_000
	}
	t.Logf("%d peers cost %d bytes each", peers, connectPeers(t, echoServer(t), peers))
}

// BenchmarkPeers is a round trip with a server that has so many other peers.
func BenchmarkPeers(b *testing.B) {
	for _, peers := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(peers), func(b *testing.B) {
			server, client := echoServer(b), open(b, "tcp", fabric.EndpointAttr{})
			bytesEach := connectPeers(b, server, peers)
			to, buf := insert(b, client, server.Name()), make([]byte, 8)
			for b.Loop() {
				ok(b, roundTrip(b.Context(), client, to, 1, buf))
			}
			b.ReportMetric(float64(bytesEach), "B/peer")
		})
	}
}

func roundTrip(ctx context.Context, ep *fabric.Endpoint, to av.Addr, tag uint64, buf []byte) error {
	_, err := ep.Do(ctx, &fabric.Op{Kind: fabric.OpSendTagged, Flags: fabric.RemoteData, Peer: to, Tag: requestTag, Data: tag, Buf: buf})
	if err == nil {
		_, err = ep.Do(ctx, &fabric.Op{Kind: fabric.OpRecvTagged, Tag: tag, Buf: buf})
	}
	return err
}

// BenchmarkMatching is a tagged message and its receive, among so many other receives that are posted, or
// messages that wait. The tags are taken in an order unlike that of their arrival.
func BenchmarkMatching(b *testing.B) {
	for _, state := range []string{"posted", "waiting"} {
		for _, depth := range []int{10, 100, 1000, 10_000, 100_000} {
			b.Run(fmt.Sprint(state, "/", depth), func(b *testing.B) { matching(b, state == "posted", depth) })
		}
	}
}

func matching(b *testing.B, posted bool, depth int) {
	const batch, stride = 10, 7919 // a prime
	d := openDomain(b, "tcp", fabric.RDM, fabric.DomainAttr{})
	from, to := openIn(b, d, fabric.EndpointAttr{}), openIn(b, d, fabric.EndpointAttr{PeerEnvelopes: 4 * max(depth, 1024)})
	ctx, entries := b.Context(), make([]cq.Entry, batch)
	send := fabric.Op{Kind: fabric.OpSendTagged, Flags: fabric.Inject | fabric.NoCompletion, Peer: insert(b, from, to.Name())}
	receive := fabric.Op{Kind: fabric.OpRecvTagged}
	issue := func(receives bool, tag int) (err error) {
		if send.Tag, receive.Tag = uint64(tag), uint64(tag); receives {
			return to.Post(&receive)
		}
		_, err = from.Do(ctx, &send)
		return err
	}
	for tag := range depth {
		ok(b, issue(posted, tag))
	}
	ok(b, deliver(ctx, from, to.Name(), nil))
	for i := 0; b.Loop(); i++ {
		tag := i * stride % depth
		if err := cmp.Or(issue(!posted, tag), issue(posted, tag)); err != nil {
			b.Fatal(err)
		}
		for left := batch; i%batch == batch-1 && left > 0; {
			n, err := to.RxCQ().Wait(ctx, entries[:left])
			if left -= n; err != nil {
				b.Fatal(err)
			}
		}
	}
}

// blockers makes round trips from many goroutines at once, each of which waits for a tag of its own.
func blockers(ctx context.Context, client *fabric.Endpoint, to av.Addr, goroutines, trips int) error {
	var group errgroup.Group
	for g := range goroutines {
		group.Go(func() (err error) {
			buf := make([]byte, 8)
			for i := g; i < trips && err == nil; i += goroutines {
				err = roundTrip(ctx, client, to, uint64(g), buf)
			}
			return err
		})
	}
	return group.Wait()
}

func TestNoWakeUpIsLost(t *testing.T) {
	client := open(t, "tcp", fabric.EndpointAttr{})
	ok(t, blockers(bounded(t), client, insert(t, client, echoServer(t).Name()), 1000, 10_000))
}

// BenchmarkBlockers is a round trip of one of so many goroutines that share an endpoint.
func BenchmarkBlockers(b *testing.B) {
	for _, goroutines := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint(goroutines), func(b *testing.B) {
			client := open(b, "tcp", fabric.EndpointAttr{})
			to := insert(b, client, echoServer(b).Name())
			b.ResetTimer()
			ok(b, blockers(b.Context(), client, to, goroutines, b.N))
		})
	}
}
