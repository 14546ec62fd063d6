//go:build verbs && cgo && linux

package verbs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/child"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

const lentLen = 2 * leastLoan

func reuse(b []byte) { copy(b, bytes.Repeat([]byte{0xEE}, len(b))) }

// sendAndRecall cancels a Send once that many loans are out, and overwrites its buffer. All of the message
// is with the link by then, so the call succeeds.
func (n node) sendAndRecall(buf []byte, to av.Addr, loans int) {
	n.t.Helper()
	ctx, cancel := context.WithCancel(n.ctx())
	defer cancel()
	returned := make(chan error, 1)
	go func() { returned <- n.Send(ctx, buf, to) }()
	n.until(func(c *conn) bool { return c.loans.Len() == loans })
	cancel()
	check(n.t, <-returned)
	reuse(buf)
}

func (n node) wantNothingLostOrLent() {
	n.t.Helper()
	n.until(func(c *conn) bool { return c.clear() && c.moved == nil })
	if losses := n.Stats().Losses; losses != 0 {
		n.t.Errorf("%d connections were lost", losses)
	}
}

// echo returns each message to its sender, until one is empty.
func echo(t *testing.T) {
	n := newNode(t, nil)
	inbox, target := n.alloc(lentLen, fabric.RegionAttr{}), n.alloc(lentLen, readWrite)
	remote, err := target.Remote().MarshalBinary()
	check(t, err)
	fmt.Printf("%s %x\n", n.Name(), remote)
	for {
		e, err := n.Recv(n.ctx(), inbox.Bytes(), av.Any)
		if check(t, err); e.Len == 0 {
			return
		}
		check(t, n.Send(n.ctx(), e.Buf, e.Source))
	}
}

func TestRecallFromAStoppedProcess(t *testing.T) {
	if isChild() {
		echo(t)
		return
	}
	a := newNode(t, nil)
	peer := child.New(t, []string{childMarker + "=1"}, child.Self(t), "-test.run=^"+t.Name()+"$")
	peer.Limit = patience
	var name string
	var marshalled []byte
	var remote fabric.Remote
	_, err := fmt.Sscanf(peer.Start().Line(), "%s %x", &name, &marshalled)
	check(t, errors.Join(err, remote.UnmarshalBinary(marshalled)))
	to, err := a.AV().Insert(a.ctx(), name)
	check(t, err)
	wantEcho := func(want []byte) {
		t.Helper()
		e, err := a.Recv(a.ctx(), make([]byte, lentLen), to)
		if check(t, err); !bytes.Equal(e.Buf, want) {
			t.Fatalf("a message of %d bytes came back as %d others", len(want), e.Len)
		}
	}
	lent := a.alloc(2*lentLen, fabric.RegionAttr{}).Bytes()
	first, second := lent[:lentLen], lent[lentLen:]
	a.do(fabric.Op{Kind: fabric.OpSend, Buf: scramble(first), Peer: to})
	wantEcho(first)

	for range 2 {
		a.wantNothingLostOrLent()
		peer.Signal(unix.SIGSTOP)
		check(t, unix.Waitid(unix.P_PID, peer.Pid(), nil, unix.WSTOPPED, nil))
		want := bytes.Clone(scramble(lent))
		a.post(fabric.Op{Kind: fabric.OpSend, Buf: first, Peer: to})
		a.sendAndRecall(second, to, 2)
		a.await(a.TxCQ(), 1) // its loan has moved too
		reuse(first)

		written, read := scramble(make([]byte, lentLen)), make([]byte, lentLen)
		a.do(fabric.Op{Kind: fabric.OpWrite, Buf: written, Peer: to, Remote: remote})
		if a.do(fabric.Op{Kind: fabric.OpRead, Buf: read, Peer: to, Remote: remote}); !bytes.Equal(read, written) {
			t.Error("the read does not give what was written")
		}
		a.post(fabric.Op{Kind: fabric.OpSend, Buf: []byte("after"), Peer: to})

		peer.Signal(unix.SIGCONT)
		wantEcho(want[:lentLen])
		wantEcho(want[lentLen:])
		wantEcho([]byte("after"))
		a.await(a.TxCQ(), 1)
	}
	a.wantNothingLostOrLent()
	a.do(fabric.Op{Kind: fabric.OpSend, Peer: to})
	if stdout, stderr, err := peer.Wait(); err != nil {
		t.Errorf("%v: %s%s", err, stdout, stderr)
	}
}

