package tcp_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/tcp/internal/cwire"
)

func TestBigEndianPeer(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	m := dialMock(t, e)
	m.frames = cwire.NewFrames(true)
	request := requestOfC(1, 7)
	slices.Reverse(request[24:32])
	m.write(request)
	if answer := m.control(); answer.Type != cwire.Accept || answer.Native || len(answer.Data) != 8 || answer.Data[0] != 0 {
		t.Fatalf("the answer is %+v", answer)
	}
	m.send(wire.Header{Kind: wire.Message, Flags: wire.Tagged | wire.WantAck, Tag: 0x0102}, "ping")
	got := must(e.Do(bounded(t), &fabric.Op{Kind: fabric.OpRecvTagged, Tag: 0x0102, MaxAlloc: 9}))(t)
	if string(got.Buf) != "ping" || got.Source.String() != "tcp://127.0.0.1:1" {
		t.Errorf("received %q from %v", got.Buf, got.Source)
	}
	must(e.Do(bounded(t), &fabric.Op{Kind: fabric.OpSendTagged, Peer: got.Source, Tag: 3, Buf: []byte("pong")}))(t)
	if h, _ := m.receive(); h.Kind != wire.Ack {
		t.Errorf("the first frame is %+v", h)
	}
	if h, payload := m.receive(); h.Tag != 3 || payload != "pong" {
		t.Errorf("the reply is %+v %q", h, payload)
	}
}

func TestFramesMayArriveByteByByte(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	m := dialMock(t, e)
	b := make([]byte, cwire.MaxHeaderLen)
	b = b[:m.frames.Encode(&wire.Header{Kind: wire.Message, Flags: wire.HasData, Size: 5, Data: 77}, b)]
	for _, next := range slices.Concat(requestOfC(1, 7), b, []byte("hello")) {
		m.write([]byte{next})
		must(e.RxCQ().Poll(nil))(t)
	}
	if got := must(e.Recv(bounded(t), make([]byte, 9), av.Any))(t); string(got.Buf) != "hello" || got.Data != 77 {
		t.Errorf("received %+v", got)
	}
}

func TestPeerOfCBeyondItsCreditIsNotRead(t *testing.T) {
	const allowed, sent = 3, 40
	e := open(t, fabric.EndpointAttr{PeerEnvelopes: allowed})
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	for i := range sent {
		m.send(wire.Header{Kind: wire.Message, Flags: wire.WantAck}, fmt.Sprint(i))
	}
	for range allowed {
		m.receive()
	}
	for i := range sent {
		if kept := e.Stats().KeptMessages; kept > allowed {
			t.Fatalf("%d messages are kept", kept)
		}
		if got := must(e.Recv(bounded(t), make([]byte, 9), av.Any))(t); string(got.Buf) != fmt.Sprint(i) {
			t.Fatalf("message %d is %q", i, got.Buf)
		}
	}
}

func TestCloseHearsACPeerThatIsNotRead(t *testing.T) {
	e := open(t, fabric.EndpointAttr{PeerEnvelopes: 1})
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	for range 4 {
		m.send(wire.Header{Kind: wire.Message}, "unwanted")
	}
	must(0, e.Send(bounded(t), nil, must(e.Recv(bounded(t), make([]byte, 9), av.Any))(t).Source))(t)
	closed := make(chan error)
	go func() { closed <- e.Close() }()
	m.receive()
	m.wantHangUp()
	_ = m.conn.Close()
	must(0, <-closed)(t)
}

func TestAbsurdLengthFromCAllocatesNothing(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	m.send(wire.Header{Kind: wire.Message}, "first")
	b := make([]byte, cwire.MaxHeaderLen)
	m.write(b[:m.frames.Encode(&wire.Header{Kind: wire.Message, Size: 1 << 60}, b)])
	from := must(e.Recv(bounded(t), make([]byte, 9), av.Any))(t).Source
	must(0, e.PostRecv(make([]byte, 9), from, nil))(t)
	_ = m.conn.Close()
	var got [1]cq.Entry
	must(e.RxCQ().Wait(bounded(t), got[:]))(t)
	wantError(t, got[0].Err, fabric.ErrUnreachable, "127.0.0.1:1")
}

func TestAbsurdLengthWithinAnUnlimitedCredit(t *testing.T) {
	e := open(t, fabric.EndpointAttr{PeerBytes: math.MaxInt, MaxKeptBytes: math.MaxInt})
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	b := make([]byte, 2*cwire.MaxHeaderLen)
	n := m.frames.Encode(&wire.Header{Kind: wire.Message}, b)
	m.write(b[:n+m.frames.Encode(&wire.Header{Kind: wire.Message, Size: 1 << 60}, b[n:])]) // so that one read has both
	must(e.Recv(bounded(t), nil, av.Any))(t)
	if kept := e.Stats().KeptBytes; kept != 0 {
		t.Errorf("%d bytes are kept", kept)
	}
}

