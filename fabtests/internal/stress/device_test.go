package stress

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/device"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
	"github.com/go-ofi/gofabric/internal/testenv"
)

type deviceRegion struct {
	*fabric.Region
	memory *device.Memory
}

func registerDevice(t testing.TB, ep *fabric.Endpoint, host *device.Host, contents []byte) deviceRegion {
	t.Helper()
	r := deviceRegion{memory: device.New(contents)}
	var err error
	r.Region, err = ep.Domain().RegisterDevice(device.Async{Memory: r.memory, Host: host}, fabric.RegionAttr{RemoteRead: true, RemoteWrite: true})
	ok(t, err)
	return r
}

func (r deviceRegion) first(n int) []fabric.Span { return []fabric.Span{r.Slice(0, int64(n))} }

// impatiently repeats an operation, with ever longer deadlines, until it succeeds.
func impatiently(ctx context.Context, ep *fabric.Endpoint, op *fabric.Op) (err error) {
	for limit := time.Duration(1+rand.IntN(100)) * 10 * time.Microsecond; ctx.Err() == nil; limit *= 2 {
		short, cancel := context.WithTimeout(ctx, limit)
		_, err = ep.Do(short, op)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, fabric.ErrAborted) {
			return err
		}
	}
	return fmt.Errorf("it never ended: %w", err)
}

// More callers than there are staging chunks give up at random, while their devices fail and tcp's connections break.
func TestDevicesUnderTrouble(t *testing.T) {
	const callers, most = 20, 2<<20 + 1
	rounds := 3
	if testenv.Long() {
		rounds = 300
	}
	onEachProvider(t, func(t *testing.T, provider string) {
		attr := fabric.EndpointAttr{PeerTimeout: patience, PeerBytes: 2 << 20}
		client, server, host := open(t, provider, attr), open(t, provider, attr), new(device.Host)
		relay := &breaker{name: server.Name()}
		if provider == "tcp" {
			relay = newBreaker(t, server.Name())
		}
		ok(t, deliver(bounded(t), client, relay.name, nil))
		relay.armed.Store(true)
		peer, noise := insert(t, client, relay.name), stage.Pattern(1, most+callers)
		group, ctx := errgroup.WithContext(t.Context())
		var regions []deviceRegion
		for i := range callers {
			want := noise[i:][:most]
			from := registerDevice(t, client, host, want)
			group.Go(func() error {
				for range rounds {
					ctx, cancel := context.WithTimeout(ctx, patience)
					err := deviceRound(ctx, client, server, peer, from, host, uint64(i), want[:1+rand.IntN(most>>(4*rand.IntN(4)))])
					if cancel(); err != nil {
						return err
					}
				}
				return nil
			})
			regions = append(regions, from)
		}
		ok(t, group.Wait())
		relay.armed.Store(false)
		if n := host.Chunks.Load(); n > 64 {
			t.Errorf("two ends with one peer each have %d staging chunks", n)
		}
		for _, r := range regions {
			ok(t, r.Close())
		}
		ok(t, errors.Join(client.Close(), server.Close()))
		eventually(t, "the chunks are freed", func() bool { return host.Chunks.Load() == 0 })
	})
}

func TestLongTransfersReuseTheirStagingChunks(t *testing.T) {
	onEachProvider(t, func(t *testing.T, provider string) {
		client, server, host := open(t, provider, fabric.EndpointAttr{}), open(t, provider, fabric.EndpointAttr{}), new(device.Host)
		want := stage.Pattern(1, 20<<20+1)
		from, to := registerDevice(t, client, host, want), registerDevice(t, server, new(device.Host), make([]byte, len(want)))
		ok(t, server.Post(&fabric.Op{Kind: fabric.OpRecv, Spans: to.first(len(want))}))
		_, err := client.Do(bounded(t), &fabric.Op{Kind: fabric.OpSend, Peer: insert(t, client, server.Name()), Spans: from.first(len(want))})
		if ok(t, err); !bytes.Equal(to.memory.Contents(), want) {
			t.Error("the message has changed on its way")
		}
		if n := host.Chunks.Load(); n > 8 {
			t.Errorf("it took %d chunks", n)
		}
	})
}

