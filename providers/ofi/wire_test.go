//go:build ofi && linux && cgo

package ofi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/providers/ofi/internal/libfabric"
)

// These tests have gofabric's own provider at one end, and C's at the other.

var wireSizes = []int{0, 1, 128, 129, 9000, 16360, 16361, 65537, 300_000, 5<<20 + 1}

const someData = 0xfedc_ba98_7654_3210

// wireTwin returns the provider of C that speaks tcp's protocol, which for RDM was "net" before 1.18.
func wireTwin(t *testing.T, kind fabric.EndpointType) string {
	t.Helper()
	must(t, libfabric.Load())
	if kind == fabric.RDM && libfabric.Before(1, 18) {
		return "ofi:net"
	}
	return "ofi:tcp"
}

func randomBytes(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8), byte(size >> 16)}).Read(b)
	return b
}

// eachWay runs test for each side as the one that dials, and then with each as the one that acts.
func eachWay(t *testing.T, kind fabric.EndpointType, test func(t *testing.T, from, to *end)) {
	t.Helper()
	twin := wireTwin(t, kind)
	for _, order := range [][2]string{{"tcp", twin}, {twin, "tcp"}} {
		t.Run(fmt.Sprintf("%v/%s dials", kind, order[0]), func(t *testing.T) {
			a, b := pair(t, kind, order[0], order[1])
			test(t, a, b)
			test(t, b, a)
			must(t, a.Close())
			must(t, b.Close())
		})
	}
}

func checkArrival(t *testing.T, got cq.Entry, sent fabric.Op) {
	t.Helper()
	hasData := got.Flags&cq.RemoteData != 0
	if !bytes.Equal(got.Buf, sent.Buf) || got.Tag != sent.Tag || got.Data != sent.Data || hasData != (sent.Flags&fabric.RemoteData != 0) {
		t.Fatalf("sent %d bytes with tag %#x and flags %v; got %d bytes (equal: %v) with tag %#x, flags %v and data %#x",
			len(sent.Buf), sent.Tag, sent.Flags, len(got.Buf), bytes.Equal(got.Buf, sent.Buf), got.Tag, got.Flags, got.Data)
	}
}

func exchange(t *testing.T, from, to *end, send, recv fabric.OpKind, tag uint64) {
	t.Helper()
	for _, size := range wireSizes {
		payload := randomBytes(size)
		for i, flags := range []fabric.Flags{0, fabric.RemoteData, fabric.Delivery, fabric.RemoteData | fabric.Delivery} {
			sent := fabric.Op{Kind: send, Flags: flags, Buf: payload, Tag: tag}
			if flags&fabric.RemoteData != 0 {
				sent.Data = someData
			}
			receive := fabric.Op{Kind: recv, Buf: make([]byte, size+1), Tag: tag &^ 0xff, Ignore: 0xff}
			if i%2 == 0 {
				to.post(receive)
				from.post(sent)
			} else {
				from.post(sent)
				to.post(receive)
			}
			checkArrival(t, to.succeeded(to.RxCQ()), sent)
			from.succeeded(from.TxCQ())
		}
	}
}

func exchangeTagged(t *testing.T, from, to *end) {
	t.Helper()
	exchange(t, from, to, fabric.OpSendTagged, fabric.OpRecvTagged, 0x7123_4567_89ab_cdef)
}

func TestWireMessages(t *testing.T) {
	for _, kind := range []fabric.EndpointType{fabric.RDM, fabric.MSG} {
		eachWay(t, kind, func(t *testing.T, from, to *end) { exchange(t, from, to, fabric.OpSend, fabric.OpRecv, 0) })
	}
}

func TestWireTags(t *testing.T) { eachWay(t, fabric.RDM, exchangeTagged) }

// TestWireRendezvous sets C to announce its larger tagged messages. Our handshake declines that, so it sends them whole.
func TestWireRendezvous(t *testing.T) {
	if !inFreshProcess(t, "FI_TCP_MAX_SAVED_SIZE=16384") {
		return
	}
	eachWay(t, fabric.RDM, exchangeTagged)
	t.Run("agreed", testAgreedRendezvous)
}

