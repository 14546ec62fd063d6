//go:build verbs && cgo && linux

package verbs

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// These tests make Soft-RoCE do what cards do, and it does not.

func (n node) wantDenied(op fabric.Op) {
	n.t.Helper()
	if _, err := n.Do(n.ctx(), &op); !errors.Is(err, fabric.ErrAccess) {
		n.t.Errorf("the %v gave %v, want ErrAccess", op.Kind, err)
	}
}

// mlx5 gives a closed region's key to the next region.
func TestStaleRemoteUnderAReissuedKey(t *testing.T) {
	a, b := newNode(t, nil), newNode(t, nil)
	to, buf := a.reach(b), make([]byte, 64)
	closed, err := b.Domain().Register(buf, readWrite)
	check(t, err)
	stale, err := closed.Remote().MarshalBinary()
	check(t, errors.Join(err, closed.Close()))
	next, err := b.register(buf, readWrite).Remote().MarshalBinary()
	check(t, err)
	copy(stale[handleAt:][:4], next[handleAt:])
	var remote fabric.Remote
	check(t, remote.UnmarshalBinary(stale))
	a.wantDenied(fabric.Op{Kind: fabric.OpWrite, Buf: []byte{1}, Peer: to, Remote: reseal(t, remote, b.transport.salt)})
	if buf[0] != 0 {
		t.Error("the write has reached the next region")
	}
}

func TestPrivateRegionHasNoRemoteRights(t *testing.T) {
	a, b := newNode(t, nil), newNode(t, nil)
	to, secret := a.reach(b), b.alloc(64, fabric.RegionAttr{}).Bytes()
	raw, err := b.alloc(64, readWrite).Remote().MarshalBinary()
	check(t, err)
	b.frozen(func() {
		m := b.transport.regions.find(secret)
		_, addr, _ := m.Export()
		binary.LittleEndian.PutUint32(raw[handleAt:], m.own.RemoteKey)
		binary.LittleEndian.PutUint64(raw[addrAt:], addr)
	})
	var remote fabric.Remote
	check(t, remote.UnmarshalBinary(raw))
	a.wantDenied(fabric.Op{Kind: fabric.OpRead, Buf: make([]byte, 64), Peer: to, Remote: reseal(t, remote, b.transport.salt)})
}

func TestKeyDiesWithARegionThatIsInUse(t *testing.T) {
	const size = 64 << 10
	for _, kind := range []fabric.OpKind{fabric.OpSend, fabric.OpWrite} {
		owner, stopped, writer := newNode(t, nil), newNode(t, nil), newNode(t, nil)
		toStopped, toOwner, target := owner.reach(stopped), writer.reach(owner), stopped.alloc(size, readWrite)
		r, err := owner.Domain().Register(make([]byte, size), readWrite)
		check(t, err)
		buf, remote := r.Bytes(), r.Remote()
		stopped.post(fabric.Op{Kind: fabric.OpRecv, Buf: target.Bytes()})
		owner.do(fabric.Op{Kind: fabric.OpSend, Buf: buf, Peer: toStopped, Flags: fabric.Delivery}) // for credit
		stopped.frozen(func() {
			owner.post(fabric.Op{Kind: kind, Buf: buf, Peer: toStopped, Remote: target.Remote()})
			check(t, r.Close())
			writer.wantDenied(fabric.Op{Kind: fabric.OpWrite, Buf: []byte{1}, Peer: toOwner, Remote: remote})
		})
	}
}

// A packet that finds no buffer holds up all that follows it on the queue pair.
func TestCancelWhileThePeerHasNoBuffers(t *testing.T) {
	const size = 64 << 10
	hub, a := newNode(t, nil), newNode(t, nil)
	to := a.reach(hub)
	others, _ := a.endpoints(7, hub)
	target, local := hub.alloc(size, readWrite), a.alloc(size, fabric.RegionAttr{}).Bytes()
	hub.post(fabric.Op{Kind: fabric.OpRecv, Buf: target.Bytes()})
	a.do(fabric.Op{Kind: fabric.OpSend, Buf: local, Peer: to, Flags: fabric.Delivery}) // for credit
	hub.frozen(func() {
		for sent, ctx := 0, a.ctx(); sent < len(hub.transport.shared.buffers)+len(others); {
			check(t, ctx.Err())
			_, _ = a.RxCQ().Poll(nil)
			a.frozen(func() {
				for _, c := range a.transport.conns {
					if c.credits > 4 && c.send(packet.Control, nil, nil) {
						sent++
					}
					c.post()
				}
			})
		}
		a.until(func(*conn) bool { // until every buffer is taken
			hub.transport.collect()
			return len(hub.transport.early)+len(hub.transport.shared.spent) >= len(hub.transport.shared.buffers)
		})
		a.do(fabric.Op{Kind: fabric.OpSend, Peer: to})
		for _, kind := range []fabric.OpKind{fabric.OpWrite, fabric.OpRead, fabric.OpSend} {
			ctx, cancel := context.WithTimeout(a.ctx(), 100*time.Millisecond)
			_, err := a.Do(ctx, &fabric.Op{Kind: kind, Buf: local, Peer: to, Remote: target.Remote(), Flags: fabric.Delivery})
			if cancel(); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the %v gave %v, so the peer has buffers", kind, err)
			}
		}
	})
	if a.do(fabric.Op{Kind: fabric.OpSend, Peer: to, Flags: fabric.Delivery}); a.Stats().Losses != 0 {
		t.Error("the connection was reset")
	}
}

