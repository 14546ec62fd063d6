package stress

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

// BenchmarkFlat is operations beside work that has nothing to do with them, and then beside ten times as much.
// Their CPU time may grow by no more than 2.5 times.
func BenchmarkFlat(b *testing.B) {
	for _, kind := range []struct {
		name    string
		beside  int
		prepare func(f *flatRig, beside int) (operation func(i int))
	}{
		{"recv/waiting-senders", 50, recvAmongSenders},
		{"write/region-waiters", 200, writeAmongWaiters},
		{"write/regions", 1000, writeAmongRegions},
		{"send/blocked-elsewhere", 200, sendAmongBlocked},
		{"peer-leaves/receives", 30_000, leaveAmongReceives},
		{"peer-removed/receives", 30_000, removeAmongReceives},
		{"cancel/receives", 30_000, cancelAmongReceives},
		{"masked-recv/unexpected", 400, matchAmongUnexpected},
	} {
		for _, provider := range []string{"tcp", "shm"} {
			for _, beside := range []int{kind.beside, 10 * kind.beside} {
				b.Run(fmt.Sprint(kind.name, "/", provider, "/", beside), func(b *testing.B) {
					measureCPU(b, kind.prepare(newFlatRig(b, provider), beside))
				})
			}
		}
	}
}

// BenchmarkPool is a small message into a pool of posted receives, before and after a large one has used the
// pool. Its CPU time may grow by no more than 1.4 times.
func BenchmarkPool(b *testing.B) {
	const receives, large, burst = 64, 64 << 10, 16
	for _, first := range []int{64, large} {
		b.Run(fmt.Sprint("first-message/", first), func(b *testing.B) {
			f, entries := newFlatRig(b, "shm"), make([]cq.Entry, burst)
			for range receives {
				buf := make([]byte, large)
				ok(b, f.server.PostRecv(buf, av.Any, nil))
			}
			take := func(n int) {
				for n > 0 {
					got, err := f.server.RxCQ().Wait(f.ctx, entries[:n])
					f.ok(err)
					for _, e := range entries[:got] {
						f.ok(f.server.PostRecv(e.Buf[:large], av.Any, nil))
					}
					n -= got
				}
			}
			ok(b, f.client.Send(f.ctx, noise[:first], f.to))
			take(1)
			measureCPU(b, func(i int) {
				if f.ok(f.client.Inject(f.ctx, noise[:64], f.to)); i%burst == burst-1 {
					take(burst)
				}
			})
		})
	}
}