// testAgreedRendezvous covers the versions of C that can turn it on by accident.
func testAgreedRendezvous(t *testing.T) {
	ours, theirs := pair(t, fabric.RDM, "tcp", wireTwin(t, fabric.RDM))
	relay, firstOp := agreeingRelay(t, bare(ours.Name()))
	theirs.aimAt(relay)
	const count = 8
	message := func(i int) fabric.Op {
		return fabric.Op{Kind: fabric.OpSendTagged, Flags: fabric.RemoteData, Data: someData, Tag: uint64(i), Buf: randomBytes(100_000 + i)}
	}
	for i := range count {
		theirs.post(message(i))
	}
	for i := count - 1; i >= 0; i-- {
		checkArrival(t, ours.do(fabric.Op{Kind: fabric.OpRecvTagged, Tag: uint64(i), Buf: make([]byte, 200_000)}), message(i))
	}
	for range count {
		theirs.succeeded(theirs.TxCQ())
	}
	const readyToSend = 5
	if op := <-firstOp; (op == readyToSend) == libfabric.Before(1, 20) {
		t.Errorf("C libfabric %s began with operation %d", libfabric.Version(), op)
	}
	exchangeTagged(t, theirs, ours)
}

// agreeingRelay passes on one connection from C, and makes the accept agree to rendezvous. It reports the operation of
// C's first frame.
func agreeingRelay(t *testing.T, target string) (name string, firstOp <-chan byte) {
	t.Helper()
	const handshakeLen, versionAt, agreed, opAt = 40, 32, 0x81, 1
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", loopback)
	must(t, err)
	acceptor, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
	must(t, err)
	ops := make(chan byte, 1)
	pass := func(to, from net.Conn, size int, edit func([]byte)) {
		head := make([]byte, size)
		if _, err := io.ReadFull(from, head); err == nil {
			edit(head)
			_, _ = to.Write(head)
		}
	}
	// The wrappers keep io.Copy from splicing, whose pipes outlive the test.
	passRest := func(to io.Writer, from io.Reader) { _, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}) }
	var running sync.WaitGroup
	running.Go(func() {
		dialler, err := l.Accept()
		if err != nil {
			return
		}
		context.AfterFunc(t.Context(), func() { _ = dialler.Close() })
		pass(acceptor, dialler, handshakeLen, func([]byte) {})
		pass(dialler, acceptor, handshakeLen, func(accept []byte) { accept[versionAt] = agreed })
		running.Go(func() { passRest(dialler, acceptor) })
		pass(acceptor, dialler, opAt+1, func(frame []byte) { ops <- frame[opAt] })
		passRest(acceptor, dialler)
	})
	t.Cleanup(func() {
		_, _ = l.Close(), acceptor.Close()
		running.Wait()
	})
	return l.Addr().String(), ops
}

// expose returns a region, and the Remote that a C program would build from its key.
func expose(e *end, size int) (*fabric.Region, fabric.Remote) {
	e.t.Helper()
	r, err := e.Domain().Register(make([]byte, size), fabric.RegionAttr{RemoteRead: true, RemoteWrite: true})
	must(e.t, err)
	return r, fabric.Remote{Key: r.Remote().Key, Base: r.Remote().Base}
}

func TestWireRMA(t *testing.T) {
	for _, kind := range []fabric.EndpointType{fabric.RDM, fabric.MSG} {
		eachWay(t, kind, func(t *testing.T, from, to *end) {
			const offset = 3
			region, remote := expose(to, slices.Max(wireSizes)+offset)
			for _, size := range wireSizes {
				want, got := randomBytes(size), make([]byte, size)
				from.do(fabric.Op{Kind: fabric.OpWrite, Flags: fabric.RemoteData, Data: someData, Buf: want, Remote: remote, Offset: offset})
				if entry := to.succeeded(to.RxCQ()); entry.Flags != cq.RemoteWrite|cq.RemoteData || entry.Data != someData {
					t.Fatalf("the target's entry is %+v", entry)
				}
				from.do(fabric.Op{Kind: fabric.OpRead, Buf: got, Remote: remote, Offset: offset})
				if !bytes.Equal(region.Bytes()[offset:][:size], want) || !bytes.Equal(got, want) {
					t.Fatalf("%d bytes were written or read wrongly", size)
				}
				tell(to, from, "write again") // the race detector cannot see an order that only C keeps
			}
		})
	}
}

