//go:build verbs && cgo && linux

package verbs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

var readWrite = fabric.RegionAttr{RemoteRead: true, RemoteWrite: true}

// await takes n entries, none of which may be a failure.
func (n node) await(q *cq.Queue, count int) {
	n.t.Helper()
	for entries, ctx := make([]cq.Entry, count), n.ctx(); len(entries) > 0; {
		got, err := q.Wait(ctx, entries)
		check(n.t, err)
		for _, e := range entries[:got] {
			check(n.t, e.Err)
		}
		entries = entries[got:]
	}
}

// onDevices runs test as the real device is, and as lesser ones would be.
func onDevices(t *testing.T, test func(t *testing.T, a, b node)) {
	for _, d := range []struct {
		name, setting, value string
		limit                func(*rdma.Device)
	}{
		{name: "as-it-is"},
		{name: "no-inline", setting: inlineSetting.Name, value: "0"},
		{name: "too-much-inline", setting: inlineSetting.Name, value: "65536"},
		{name: "traffic-class", setting: tosSetting.Name, value: "106"},
		{name: "iwarp-rules", limit: func(d *rdma.Device) { d.IWARP = true }},
		{name: "tiny", limit: func(d *rdma.Device) {
			d.MaxWork, d.MaxShared, d.MaxCompletions, d.MaxReadsIn, d.MaxReadsOut = leastDepth+1, 0, 64, 1, 1
			for i := range d.Ports {
				d.Ports[i].MaxMessage = 64 << 10
			}
		}},
	} {
		t.Run(d.name, func(t *testing.T) {
			if d.setting != "" {
				t.Setenv(d.setting, d.value)
			}
			test(t, newNode(t, d.limit), newNode(t, d.limit))
		})
	}
}

func TestEveryPathCarriesItsBytes(t *testing.T) {
	const inline = 256 - packet.HeaderLen - wire.ShortLen
	const fits = packet.Size - packet.HeaderLen
	sizes := []int{
		0, 1, inline, inline + 1, maxCoalesced, maxCoalesced + 1, wire.SmallPayload, wire.SmallPayload + 1,
		fits, fits + 1, maxChunk + 9000,
	}
	largest := slices.Max(sizes)
	collectGarbage(t)
	onDevices(t, func(t *testing.T, a, b node) {
		to := a.reach(b)
		target := b.alloc(largest+1, fabric.RegionAttr{RemoteRead: true, RemoteWrite: true, Watch: true})
		ours := [][]byte{make([]byte, largest), a.register(make([]byte, largest), fabric.RegionAttr{}).Bytes()}
		for _, size := range sizes {
			for _, local := range ours {
				local = local[:size]
				for _, theirs := range [][]byte{make([]byte, size), target.Bytes()[:size]} {
					b.post(fabric.Op{Kind: fabric.OpRecv, Buf: theirs})
					a.do(fabric.Op{Kind: fabric.OpSend, Buf: scramble(local), Peer: to})
					if b.await(b.RxCQ(), 1); !bytes.Equal(theirs, local) {
						t.Fatalf("a message of %d bytes differs", size)
					}
				}
				access := fabric.Op{Kind: fabric.OpWrite, Buf: scramble(local), Peer: to, Remote: target.Remote(), Offset: 1}
				if a.do(access); !bytes.Equal(target.Bytes()[1:][:size], local) {
					t.Fatalf("a write of %d bytes differs", size)
				}
				access.Kind, access.Buf = fabric.OpRead, scramble(local)
				if a.do(access); !bytes.Equal(target.Bytes()[1:][:size], local) {
					t.Fatalf("a read of %d bytes differs", size)
				}
			}
		}
	})
}