func TestAbsurdLengthWithinAnUnlimitedMaxAlloc(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	must(0, e.Post(&fabric.Op{Kind: fabric.OpRecv, MaxAlloc: math.MaxInt}))(t)
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	b := make([]byte, cwire.MaxHeaderLen)
	m.write(b[:m.frames.Encode(&wire.Header{Kind: wire.Message, Size: 1 << 60}, b)])
	_ = m.conn.Close()
	var got [1]cq.Entry
	if must(e.RxCQ().Wait(bounded(t), got[:]))(t); !errors.Is(got[0].Err, fabric.ErrTruncated) || len(got[0].Buf) != 0 {
		t.Errorf("received %+v", got[0])
	}
	must(e.EQ().Wait(bounded(t)))(t)
	must(0, e.Post(&fabric.Op{Kind: fabric.OpRecv, MaxAlloc: math.MaxInt}))(t)
	m = dialMock(t, e)
	m.connectAsC(1, 8)
	m.send(wire.Header{Kind: wire.Message}, "next")
	if must(e.RxCQ().Wait(bounded(t), got[:]))(t); string(got[0].Buf) != "next" {
		t.Errorf("received %+v", got[0])
	}
}

func TestBadKeyFromCEndsTheConnection(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	memory := []byte("intact")
	key := must(e.Domain().Register(memory, fabric.RegionAttr{RemoteWrite: true}))(t).Remote().Key
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	pieces := [wire.MaxPieces]wire.Piece{{Len: 2, Key: key}, {Len: 2, Key: key + 1}}
	m.send(wire.Header{Kind: wire.Write, Flags: wire.WantAck, NPieces: 2, Pieces: pieces}, "oops")
	m.wantHangUp()
	wantError(t, must(e.EQ().Wait(bounded(t)))(t).Err, fabric.ErrAccess, "no region with that key")
	if string(memory) != "intact" {
		t.Errorf("the region holds %q", memory)
	}
}

func TestSecondRequestFromC(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	first := dialMock(t, e)
	first.connectAsC(1, 7)
	first.send(wire.Header{Kind: wire.Message}, "")
	peer := must(e.AV().Insert(t.Context(), "127.0.0.1:1"))(t)
	must(e.Recv(bounded(t), nil, peer))(t)

	if dialMock(t, e).connectAsC(1, 7) {
		t.Error("the late loser of a race was accepted")
	}
	restarted := dialMock(t, e)
	if !restarted.connectAsC(1, 8) {
		t.Fatal("a restarted peer was rejected")
	}
	first.wantHangUp()
	must(0, e.Send(bounded(t), []byte("again"), peer))(t)
	if _, payload := restarted.receive(); payload != "again" {
		t.Errorf("the new connection got %q", payload)
	}
}

func TestCrossedDialsWithC(t *testing.T) {
	// The endpoint's own port is unknown until it is open, so its address decides which name is greater.
	for source, theirsSurvives := range map[string]bool{"127.0.0.2": false, "127.0.0.1": true} {
		e := open(t, fabric.EndpointAttr{Source: source})
		name, accept := listenMock(t)
		theirs := netip.MustParseAddrPort(name)
		if own := netip.MustParseAddrPort(e.Name()[len("tcp://"):]); theirsSurvives {
			theirsSurvives = theirs.Compare(own) > 0
		}
		must(0, e.TryInject([]byte("once"), must(e.AV().Insert(t.Context(), name))(t)))(t)
		survivor, crossing := accept(), dialMock(t, e)
		if accepted := crossing.connectAsC(theirs.Port(), 7); accepted != theirsSurvives {
			t.Fatalf("%s accepted the dial of %s: %v", e.Name(), name, accepted)
		}
		if theirsSurvives {
			survivor.wantHangUp()
			survivor = crossing
		} else {
			survivor.write(cwire.Control{Type: cwire.Accept, Data: cwire.Greeting{PID: 7}.Bytes(false)}.Bytes())
		}
		if _, payload := survivor.receive(); payload != "once" {
			t.Errorf("the surviving connection got %q", payload)
		}
	}
}

func TestMismatchesAreNamed(t *testing.T) {
	later := cwire.Control{Type: cwire.Reject, Native: true}.Bytes()
	later[4] = 9
	for says, answer := range map[string][]byte{
		"version 9 and this build speaks version 2":   later,
		"version 4 of its protocol and not version 3": {4},
		"tcp;ofi_rxm":            cwire.Control{Type: cwire.Reject, Data: []byte{1, 1}}.Bytes(),
		"the same endpoint type": cwire.Control{Type: cwire.Accept}.Bytes(),
	} {
		e := open(t, fabric.EndpointAttr{})
		name, accept := listenMock(t)
		must(0, e.PostSend(nil, must(e.AV().Insert(t.Context(), name))(t), nil))(t)
		accept().write(answer)
		var got [1]cq.Entry
		must(e.TxCQ().Wait(bounded(t), got[:]))(t)
		wantError(t, got[0].Err, fabric.ErrUnsupported, says)
	}
}