// A card may keep a shared buffer that it had begun to fill when its queue pair was destroyed.
func TestLostBuffersAreReplaced(t *testing.T) {
	hub, spoke := newNode(t, nil), newNode(t, nil)
	to := spoke.reach(hub)
	lost := 0
	for range 3 {
		hub.frozen(func() {
			spoke.frozen(func() {
				c := spoke.onlyConn()
				for range 8 {
					c.send(packet.Control, nil, nil)
				}
				c.post()
				c.credits += 8
			})
			spoke.until(func(c *conn) bool { return c.requests.Len() == 0 })
			hub.transport.collect()
			kept := hub.transport.early[:0]
			for _, done := range hub.transport.early {
				if done.ID()&receiveID != 0 && done.Len() == packet.HeaderLen {
					lost++
				} else {
					kept = append(kept, done)
				}
			}
			hub.transport.early = kept
		})
		spoke.do(fabric.Op{Kind: fabric.OpSend, Peer: to, Flags: fabric.Delivery})
	}
	hub.frozen(func() {
		tr := hub.transport
		check(t, tr.stockShared(1))
		if alive, wanted := len(tr.shared.buffers)-lost, tr.recvDepth+repostBatch; lost < 24 || alive < wanted {
			t.Errorf("%d buffers are left after %d were lost, and a link needs %d", alive, lost, wanted)
		}
	})
}

// A device may place two writes in any order, so a watched write's last byte leaves only when the rest has arrived.
func TestLastByteWaitsForTheRest(t *testing.T) {
	onDevices(t, func(t *testing.T, a, b node) {
		const size = 12 << 10
		a.reach(b)
		target := b.alloc(size, fabric.RegionAttr{RemoteWrite: true, Watch: true})
		a.until((*conn).clear)
		src := bytes.Repeat([]byte{1}, size)
		a.frozen(func() {
			c := a.onlyConn()
			piece := pieceOf(t, target.Remote())
			c.Put(&piece, src, false)
			for c.requests.Len() > 0 && len(a.transport.early) == 0 {
				a.transport.collect()
			}
			if got := target.Bytes(); got[size-1] != 0 {
				t.Error("the last byte was posted with the rest")
			}
			c.release() // the engine knows nothing of this write
			c.sink.Down(errors.New("the test reset it"))
		})
	})
}

func pieceOf(t *testing.T, r fabric.Remote) driver.Piece {
	b, err := r.MarshalBinary()
	check(t, err)
	le := binary.LittleEndian
	return driver.Piece{Remote: driver.Remote{
		Key: r.Key, Len: r.Len, Handle: le.Uint64(b[handleAt:]), Addr: le.Uint64(b[addrAt:]), Access: driver.Access(b[accessAt]),
	}}
}

// Soft-RoCE cannot be removed while it is open. The descriptors of a device that was removed behave like a pipe
// without a writer.
func TestRemovedDevice(t *testing.T) {
	for _, descriptor := range []func(*rdma.Domain) int{(*rdma.Domain).FD, (*rdma.Domain).HealthFD} {
		a, b := newNode(t, nil), newNode(t, nil)
		to, tr := a.reach(b), a.transport
		a.post(fabric.Op{Kind: fabric.OpRecv, Peer: to})
		a.frozen(func() {
			var pipe [2]int
			fd := descriptor(tr.domain)
			tr.events.Remove(fd)
			check(t, unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK))
			check(t, errors.Join(unix.Dup3(pipe[0], fd, unix.O_CLOEXEC), unix.Close(pipe[0]), unix.Close(pipe[1])))
			if fd == tr.domain.FD() {
				check(t, tr.events.Add(fd, unix.EPOLLIN, tr))
			} else {
				check(t, tr.events.Add(fd, unix.EPOLLIN, health{tr}))
			}
		})
		wantWords(t, a.awaitLoss(), tr.home.device+": the RDMA device was removed")
		wantWords(t, a.dialOnce(b), "the RDMA device was removed")
		a.frozen(func() {
			if tr.events.Poll() > 0 {
				t.Error("a descriptor is still ready, so the domain cannot sleep")
			}
		})
	}
}

func TestAckTimeout(t *testing.T) {
	want := func(code int) {
		t.Helper()
		a, b := newNode(t, nil), newNode(t, nil)
		a.reach(b)
		for _, n := range []node{a, b} {
			n.frozen(func() {
				if got, err := n.onlyConn().qp.AckTimeout(); got != code || err != nil {
					t.Errorf("the queue pair has %d (%v), want %d", got, err, code)
				}
			})
		}
	}
	want(22) // 8 tries of 17 s outlast patience
	t.Setenv(ackTimeoutSetting.Name, "21")
	want(21)
	t.Setenv(ackTimeoutSetting.Name, "32")
	wantWords(t, refusal(fabric.Hints{}), ackTimeoutSetting.Name)

	for peerTimeout, code := range map[time.Duration]int{time.Millisecond: 17, 10 * time.Second: 18, time.Minute: 21, time.Hour: 22} {
		if got := (tuning{}).ackTimeoutFor(peerTimeout); got != code {
			t.Errorf("a PeerTimeout of %v gives %d, want %d", peerTimeout, got, code)
		}
	}
}

// InfiniBand and RoCE give a reason, iWARP an errno, and irdma's that of a reset.
func TestEveryKindOfAbsentListener(t *testing.T) {
	for _, status := range []int{noListener, -int(unix.ECONNREFUSED), -int(unix.ECONNRESET)} {
		if err := eventFailure(rdma.Event{Kind: rdma.Rejected, Status: status}); !errors.Is(err, unix.ECONNREFUSED) {
			t.Errorf("status %d gives %v", status, err)
		}
	}
}
