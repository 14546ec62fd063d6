package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing/synctest"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

// world is one run of a scenario. Its steps run on one goroutine; blocking calls and the readers of
// queues have their own.
type world struct {
	scenario
	network *memlink.Network
	start   time.Time
	seated  []*node // the latest in each seat
	calls   sync.WaitGroup

	mu        sync.Mutex // guards the rest, and the nodes and operations
	nodes     []*node
	ops       []*operation
	clock     int  // orders what the model knows
	disturbed bool // something has happened that may fail operations
	fetched   map[fetch]bool
	plain     map[int]*operation // messages, by length
	trace     []string
	failures  []string
}

// node is one life of an endpoint.
type node struct {
	seat
	label, name string
	host        *memlink.Host
	fabric      *fabric.Fabric
	ep          *fabric.Endpoint
	addrs       map[string]av.Addr
	sources     map[string]av.Addr // of the last message from each name
	readers     sync.WaitGroup
	toldAt      []int // when it has been given errors, by world.clock

	region    *fabric.Region
	remote    fabric.Remote
	memory    []byte // the region's, or once that is closed, a copy
	abandoned []byte // the region's, once it is closed
	nextSlot  int
	revoking  bool

	leaving, gone bool
	killed        bool
	verdict       error // of Shutdown
}

// A region has a counter, bytes to read, and then a slot for each write.
const (
	counterSize = 8
	slotsStart  = counterSize + 70_000
	regionSize  = 400_000
)

func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%12v  ", time.Since(w.start))+fmt.Sprintf(format, args...))
}