func TestLaterVersionIsToldOurs(t *testing.T) {
	m := dialMock(t, open(t, fabric.EndpointAttr{}))
	request := cwire.Control{Type: cwire.Request, Native: true}.Bytes()
	request[4] = 9
	m.write(request)
	if answer := m.control(); answer.Type != cwire.Reject || answer.GoVersion != wire.Version {
		t.Errorf("the answer is %+v", answer)
	}
}

func TestAListenerThatDoesNotAcceptIsNamedAsACause(t *testing.T) {
	d := open(t, fabric.EndpointAttr{}).Domain()
	l := must(d.Fabric().Listen(fabric.ListenAttr{}))(t)
	_, _, err := d.Dial(bounded(t), l.Name(), nil, fabric.EndpointAttr{HandshakeTimeout: time.Millisecond})
	wantError(t, err, fabric.ErrUnreachable, "has not accepted")
}

func TestCloseReportsSendsThatACPeerHasReset(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	m.send(wire.Header{Kind: wire.Message}, "")
	must(0, e.Send(bounded(t), []byte("unread"), must(e.Recv(bounded(t), nil, av.Any))(t).Source))(t)
	m.read(1)
	_ = m.conn.Close() // with bytes unread, which is a reset
	must(e.EQ().Wait(bounded(t)))(t)
	wantError(t, e.Close(), fabric.ErrUnreachable, "1 transmit(s) may not have arrived")
}

// C sends first too, so its message must get in while ours fills the socket.
func TestACPeerThatDoesNotReadIsStillRead(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	m.send(wire.Header{Kind: wire.Message}, "")
	peer, long := must(e.Recv(bounded(t), nil, av.Any))(t).Source, strings.Repeat("long", 8<<20)
	must(0, e.PostSend([]byte(long), peer, nil))(t)
	must(0, e.PostRecv(make([]byte, len(long)), peer, nil))(t)
	m.send(wire.Header{Kind: wire.Message}, long)
	var got [1]cq.Entry
	if must(e.RxCQ().Wait(bounded(t), got[:]))(t); string(got[0].Buf) != long {
		t.Errorf("received %d bytes, %v", got[0].Len, got[0].Err)
	}
	if _, payload := m.receive(); payload != long {
		t.Errorf("it was sent %d bytes", len(payload))
	}
}

func TestCancelingASendToC(t *testing.T) {
	for size, survives := range map[int]bool{15 << 20: true, 64 << 20: false} {
		e := open(t, fabric.EndpointAttr{})
		m := dialMock(t, e)
		m.connectAsC(1, 7)
		m.send(wire.Header{Kind: wire.Message}, "")
		peer, buf := must(e.Recv(bounded(t), nil, av.Any))(t).Source, bytes.Repeat([]byte{1}, size)
		must(0, e.PostSend(buf, peer, "send"))(t)
		var got [1]cq.Entry
		if !e.Cancel("send") || must(e.TxCQ().Wait(bounded(t), got[:]))(t) != 1 || got[0].Err == nil {
			t.Fatalf("a send of %d bytes ended with %v", size, got[0].Err)
		}
		if clear(buf); !survives {
			wantError(t, must(e.EQ().Wait(bounded(t)))(t).Err, fabric.ErrUnreachable, "cannot take one back")
		} else if _, payload := m.receive(); strings.Count(payload, "\x01") != size {
			t.Errorf("%d of its %d bytes arrived as they were", strings.Count(payload, "\x01"), size)
		}
	}
}

func TestARendezvousOfCIsAnswered(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	m.write(must(hex.DecodeString("0305000003002000" + "2000000000000000" + "0900000000000000" + "0500000000000000"))(t))
	must(0, e.Post(&fabric.Op{Kind: fabric.OpRecvTagged, Tag: 9, Buf: make([]byte, 3)}))(t)
	if h, _ := m.receive(); h.Kind != wire.ClearToSend || h.ID != 3 {
		t.Fatalf("the answer is %+v", h)
	}
	m.write(append(must(hex.DecodeString("0307000003001000"+"1500000000000000"))(t), "hello"...))
	m.send(wire.Header{Kind: wire.Message}, "next")
	var got [1]cq.Entry
	must(e.RxCQ().Wait(bounded(t), got[:]))(t)
	if next := must(e.Recv(bounded(t), make([]byte, 9), av.Any))(t); string(got[0].Buf) != "hel" || got[0].Len != 5 || string(next.Buf) != "next" {
		t.Errorf("received %+v, and then %+v", got[0], next)
	}
}