// The borrower is stopped between taking a loan from its completion queue and posting the reads. So when it goes
// on, those find the memory reused, and its region closed.
func TestReadsOfReusedMemoryAreDiscarded(t *testing.T) {
	onDevices(t, func(t *testing.T, a, b node) {
		a.frozen(func() { a.transport.lends = true })
		to := a.reach(b)
		for _, got := range [][]byte{make([]byte, lentLen), b.alloc(lentLen, fabric.RegionAttr{}).Bytes()} {
			source, err := a.Domain().Alloc(lentLen, fabric.RegionAttr{})
			check(t, err)
			b.post(fabric.Op{Kind: fabric.OpRecv, Buf: got})
			a.do(fabric.Op{Kind: fabric.OpSend, Buf: source.Bytes(), Peer: to, Flags: fabric.Delivery}) // for credit
			b.await(b.RxCQ(), 1)

			want := bytes.Clone(scramble(source.Bytes()))
			b.post(fabric.Op{Kind: fabric.OpRecv, Buf: got})
			b.frozen(func() {
				a.sendAndRecall(source.Bytes(), to, 1)
				check(t, source.Close())
				tr := b.transport
				tr.collect()
				i := slices.IndexFunc(tr.early, b.onlyConn().isMoved)
				if i < 0 {
					t.Fatal("the call returned before the peer had the Moved packet")
				}
				later := slices.Clone(tr.early[i:])
				tr.early = tr.early[:i]
				if tr.Poll(); b.onlyConn().borrowing.At(0).asked == 0 {
					t.Fatal("no read was posted")
				}
				tr.early = later
				tr.loop.Rearm()
			})
			if b.await(b.RxCQ(), 1); !bytes.Equal(got, want) {
				t.Errorf("the message has %d reused bytes", bytes.Count(got, []byte{0xEE}))
			}
			a.wantNothingLostOrLent()
		}
	})
}

func (c *conn) isMoved(done rdma.Completion) bool {
	if done.ID()&receiveID == 0 {
		return false
	}
	h, _, _ := packet.Decode(c.inbox.buffers[done.ID()&^receiveID].bytes[:done.Len()])
	return h.Kind == packet.Moved
}

// A read of a region with a counter is answered by its owner, with a loan.
func TestRegionClosesUnderAStoppedReader(t *testing.T) {
	a, b := newNode(t, nil), newNode(t, nil)
	to := b.reach(a)
	counter, err := a.Domain().OpenCounter()
	check(t, err)
	source, err := a.Domain().Register(scramble(make([]byte, lentLen)), fabric.RegionAttr{RemoteRead: true, ReadCounter: counter})
	check(t, err)
	memory := source.Bytes()
	want, got := bytes.Clone(memory), make([]byte, lentLen)
	a.frozen(func() {
		b.post(fabric.Op{Kind: fabric.OpRead, Buf: got, Peer: to, Remote: source.Remote()})
		_, _ = b.TxCQ().Poll(nil)
		b.transport.loop.Lock()
	})
	func() {
		defer b.transport.loop.Unlock()
		a.until(func(c *conn) bool { return c.loans.Len() == 1 })
		check(t, source.Close())
		reuse(memory)
	}()
	if b.await(b.TxCQ(), 1); !bytes.Equal(got, want) {
		t.Error("the read gave what was written after Close")
	}
	a.wantNothingLostOrLent()
}