// Both ends flood each other with every kind of packet, so both run out of credits and of room.
func TestFloodsBothWays(t *testing.T) {
	const count = 150
	sizes := []int{1, 9000, 100, 40000, 50000, 8, 20000}
	onDevices(t, func(t *testing.T, a, b node) {
		type end struct {
			node
			to                     av.Addr
			sent, received, target *fabric.Region
		}
		total := 0
		for i := range count {
			total += sizes[i%len(sizes)]
		}
		ends := [2]end{{node: a, to: a.reach(b)}, {node: b, to: b.reach(a)}}
		for i := range ends {
			e := &ends[i]
			e.sent, e.received = e.alloc(total, fabric.RegionAttr{}), e.alloc(total, fabric.RegionAttr{})
			e.target = e.alloc(count, fabric.RegionAttr{RemoteWrite: true, Watch: true})
			scramble(e.sent.Bytes())
		}
		for i, at := 0, 0; i < count; i++ {
			size := sizes[i%len(sizes)]
			for j, e := range ends {
				e.post(fabric.Op{Kind: fabric.OpRecv, Buf: e.received.Bytes()[at:][:size]})
				e.post(fabric.Op{Kind: fabric.OpSend, Buf: e.sent.Bytes()[at:][:size], Peer: e.to})
				e.post(fabric.Op{Kind: fabric.OpWrite, Buf: e.sent.Bytes()[i:][:1], Peer: e.to, Remote: ends[1-j].target.Remote(), Offset: uint64(i)})
			}
			at += size
		}
		for j, e := range ends {
			peer := ends[1-j]
			e.await(e.TxCQ(), 2*count)
			peer.await(peer.RxCQ(), count)
			if !bytes.Equal(peer.received.Bytes(), e.sent.Bytes()) || !bytes.Equal(peer.target.Bytes(), e.sent.Bytes()[:count]) {
				t.Errorf("what end %d sent differs", j)
			}
		}
	})
}

func TestAccessesBetweenRegionsAreNotCopied(t *testing.T) {
	const size = 256 << 10
	a, b := newNode(t, nil), newNode(t, nil)
	to := a.reach(b)
	ours, theirs := a.alloc(size, fabric.RegionAttr{}), b.alloc(size, readWrite)
	copied := func(payload []byte) (found bool) {
		for _, n := range []node{a, b} {
			n.frozen(func() {
				for _, s := range slices.Concat(n.transport.staging.slabs, n.transport.shared.slabs) {
					found = found || bytes.Contains(s.mapping, payload[size-32:])
				}
			})
		}
		return found
	}
	send := func(payload []byte) {
		b.post(fabric.Op{Kind: fabric.OpRecv, Buf: theirs.Bytes()})
		a.do(fabric.Op{Kind: fabric.OpSend, Buf: payload, Peer: to})
		b.await(b.RxCQ(), 1)
	}
	for _, kind := range []fabric.OpKind{fabric.OpWrite, fabric.OpRead} {
		if a.do(fabric.Op{Kind: kind, Buf: scramble(ours.Bytes()), Peer: to, Remote: theirs.Remote()}); copied(ours.Bytes()) {
			t.Errorf("a %v between regions went through a buffer", kind)
		}
	}
	plain := scramble(make([]byte, size))
	if send(plain); !copied(plain) {
		t.Error("the search misses a message that must have been copied")
	}
}

func TestAccessNeedsNoTargetCPU(t *testing.T) { onDevices(t, testAccessNeedsNoTargetCPU) }

func testAccessNeedsNoTargetCPU(t *testing.T, a, b node) {
	to := a.reach(b)
	target := b.register(make([]byte, 100<<10), readWrite)
	written, read := scramble(make([]byte, 100<<10)), make([]byte, 100<<10)
	b.frozen(func() {
		a.do(fabric.Op{Kind: fabric.OpWrite, Buf: written, Peer: to, Remote: target.Remote()})
		a.do(fabric.Op{Kind: fabric.OpRead, Buf: read, Peer: to, Remote: target.Remote()})
	})
	if !bytes.Equal(read, written) {
		t.Error("the read does not give what was written")
	}
}

func TestWriteDoesNotOvertakeRead(t *testing.T) {
	const size = 1 << 20
	a, b := newNode(t, nil), newNode(t, nil)
	to := a.reach(b)
	target, read := b.alloc(size, readWrite), a.alloc(size, fabric.RegionAttr{})
	before := bytes.Clone(scramble(target.Bytes()))
	a.post(fabric.Op{Kind: fabric.OpRead, Buf: read.Bytes(), Peer: to, Remote: target.Remote(), Flags: fabric.More})
	a.post(fabric.Op{Kind: fabric.OpWrite, Buf: make([]byte, 64), Peer: to, Remote: target.Remote(), Offset: size - 64})
	if a.await(a.TxCQ(), 2); !bytes.Equal(read.Bytes(), before) {
		t.Error("the read saw the write that followed it")
	}
}