func measureCPU(b *testing.B, operation func(i int)) {
	used := func() time.Duration {
		var usage syscall.Rusage
		ok(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	memoryInUse() // so that the garbage of the preparation is not collected on the clock
	before := used()
	for i := 0; b.Loop(); i++ {
		operation(i)
	}
	b.ReportMetric(float64(used()-before)/float64(b.N), "cpu-ns/op")
}

// flatRig is two endpoints in one domain, so that none of the time is a wait for another core.
type flatRig struct {
	b              *testing.B
	ctx            context.Context
	domain         *fabric.Domain
	client, server *fabric.Endpoint
	to             av.Addr
	others         sync.WaitGroup
}

func newFlatRig(b *testing.B, provider string) *flatRig {
	f := &flatRig{b: b, ctx: b.Context(), domain: openDomain(b, provider, fabric.RDM, fabric.DomainAttr{})}
	b.Cleanup(f.others.Wait)
	f.client, f.server = f.open(fabric.EndpointAttr{}), f.open(fabric.EndpointAttr{PeerEnvelopes: 8192})
	f.to = insert(b, f.client, f.server.Name())
	ok(b, f.client.Connect(f.ctx, f.to))
	return f
}

// ok costs less than the function of that name.
func (f *flatRig) ok(err error) {
	if err != nil {
		f.b.Fatal(err)
	}
}

func (f *flatRig) open(a fabric.EndpointAttr) *fabric.Endpoint { return openIn(f.b, f.domain, a) }

func (f *flatRig) do(ep *fabric.Endpoint, op fabric.Op) {
	_, err := ep.Do(f.ctx, &op)
	f.ok(err)
}

// start runs n goroutines that end with the benchmark, and returns when each has begun.
func (f *flatRig) start(n int, run func(i int)) {
	var begun sync.WaitGroup
	begun.Add(n)
	for i := range n {
		f.others.Go(func() {
			begun.Done()
			run(i)
		})
	}
	begun.Wait()
}

func recvAmongSenders(f *flatRig, senders int) func(int) {
	const credit = 4
	server := f.open(fabric.EndpointAttr{PeerEnvelopes: credit})
	f.b.Cleanup(func() { _ = server.Close() }) // first, so that the senders do not wait for it
	f.start(senders, func(int) {
		ep, err := f.domain.OpenEndpoint(fabric.EndpointAttr{TxDepth: 1})
		var to av.Addr
		if err == nil {
			to, err = ep.AV().Insert(f.ctx, server.Name())
		}
		for err == nil {
			err = ep.Send(f.ctx, nil, to)
		}
	})
	eventually(f.b, "every sender waits", func() bool { return server.Stats().KeptMessages == senders*credit })
	return func(int) { f.do(server, fabric.Op{Kind: fabric.OpRecv}) }
}

func (f *flatRig) alloc() *fabric.Region {
	r, err := f.domain.Alloc(64, fabric.RegionAttr{RemoteWrite: true, Watch: true})
	f.ok(err)
	f.b.Cleanup(func() { _ = r.Close() })
	return r
}

func (f *flatRig) write(to fabric.Remote) {
	f.do(f.client, fabric.Op{Kind: fabric.OpWrite, Peer: f.to, Remote: to, Buf: noise[:8]})
}

func writeAmongWaiters(f *flatRig, waiters int) func(int) {
	regions := make([]*fabric.Region, waiters)
	for i := range regions {
		regions[i] = f.alloc()
	}
	f.start(waiters, func(i int) { _ = regions[i].Wait(f.ctx, func([]byte) bool { return false }) })
	target, err := f.domain.Register(make([]byte, 64), fabric.RegionAttr{RemoteWrite: true, Watch: true})
	f.ok(err)
	return func(int) { f.write(target.Remote()) }
}

func writeAmongRegions(f *flatRig, regions int) func(int) {
	remotes := make([]fabric.Remote, regions)
	for i := range remotes {
		remotes[i] = f.alloc().Remote()
		f.write(remotes[i])
	}
	return func(i int) { f.write(remotes[i%regions]) }
}

func sendAmongBlocked(f *flatRig, blocked int) func(int) {
	client, stuck := f.open(fabric.EndpointAttr{TxDepth: 4}), f.open(fabric.EndpointAttr{PeerEnvelopes: 1})
	f.b.Cleanup(func() { _ = stuck.Close() })
	toStuck, to := insert(f.b, client, stuck.Name()), insert(f.b, client, f.server.Name())
	f.start(blocked, func(int) { _ = client.Send(f.ctx, nil, toStuck) })
	return func(int) {
		f.do(client, fabric.Op{Kind: fabric.OpSend, Flags: fabric.Delivery, Peer: to})
		f.do(f.server, fabric.Op{Kind: fabric.OpRecv})
	}
}

func (f *flatRig) postReceives(n int) {
	for i := range n {
		f.ok(f.server.Post(&fabric.Op{Kind: fabric.OpRecvTagged, Tag: uint64(i), Token: i}))
	}
}

func leaveAmongReceives(f *flatRig, receives int) func(int) {
	f.postReceives(receives)
	return func(int) {
		ep := f.open(fabric.EndpointAttr{})
		f.ok(errors.Join(ep.Connect(f.ctx, insert(f.b, ep, f.server.Name())), ep.Close()))
	}
}

func removeAmongReceives(f *flatRig, receives int) func(int) {
	f.postReceives(receives)
	entry := make([]cq.Entry, 1)
	return func(int) {
		peer, err := f.server.AV().Insert(f.ctx, f.client.Name())
		f.ok(errors.Join(err, f.server.PostRecv(nil, peer, nil), f.server.AV().Remove(peer)))
		_, err = f.server.RxCQ().Wait(f.ctx, entry)
		f.ok(err)
	}
}

func cancelAmongReceives(f *flatRig, receives int) func(int) {
	f.postReceives(receives)
	entry := make([]cq.Entry, 1)
	return func(int) {
		if f.ok(f.server.Post(&fabric.Op{Kind: fabric.OpRecvTagged, Token: f})); !f.server.Cancel(f) {
			f.b.Fatal("Cancel has not found the receive")
		}
		_, err := f.server.RxCQ().Wait(f.ctx, entry)
		f.ok(err)
	}
}

func matchAmongUnexpected(f *flatRig, unexpected int) func(int) {
	const masks, stride, shift = 8, 7919, 16
	send := func(i int, flags fabric.Flags) {
		f.do(f.client, fabric.Op{Kind: fabric.OpSendTagged, Flags: flags, Peer: f.to, Tag: uint64(i) << shift})
	}
	for i := range unexpected {
		send(i, fabric.Delivery)
	}
	return func(i int) {
		which := i * stride % unexpected
		f.do(f.server, fabric.Op{Kind: fabric.OpRecvTagged, Tag: uint64(which) << shift, Ignore: 1 << (i % masks)})
		send(which, fabric.Inject|fabric.NoCompletion)
	}
}
