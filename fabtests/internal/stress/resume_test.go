package stress

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
)

// breaker relays connections to a listener of the test's. Once armed, it breaks each after a random number of bytes.
type breaker struct {
	name    string
	armed   atomic.Bool
	breaks  atomic.Int64
	running sync.WaitGroup
}

func newBreaker(t *testing.T, name string) *breaker {
	l, err := net.Listen("tcp", loopback)
	ok(t, err)
	b := &breaker{name: l.Addr().String()}
	b.running.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", strings.TrimPrefix(name, "tcp://")); err == nil {
				b.running.Go(func() { b.relay(t.Context(), client.(*net.TCPConn), server.(*net.TCPConn)) })
			} else {
				_ = client.Close()
			}
		}
	})
	t.Cleanup(func() {
		ok(t, l.Close())
		b.running.Wait()
	})
	return b
}

// relay breaks a connection in one of its directions: in a handshake, a header or a payload. Each end then sees a
// hang-up or a reset, or one of them nothing until the other has dialled again.
func (b *breaker) relay(ctx context.Context, ends ...*net.TCPConn) {
	closeAll := func() { _ = errors.Join(ends[0].Close(), ends[1].Close()) }
	defer closeAll()
	defer context.AfterFunc(ctx, closeAll)()
	cut, left := rand.IntN(2), rand.IntN(1<<(10+rand.IntN(10)))
	// A dialler that hears nothing in its handshake can only wait for a timeout.
	const handshake = 8 << 10
	told := [][]*net.TCPConn{ends, ends[:1], ends[1:]}[rand.IntN(2+min(1, left/handshake))]
	var broken atomic.Bool
	var both sync.WaitGroup
	for i, from := range ends {
		both.Go(func() {
			to, buf := ends[1-i], make([]byte, 32<<10)
			for {
				n, err := from.Read(buf)
				if err != nil {
					break
				}
				if i == cut && b.armed.Load() {
					if left -= n; left < 0 {
						_, _ = to.Write(buf[:n+left])
						broken.Store(true)
						b.breaks.Add(1)
						breakOff(told)
						break
					}
				}
				_, _ = to.Write(buf[:n])
			}
			if !broken.Load() {
				closeAll()
			}
			_, _ = io.Copy(io.Discard, from)
		})
	}
	both.Wait()
}

func breakOff(ends []*net.TCPConn) {
	for _, end := range ends {
		if rand.IntN(2) == 0 {
			_ = end.SetLinger(0)
		}
		_ = end.Close()
	}
}

func TestSessionsResume(t *testing.T) {
	const breaks = 1000
	authority := certify(t, nil, "")
	for name, secure := range map[string]*tls.Config{"plain": nil, "TLS": config(certify(t, &authority, "127.0.0.1"), authority)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := bounded(t)
			client := openIn(t, openDomain(t, "tcp", fabric.RDM, fabric.DomainAttr{TLS: secure}), fabric.EndpointAttr{PeerTimeout: patience})
			server := openIn(t, openDomain(t, "tcp", fabric.RDM, fabric.DomainAttr{TLS: secure}), fabric.EndpointAttr{PeerTimeout: patience})
			relay := newBreaker(t, server.Name())
			ok(t, deliver(ctx, client, relay.name, nil))
			hello, err := server.Recv(ctx, nil, av.Any)
			ok(t, err)

			relay.armed.Store(true)
			enough := func() bool { return relay.breaks.Load() >= breaks }
			group, ctx := errgroup.WithContext(ctx)
			for _, s := range []*traffic{newTraffic(t, client, server, insert(t, client, relay.name)), newTraffic(t, server, client, hello.Source)} {
				group.Go(func() error { return s.post(ctx, enough) })
				group.Go(func() error { return s.audit(ctx) })
			}
			if err := group.Wait(); err != nil {
				t.Fatalf("after %d breaks: %v", relay.breaks.Load(), err)
			}
			relay.armed.Store(false)
			for _, ep := range []*fabric.Endpoint{client, server} {
				failures, _ := ep.TxCQ().Poll(make([]cq.Entry, 1))
				if s := ep.Stats(); s.Losses > 0 || s.Connects != 1 || failures > 0 {
					t.Errorf("the breaks have shown: %d entries, and %+v", failures, s)
				}
			}
			ok(t, errors.Join(client.Close(), server.Close()))
		})
	}
}

// traffic goes one way, so that any loss, repeat or change of order shows. Round n writes to a slot,
// sends a message that tells of it, and adds to a count.
type traffic struct {
	from, to     *fabric.Endpoint
	peer         av.Addr
	slots, count *fabric.Region
	free         chan struct{} // has room for each slot that has been checked
}

const trafficSlots = 8

func newTraffic(t *testing.T, from, to *fabric.Endpoint, peer av.Addr) *traffic {
	register := func(size int) *fabric.Region {
		r, err := to.Domain().Register(make([]byte, size), fabric.RegionAttr{RemoteRead: true, RemoteWrite: true})
		ok(t, err)
		return r
	}
	return &traffic{from, to, peer, register(trafficSlots * largest), register(8), make(chan struct{}, trafficSlots)}
}

func (l *traffic) post(ctx context.Context, enough func() bool) error {
	for n := 0; !enough(); n++ {
		select {
		case l.free <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		write := fabric.Op{
			Kind: fabric.OpWrite, Flags: fabric.NoCompletion, Peer: l.peer, Buf: message(1, n+1),
			Remote: l.slots.Remote(), Offset: uint64(n % trafficSlots * largest),
		}
		if err := errors.Join(l.from.Post(&write), l.from.Send(ctx, message(0, n), l.peer)); err != nil {
			return err
		}
		if n%3 == 0 {
			if old, err := fabric.FetchAdd(ctx, l.from, l.peer, l.count.Remote(), 0, uint64(3)); err != nil {
				return err
			} else if old != uint64(n) {
				return fmt.Errorf("in round %d the count was %d", n, old)
			}
		}
	}
	return l.from.Send(ctx, nil, l.peer)
}

func (l *traffic) audit(ctx context.Context) error {
	buf := make([]byte, largest)
	for n := 0; ; n++ {
		e, err := l.to.Recv(ctx, buf, av.Any)
		switch {
		case err != nil || e.Len == 0:
			return err
		case !bytes.Equal(e.Buf, message(0, n)):
			return fmt.Errorf("message %d is not what was sent", n)
		case !bytes.HasPrefix(l.slots.Bytes()[n%trafficSlots*largest:], message(1, n+1)):
			return fmt.Errorf("write %d is not there", n)
		}
		<-l.free
	}
}