func TestRemoteOfAnotherDomainIsDenied(t *testing.T) {
	a, b, c := newNode(t, nil), newNode(t, nil), newNode(t, nil)
	to := a.reach(b)
	_, err := a.Do(a.ctx(), &fabric.Op{Kind: fabric.OpWrite, Buf: []byte{1}, Peer: to, Remote: c.alloc(8, readWrite).Remote()})
	if !errors.Is(err, fabric.ErrAccess) || a.Stats().Losses != 0 {
		t.Errorf("got %v and %d lost connections, want ErrAccess and none", err, a.Stats().Losses)
	}
}

// The device must refuse even an initiator that makes up a valid Remote.
func TestExportedKeyAllowsNoMoreThanTheRegion(t *testing.T) {
	a, b := newNode(t, nil), newNode(t, nil)
	to := a.reach(b)
	secret := b.alloc(64, fabric.RegionAttr{RemoteWrite: true})
	scramble(secret.Bytes())
	forged := reseal(t, secret.Remote(), b.transport.salt)
	stolen := make([]byte, 64)
	_, err := a.Do(a.ctx(), &fabric.Op{Kind: fabric.OpRead, Buf: stolen, Peer: to, Remote: forged})
	if !errors.Is(err, fabric.ErrAccess) || !strings.Contains(err.Error(), "adapter") || bytes.Equal(stolen, secret.Bytes()) {
		t.Errorf("got %v, want the adapter's ErrAccess", err)
	}
}

func TestReadOnlyMappingIsASource(t *testing.T) {
	const size = 64 << 10
	a, b := newNode(t, nil), newNode(t, nil)
	to := a.reach(b)
	mapping, err := mapMemory(size)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Munmap(mapping)) })
	check(t, unix.Mprotect(scramble(mapping), unix.PROT_READ))
	if _, err := a.Domain().Register(mapping, readWrite); !errors.Is(err, fabric.ErrInvalid) {
		t.Errorf("registering it for writes gave %v", err)
	}
	a.register(mapping, fabric.RegionAttr{RemoteRead: true})
	got := make([]byte, size)
	a.do(fabric.Op{Kind: fabric.OpSend, Buf: mapping, Peer: to})
	if b.do(fabric.Op{Kind: fabric.OpRecv, Buf: got}); !bytes.Equal(got, mapping) {
		t.Error("the message differs")
	}
}

// endpoints opens more endpoints in n's domain, each connected to peer.
func (n node) endpoints(count int, peer node) (all []node, to []av.Addr) {
	for range count {
		ep, err := n.Domain().OpenEndpoint(fabric.EndpointAttr{PeerTimeout: patience})
		check(n.t, err)
		all = append(all, node{ep, n.t, n.transport})
		to = append(to, all[len(all)-1].reach(peer))
	}
	return all, to
}

func TestManyPeersOutrunTheSharedQueue(t *testing.T) {
	const peers, each = 40, 12
	hub, spokes := newNode(t, nil), newNode(t, nil)
	before := pinnedKiB()
	senders, to := spokes.endpoints(peers, hub)
	if grown := (pinnedKiB() - before) / (2 * peers); grown > 128 {
		t.Errorf("each connection has locked %d KiB", grown)
	}
	payload := scramble(make([]byte, 100))
	hub.frozen(func() {
		if buffers, queues := len(hub.transport.shared.buffers), len(hub.transport.queues); buffers >= peers*each || queues < 2 {
			t.Fatalf("%d buffers and %d completion queues put nothing to the test", buffers, queues)
		}
		for i := range each {
			for j, s := range senders {
				s.post(fabric.Op{Kind: fabric.OpSendTagged, Buf: payload, Peer: to[j], Tag: uint64(j), Data: uint64(i), Flags: fabric.RemoteData})
				_, _ = s.TxCQ().Poll(make([]cq.Entry, 1)) // so that each is a packet
			}
		}
		time.Sleep(100 * time.Millisecond) // many times the 7 retries that are the most short of forever
	})
	for j := range senders {
		for i := range each {
			e, err := hub.Do(hub.ctx(), &fabric.Op{Kind: fabric.OpRecvTagged, Buf: make([]byte, 100), Tag: uint64(j)})
			if err != nil || e.Data != uint64(i) || !bytes.Equal(e.Buf, payload) {
				t.Fatalf("message %d of peer %d: got number %d, %v", i, j, e.Data, err)
			}
		}
	}
}