func TestWirePieces(t *testing.T) {
	for _, kind := range []fabric.EndpointType{fabric.RDM, fabric.MSG} {
		eachWay(t, kind, func(t *testing.T, from, to *end) {
			first, firstRemote := expose(to, 100_000)
			second, secondRemote := expose(to, 100)
			pieces := []fabric.Piece{
				{Remote: firstRemote, Offset: 30_000, Len: 70_000}, {Remote: secondRemote, Offset: 1, Len: 99},
				{Remote: firstRemote, Len: 5}, {Remote: secondRemote, Len: 1},
			}
			want, got := randomBytes(70_105), make([]byte, 70_105)
			from.do(fabric.Op{Kind: fabric.OpWrite, Buf: want, Pieces: pieces})
			from.do(fabric.Op{Kind: fabric.OpRead, Buf: got, Pieces: pieces})
			tell(from, to, "written")
			written := slices.Concat(first.Bytes()[30_000:], second.Bytes()[1:], first.Bytes()[:5], second.Bytes()[:1])
			if !bytes.Equal(written, want) || !bytes.Equal(got, want) {
				t.Fatalf("the write is right: %v; the read is right: %v", bytes.Equal(written, want), bytes.Equal(got, want))
			}
		})
	}
}

func TestWireCrossedDials(t *testing.T) {
	const rounds, count = 20, 10
	for round := range rounds {
		a, b := pair(t, fabric.RDM, "tcp", wireTwin(t, fabric.RDM))
		both := []*end{a, b}
		if round%2 == 1 {
			slices.Reverse(both)
		}
		for i := range count {
			for _, e := range both {
				e.post(fabric.Op{Kind: fabric.OpRecv, Buf: make([]byte, 1)})
				e.post(fabric.Op{Kind: fabric.OpSend, Buf: []byte{byte(i)}})
			}
		}
		for i := range count {
			for _, e := range both {
				e.succeeded(e.TxCQ())
				if entry := e.succeeded(e.RxCQ()); entry.Buf[0] != byte(i) || entry.Source != e.to {
					t.Fatalf("round %d: %s got %+v as message %d", round, e.Name(), entry, i)
				}
			}
		}
		must(t, errors.Join(a.Domain().Close(), b.Domain().Close()))
	}
}

func TestWireAtomicFailsLocally(t *testing.T) {
	for _, kind := range []fabric.EndpointType{fabric.RDM, fabric.MSG} {
		ours, theirs := pair(t, kind, "tcp", wireTwin(t, kind))
		region, remote := expose(theirs, 8)
		for range 2 { // on RDM, the first comes before the connection
			if _, err := fabric.FetchAdd(patient(t), ours.Endpoint, ours.to, remote, 0, uint64(1)); !errors.Is(err, fabric.ErrUnsupported) {
				t.Fatalf("%v: got %v, want ErrUnsupported", kind, err)
			}
			tell(ours, theirs, "the connection lasts")
		}
		if !bytes.Equal(region.Bytes(), make([]byte, 8)) {
			t.Errorf("%v: the region changed to %x", kind, region.Bytes())
		}
	}
}

func TestWireDatagrams(t *testing.T) {
	a, b := pair(t, fabric.DGRAM, "udp", "ofi:udp")
	if ours, theirs := a.Info().MaxMsgSize, b.Info().MaxMsgSize; ours != theirs {
		t.Errorf("MaxMsgSize is %d, and C's %d", ours, theirs)
	}
	for _, size := range []int{1, 100, a.Info().MaxMsgSize} {
		for _, way := range [][2]*end{{a, b}, {b, a}} {
			sent := fabric.Op{Kind: fabric.OpSend, Buf: randomBytes(size)}
			way[0].do(sent)
			entry := way[1].do(fabric.Op{Kind: fabric.OpRecv, Buf: make([]byte, 2000)})
			if checkArrival(t, entry, sent); entry.Source != way[1].to {
				t.Errorf("%s names the sender %v", way[1].Name(), entry.Source)
			}
		}
	}
}