// deviceRound takes the start of a device through a write, a read and a message, each to a new region.
func deviceRound(ctx context.Context, client, server *fabric.Endpoint, peer av.Addr, from deviceRegion, host *device.Host, tag uint64, want []byte) (err error) {
	var hops [3]deviceRegion
	for i, ep := range []*fabric.Endpoint{server, client, server} {
		m := device.New(make([]byte, len(want)))
		if i < 2 && rand.IntN(2) == 0 {
			m.FailAt(rand.IntN(len(want)))
		}
		r, failure := ep.Domain().RegisterDevice(device.Async{Memory: m, Host: host}, fabric.RegionAttr{RemoteRead: true, RemoteWrite: true})
		if failure != nil {
			return failure
		}
		hops[i] = deviceRegion{r, m}
		defer func() { err = errors.Join(err, r.Close()) }()
	}
	n, flags := len(want), fabric.Background*fabric.Flags(rand.IntN(2))
	if rand.IntN(2) == 0 {
		from.memory.FailAt(rand.IntN(n))
	}
	if err := errors.Join(
		impatiently(ctx, client, &fabric.Op{Kind: fabric.OpWrite, Flags: flags, Peer: peer, Spans: from.first(n), Remote: hops[0].Remote()}),
		impatiently(ctx, client, &fabric.Op{Kind: fabric.OpRead, Flags: flags, Peer: peer, Spans: hops[1].first(n), Remote: hops[0].Remote()}),
	); err != nil {
		return err
	}
	var both errgroup.Group
	both.Go(func() error {
		_, err := client.Do(ctx, &fabric.Op{Kind: fabric.OpSendTagged, Peer: peer, Tag: tag, Spans: hops[1].first(n)})
		return err
	})
	both.Go(func() error {
		return impatiently(ctx, server, &fabric.Op{Kind: fabric.OpRecvTagged, Tag: tag, Spans: hops[2].first(n)})
	})
	if err := both.Wait(); err != nil {
		return err
	}
	if got := hops[2].memory.Contents(); !bytes.Equal(got, want) {
		return fmt.Errorf("%d bytes have changed on their way", n)
	}
	return nil
}

// BenchmarkDevices reports a transfer's time between two devices, over the longer of the copy alone and the network alone.
func BenchmarkDevices(b *testing.B) {
	for _, provider := range []string{"tcp", "shm"} {
		for _, kind := range []fabric.OpKind{fabric.OpSend, fabric.OpWrite, fabric.OpRead} {
			for _, perChunk := range []time.Duration{0, 2 * time.Millisecond} {
				for _, size := range []int{16 << 20, 128 << 20} {
					b.Run(fmt.Sprintf("%s/%v/%v-a-MiB/%dMiB", provider, kind, perChunk, size>>20), func(b *testing.B) {
						overlap(b, provider, kind, perChunk, size)
					})
				}
			}
		}
	}
}

// engineOnly is a device that takes time and none of the CPU, for one copy after another, as a copy engine does. It moves no bytes.
type engineOnly struct {
	mu       sync.Mutex
	free     time.Time
	size     int
	perChunk time.Duration
}

func (e *engineOnly) Size() int64                                 { return int64(e.size) }
func (e *engineOnly) WriteAt(p []byte, offset int64) (int, error) { return e.ReadAt(p, offset) }

func (e *engineOnly) ReadAt(p []byte, _ int64) (int, error) {
	e.mu.Lock()
	wait := max(0, time.Until(e.free)) + e.perChunk*time.Duration(len(p))>>20
	e.free = time.Now().Add(wait)
	e.mu.Unlock()
	time.Sleep(wait)
	return len(p), nil
}

func overlap(b *testing.B, provider string, kind fabric.OpKind, perChunk time.Duration, size int) {
	ends := [2]*fabric.Endpoint{open(b, provider, fabric.EndpointAttr{}), open(b, provider, fabric.EndpointAttr{})}
	var devices, hosts [2]*fabric.Region
	for i, ep := range ends {
		var errs [2]error
		access := fabric.RegionAttr{RemoteRead: true, RemoteWrite: true}
		devices[i], errs[0] = ep.Domain().RegisterDevice(&engineOnly{size: size, perChunk: perChunk}, access)
		hosts[i], errs[1] = ep.Domain().Register(stage.Pattern(i, size), access)
		ok(b, errors.Join(errs[:]...))
	}
	peer := insert(b, ends[0], ends[1].Name())
	transfer := func(regions [2]*fabric.Region) {
		spans := func(i int) []fabric.Span { return []fabric.Span{regions[i].Slice(0, int64(size))} }
		var receiver errgroup.Group
		if kind == fabric.OpSend {
			receiver.Go(func() error {
				_, err := ends[1].Do(b.Context(), &fabric.Op{Kind: fabric.OpRecv, Spans: spans(1)})
				return err
			})
		}
		_, err := ends[0].Do(b.Context(), &fabric.Op{Kind: kind, Peer: peer, Spans: spans(0), Remote: regions[1].Remote()})
		ok(b, errors.Join(err, receiver.Wait()))
	}
	var times [2][]time.Duration
	for b.Loop() {
		for i, regions := range [][2]*fabric.Region{devices, hosts} {
			start := time.Now()
			transfer(regions)
			times[i] = append(times[i], time.Since(start))
		}
	}
	median := func(i int) float64 { return float64(slices.Sorted(slices.Values(times[i]))[len(times[i])/2]) }
	b.ReportMetric(median(0), "ns/op")
	b.ReportMetric(median(0)/max(median(1), float64(perChunk)*float64(size>>20)), "ratio")
}