func TestLinksTakeTurnsAtOneStagingBuffer(t *testing.T) {
	hub, spokes := newNode(t, nil), newNode(t, nil)
	senders, to := spokes.endpoints(6, hub)
	spokes.frozen(func() {
		s := &spokes.transport.staging
		s.full, s.free = true, s.free[:1]
	})
	payload := scramble(make([]byte, 4*packet.Size))
	for j, s := range senders {
		s.post(fabric.Op{Kind: fabric.OpSend, Buf: payload, Peer: to[j]})
	}
	for range senders {
		got := make([]byte, len(payload))
		if hub.do(fabric.Op{Kind: fabric.OpRecv, Buf: got}); !bytes.Equal(got, payload) {
			t.Error("a message differs")
		}
	}
}

// onlyConn needs the lock.
func (n node) onlyConn() (c *conn) {
	for _, c = range n.transport.conns {
		return c
	}
	n.t.Fatal("there is no connection")
	return nil
}

func TestResetsLoseNoSharedBuffer(t *testing.T) {
	hub := newNode(t, nil)
	for range 3 {
		spoke := newNode(t, nil)
		to := spoke.reach(hub)
		hub.frozen(func() {
			spoke.post(fabric.Op{Kind: fabric.OpSend, Buf: make([]byte, 300<<10), Peer: to})
			c := hub.onlyConn()
			c.release()
			c.sink.Down(errors.New("the test reset it"))
		})
		_ = spoke.Domain().Close()
	}
	spoke := newNode(t, nil)
	to := spoke.reach(hub)
	payload := bytes.Repeat([]byte{0xA5}, 4<<20)
	hub.post(fabric.Op{Kind: fabric.OpRecv, Buf: make([]byte, len(payload))})
	spoke.do(fabric.Op{Kind: fabric.OpSend, Buf: payload, Peer: to, Flags: fabric.Delivery})
	hub.frozen(func() {
		for i, b := range hub.transport.shared.buffers {
			if b.bytes[100] != 0xA5 {
				t.Errorf("buffer %d is no longer in use", i)
			}
		}
	})
}

func TestBadPacketsEndOnlyTheirLink(t *testing.T) {
	type bad struct {
		kind packet.Kind
		body []byte
	}
	hub, spoke := newNode(t, nil), newNode(t, nil)
	for name, packets := range map[string][]bad{
		"unknown kind":    {{kind: 99}},
		"second greeting": {{kind: packet.Greeting, body: make([]byte, packet.SaltLen)}},
		"no frame":        {{kind: packet.Data, body: bytes.Repeat([]byte{0xFF}, 64)}},
		"empty data":      {{kind: packet.Data}},
	} {
		spoke.reach(hub)
		hub.frozen(func() { // so that it sees them all before it acts on one
			spoke.frozen(func() {
				out := spoke.onlyConn()
				for _, p := range packets {
					if !out.send(p.kind, p.body, nil) {
						t.Fatal("the link is full")
					}
				}
				out.post()
			})
			spoke.until(func(c *conn) bool { return c.requests.Len() == 0 })
		})
		if err := hub.awaitLoss(); !strings.Contains(err.Error(), "broke the protocol") {
			t.Errorf("%s: got %v", name, err)
		}
		_ = spoke.awaitLoss()
	}
}

// until makes progress until something is true of n's only link.
func (n node) until(is func(*conn) bool) {
	n.t.Helper()
	for ctx, done := n.ctx(), false; !done; runtime.Gosched() {
		check(n.t, ctx.Err())
		_, _ = n.RxCQ().Poll(nil)
		n.frozen(func() { done = is(n.onlyConn()) })
	}
}