func (w *world) failf(format string, args ...any) {
	w.failures = append(w.failures, fmt.Sprintf(format, args...))
	w.logf("FAILURE: "+format, args...)
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// Write puts the engine's log in the trace.
func (w *world) Write(line []byte) (int, error) {
	_, message, _ := bytes.Cut(line, []byte("msg="))
	w.locked(func() { w.logf("  %s", bytes.TrimSpace(message)) })
	return len(line), nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (w *world) run() {
	w.network, w.start, w.fetched = memlink.New(w.Faults), time.Now(), make(map[fetch]bool)
	w.plain = make(map[int]*operation)
	defer w.network.Close()
	if w.MSG {
		w.connectPair()
	} else {
		for i := range w.Seats {
			w.seated = append(w.seated, w.open(i))
		}
	}
	for _, s := range w.Steps {
		w.take(s)
	}
	w.finish()
}

func seatName(i int) string { return string(rune('a' + i)) }

func (w *world) newNode(i int, t fabric.EndpointType) (*node, *fabric.Domain, fabric.EndpointAttr) {
	n := &node{seat: w.Seats[i], name: "mem://" + seatName(i), host: w.network.NewHost(), addrs: make(map[string]av.Addr)}
	n.sources = make(map[string]av.Addr)
	n.label = fmt.Sprint(seatName(i), len(w.nodes))
	infos := must(fabric.GetInfo(context.Background(), fabric.Hints{Provider: memlink.Provider, Type: t, Domain: n.host.Domain(), Source: seatName(i)}))
	n.fabric = must(fabric.OpenFabric(infos[0]))
	d := must(n.fabric.OpenDomain(fabric.DomainAttr{Logger: slog.New(slog.NewTextHandler(w, nil)).With("at", n.label)}))
	n.memory, n.nextSlot = make([]byte, regionSize), slotsStart
	copy(n.memory[counterSize:], pattern(0, slotsStart-counterSize))
	n.region = must(d.Register(n.memory, fabric.RegionAttr{RemoteRead: true, RemoteWrite: true}))
	n.remote = n.region.Remote()
	w.locked(func() { w.nodes = append(w.nodes, n) })
	return n, d, fabric.EndpointAttr{
		TxCQ: must(d.OpenCQ(cq.Attr{Size: n.CQSize})), RxCQ: must(d.OpenCQ(cq.Attr{Size: n.CQSize})),
		PeerTimeout: w.PeerTimeout, NoGather: n.NoGather, TxDepth: n.TxDepth, RxDepth: n.RxDepth,
		PeerBytes: n.PeerBytes, PeerEnvelopes: n.PeerEnvelopes, MaxKeptBytes: n.MaxKeptBytes,
	}
}

func (w *world) open(i int) *node {
	n, d, attr := w.newNode(i, fabric.RDM)
	n.ep = must(d.OpenEndpoint(attr))
	if !n.Stranger {
		for j := range w.Seats {
			w.addr(n, "mem://"+seatName(j))
		}
	}
	if !n.Lazy {
		w.startReaders(n)
	}
	return n
}

func (w *world) connectPair() {
	ctx := context.Background()
	server, serverDomain, serverAttr := w.newNode(0, fabric.MSG)
	client, clientDomain, clientAttr := w.newNode(1, fabric.MSG)
	listener := must(server.fabric.Listen(fabric.ListenAttr{}))
	w.calls.Go(func() { server.ep = must(serverDomain.Accept(must(listener.Next(ctx)), nil, serverAttr)) })
	ep, _, err := clientDomain.Dial(ctx, listener.Name(), nil, clientAttr)
	client.ep = must(ep, err)
	w.calls.Wait()
	w.seated = []*node{server, client}
	for _, n := range w.seated {
		if !n.Lazy {
			w.startReaders(n)
		}
	}
}

func (w *world) addr(n *node, name string) av.Addr {
	if _, inserted := n.addrs[name]; !inserted && !w.MSG && name != "" {
		n.addrs[name] = must(n.ep.AV().Insert(context.Background(), name))
	}
	return n.addrs[name]
}

func (w *world) startReaders(n *node) {
	for _, q := range []*cq.Queue{n.ep.TxCQ(), n.ep.RxCQ()} {
		n.readers.Go(func() {
			var entries [4]cq.Entry
			for {
				count, err := q.Wait(context.Background(), entries[:])
				if err != nil {
					return
				}
				w.onEntries(n, entries[:count])
			}
		})
	}
}

func (w *world) reap(n *node) {
	var entries [4]cq.Entry
	for _, q := range []*cq.Queue{n.ep.TxCQ(), n.ep.RxCQ()} {
		for count, _ := q.Poll(entries[:]); count > 0; count, _ = q.Poll(entries[:]) {
			w.onEntries(n, entries[:count])
		}
	}
}

// pause lets time pass, and returns with every other goroutine blocked.
func pause(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) hasGone(n *node) (gone bool) {
	w.locked(func() { gone = n.gone })
	return gone
}

func (w *world) take(s step) {
	at := s.At % len(w.seated)
	if w.hasGone(w.seated[at]) && !w.MSG && s.Variant%2 == 0 {
		w.disturb(step{Action: restart}, at, w.seated[at])
	}
	n, peer := w.seated[at], w.seated[s.Peer%len(w.seated)]
	if w.MSG {
		peer = w.seated[1-at]
	}
	if n.leaving && s.Action != wait && s.Action != restart {
		return
	}
	switch s.Action {
	case wait:
		pause(s.Time)
	case send, receive, write, read, add, peek:
		if s.Size > 8193 {
			s.Repeat = min(s.Repeat, 7)
		}
		for range s.Repeat {
			w.post(w.newOperation(s, n, peer))
		}
	case cancel:
		w.cancel(n, s.Variant)
	case hiccup:
		if w.Faults.Resume && !w.MSG {
			w.locked(func() { w.logf("%s: its links to %s break", n.label, peer.label) })
			n.host.Cut(peer.host, time.Duration(s.Variant%2)*w.PeerTimeout/20)
		}
	case reap:
		if n.Lazy {
			w.reap(n)
		}
	default:
		w.disturb(s, at, peer)
	}
	if synctest.Wait(); !s.Hurry {
		pause(w.Faults.Delay + 3*time.Microsecond)
	}
	w.checkCaps()
}

func (w *world) disturb(s step, at int, peer *node) {
	n := w.seated[at]
	w.locked(func() {
		w.disturbed = true
		w.logf("%s: %s (peer %s, variant %d, %v)", n.label, s.Action, peer.label, s.Variant, s.Time)
	})
	switch s.Action {
	case cut:
		n.host.Cut(peer.host, time.Duration(s.Variant%2)*time.Hour)
	case silence:
		n.host.Silence(s.Time)
	case remove:
		name := nameOf(peer, s.Alias)
		if a, inserted := n.addrs[name]; inserted {
			delete(n.addrs, name)
			must(0, n.ep.AV().Remove(a))
		}
	case closeRegion:
		if !n.revoking {
			n.revoking = true
			w.calls.Go(func() { w.closeRegion(n) })
		}
	case shutDown:
		w.leave(n, s.Time)
	default:
		if !n.leaving || s.Action == restart && !w.hasGone(n) {
			n.killed = true
			n.host.Kill(s.Variant%2 == 1)
			w.leave(n, 0)
		}
		if s.Action == restart && !w.MSG {
			synctest.Wait()
			w.seated[at] = w.open(at)
		}
	}
}

// closeRegion takes the memory back, and spoils it for any peer that still reads it.
func (w *world) closeRegion(n *node) {
	start := time.Now()
	must(0, n.region.Close())
	w.locked(func() {
		w.checkPrompt("the region's Close", start)
		n.abandoned, n.memory = n.memory, bytes.Clone(n.memory)
		poison(n.abandoned)
	})
}

// leave shuts n down, and reads what it still holds, so that the model sees all that ever arrived.
func (w *world) leave(n *node, limit time.Duration) {
	if n.leaving {
		return
	}
	n.leaving = true
	if limit == 0 {
		limit = w.PeerTimeout
	}
	w.calls.Go(func() {
		ctx, stop := context.WithTimeout(context.Background(), limit)
		defer stop()
		verdict := n.ep.Shutdown(ctx)
		w.locked(func() {
			n.verdict = verdict
			w.logf("%s has shut down: %v", n.label, verdict)
		})
		time.Sleep(time.Nanosecond) // the readers see the last entries first
		if n.Lazy {
			w.reap(n)
		}
		w.drain(n)
		err := n.fabric.Close()
		n.readers.Wait()
		w.locked(func() {
			if n.gone = true; (err == nil) != (verdict == nil) {
				w.failf("%s: Shutdown said %v, and Close %v", n.label, verdict, err)
			}
		})
	})
}

// drain receives every message that n holds or is offered, and returns their number.
func (w *world) drain(n *node) (count int) {
	for _, op := range w.unredeemedClaims(n) {
		_ = w.do(w.redeem(op, step{Size: largest, Time: w.PeerTimeout}))
		count++
	}
	for _, tag := range []int{0, anyTag} {
		for n.ep.Stats().KeptMessages > 0 {
			op := w.newOperation(step{Action: receive, Tag: tag, Size: largest, Time: w.PeerTimeout / 2, Blocking: true}, n, nil)
			if err := w.do(op); err != nil && !errors.Is(err, fabric.ErrTruncated) {
				break
			}
			count++
		}
	}
	return count
}

// finish mends the network, and expects all that was begun to end and all that is left to work.
func (w *world) finish() {
	var living []*node
	for _, n := range w.seated {
		if !n.leaving {
			living = append(living, n)
			if n.Lazy {
				n.Lazy = false
				w.startReaders(n)
			}
		}
	}
	pause(longestSilence + 3*w.PeerTimeout)
	w.locked(w.checkSendFirst)
	for _, n := range living {
		w.withdrawReceives(n)
	}
	for quiet := 0; quiet < 2; quiet++ {
		for _, n := range living {
			if w.drain(n) > 0 {
				quiet = -1
			}
		}
		pause(2 * w.PeerTimeout)
	}
	w.locked(w.checkNothingStuck)
	if !w.MSG {
		w.checkRecovery(living)
	}
	for i, n := range living {
		w.leave(n, 0)
		pause(time.Duration(w.Faults.Seed>>i%3) * w.Faults.Delay)
	}
	pause(3 * w.PeerTimeout)
	w.locked(w.checkOutcome)
}