func TestIdentify(t *testing.T) {
	a, b := newNode(t, nil), newNode(t, nil)
	a.reach(b)
	b.frozen(func() {
		for name, verified := range map[string]bool{a.Name(): true, "verbs://192.0.2.1:7": false} {
			if id, err := b.onlyConn().Identify(name); err != nil || id.Name != name || id.Verified != verified {
				t.Errorf("%s is taken for %+v, %v", name, id, err)
			}
		}
		for _, name := range []string{"", "tcp://192.0.2.1:7", "verbs://192.0.2.1:0", "verbs://0.0.0.0:7", "verbs://127.0.0.1:7"} {
			if _, err := b.onlyConn().Identify(name); !wire.IsViolation(err) {
				t.Errorf("%q gave %v", name, err)
			}
		}
	})
}

func (n node) awaitLoss() error {
	for ctx := n.ctx(); ; {
		e, err := n.EQ().Wait(ctx)
		if check(n.t, err); e.Err != nil {
			return e.Err
		}
	}
}

func TestNoAllocationPerMessage(t *testing.T) {
	a, b := newNode(t, nil), newNode(t, nil)
	to, ctx := a.reach(b), a.ctx()
	const size = 2 * packet.Size
	target, own := b.alloc(size, readWrite), a.alloc(size, fabric.RegionAttr{})
	for _, buf := range [][]byte{make([]byte, 64), make([]byte, size), own.Bytes()} {
		if allocs := testing.AllocsPerRun(100, func() {
			b.post(fabric.Op{Kind: fabric.OpRecv, Buf: target.Bytes(), Flags: fabric.NoCompletion})
			for _, kind := range [...]fabric.OpKind{fabric.OpSend, fabric.OpWrite, fabric.OpRead} {
				op := fabric.Op{Kind: kind, Buf: buf, Peer: to, Flags: fabric.Delivery, Remote: target.Remote()}
				if _, err := a.Do(ctx, &op); err != nil {
					t.Fatal(err)
				}
			}
		}); allocs > 0 {
			t.Errorf("%v allocations for each round with %d bytes", allocs, len(buf))
		}
	}
}

func TestCloseReleasesPinsUnderTraffic(t *testing.T) {
	discover(t, fabric.Hints{})
	before := pinnedKiB()
	a, b := newNode(t, nil), newNode(t, nil)
	to := a.reach(b)
	buf := make([]byte, 2<<20)
	pinned := weak.Make(&buf[0])
	region, err := a.Domain().Register(buf, fabric.RegionAttr{RemoteWrite: true})
	check(t, err)
	b.frozen(func() {
		a.post(fabric.Op{Kind: fabric.OpSend, Buf: buf, Peer: to})
		check(t, region.Close())
		a.frozen(func() { a.onlyConn().fail(errors.New("the test reset it")) })
		_ = a.awaitLoss()
	})
	_ = a.Domain().Close()
	_ = b.Domain().Close()
	if runtime.GC(); pinned.Value() != nil {
		t.Error("the region's memory is still held")
	}
	if after := pinnedKiB(); after != before {
		t.Errorf("%d KiB were locked before, and %d after", before, after)
	}
}

// These are places in a marshalled Remote.
const accessAt, handleAt, addrAt = 1, 26, 34

// reseal returns r with every right, and the checksum to match.
func reseal(t *testing.T, r fabric.Remote, salt uint64) fabric.Remote {
	b, err := r.MarshalBinary()
	check(t, err)
	le := binary.LittleEndian
	b[accessAt] |= byte(driver.RemoteRead | driver.RemoteWrite)
	le.PutUint64(b[handleAt:], new(packet.Sealer).Handle(&driver.Remote{
		Key: r.Key, Len: r.Len, Handle: le.Uint64(b[handleAt:]), Addr: le.Uint64(b[addrAt:]), Access: driver.Access(b[accessAt]),
	}, salt))
	check(t, r.UnmarshalBinary(b))
	return r
}
