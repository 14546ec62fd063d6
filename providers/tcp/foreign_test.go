package tcp_test

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/tcp/internal/wire"
)

func TestBigEndianPeer(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	m := dialMock(t, e)
	m.frames = wire.NewFrames(true)
	request := requestOfC(1, 7)
	slices.Reverse(request[24:32])
	m.write(request)
	if answer := m.control(); answer.Type != wire.Accept || answer.Native || len(answer.Data) != 8 || answer.Data[0] != 0 {
		t.Fatalf("the answer is %+v", answer)
	}
	m.send(link.Header{Kind: link.Message, Flags: link.Tagged | link.WantAck, Tag: 0x0102}, "ping")
	got := must(e.Do(bounded(t), &fabric.Op{Kind: fabric.OpRecvTagged, Tag: 0x0102, MaxAlloc: 9}))(t)
	if string(got.Buf) != "ping" || got.Source.String() != "tcp://127.0.0.1:1" {
		t.Errorf("received %q from %v", got.Buf, got.Source)
	}
	must(e.Do(bounded(t), &fabric.Op{Kind: fabric.OpSendTagged, Peer: got.Source, Tag: 3, Buf: []byte("pong")}))(t)
	if h, _ := m.receive(); h.Kind != link.Ack {
		t.Errorf("the first frame is %+v", h)
	}
	if h, payload := m.receive(); h.Tag != 3 || payload != "pong" {
		t.Errorf("the reply is %+v %q", h, payload)
	}
}

func TestFramesMayArriveByteByByte(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	m := dialMock(t, e)
	b := make([]byte, wire.MaxHeaderLen)
	b = b[:m.frames.Encode(&link.Header{Kind: link.Message, Flags: link.HasData, Size: 5, Data: 77}, b)]
	for _, next := range slices.Concat(requestOfC(1, 7), b, []byte("hello")) {
		m.write([]byte{next})
		must(e.RxCQ().Poll(nil))(t)
	}
	if got := must(e.Recv(bounded(t), make([]byte, 9), av.Any))(t); string(got.Buf) != "hello" || got.Data != 77 {
		t.Errorf("received %+v", got)
	}
}

func TestPeerOfCBeyondItsAllowanceIsNotRead(t *testing.T) {
	const allowed, sent = 3, 40
	e := open(t, fabric.EndpointAttr{PeerEnvelopes: allowed})
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	for i := range sent {
		m.send(link.Header{Kind: link.Message, Flags: link.WantAck}, fmt.Sprint(i))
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
		m.send(link.Header{Kind: link.Message}, "unwanted")
	}
	must(0, e.Send(bounded(t), nil, must(e.Recv(bounded(t), make([]byte, 9), av.Any))(t).Source))(t)
	closed := make(chan error)
	go func() { closed <- e.Close() }()
	m.receive()
	if probe, _ := m.receive(); probe.Flags&link.WantAck != 0 {
		m.send(link.Header{Kind: link.Ack}, "")
	}
	must(0, <-closed)(t)
}

func TestAbsurdLengthFromCAllocatesNothing(t *testing.T) {
	e := open(t, fabric.EndpointAttr{})
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	m.send(link.Header{Kind: link.Message}, "first")
	b := make([]byte, wire.MaxHeaderLen)
	m.write(b[:m.frames.Encode(&link.Header{Kind: link.Message, Size: 1 << 60}, b)])
	from := must(e.Recv(bounded(t), make([]byte, 9), av.Any))(t).Source
	must(0, e.PostRecv(make([]byte, 9), from, nil))(t)
	_ = m.conn.Close()
	var got [1]cq.Entry
	must(e.RxCQ().Wait(bounded(t), got[:]))(t)
	wantError(t, got[0].Err, fabric.ErrUnreachable, "127.0.0.1:1")
}

func TestAbsurdLengthWithinAnUnlimitedAllowance(t *testing.T) {
	e := open(t, fabric.EndpointAttr{PeerBytes: math.MaxInt, MaxKeptBytes: math.MaxInt})
	m := dialMock(t, e)
	m.connectAsC(1, 7)
	b := make([]byte, 2*wire.MaxHeaderLen)
	n := m.frames.Encode(&link.Header{Kind: link.Message}, b)
	m.write(b[:n+m.frames.Encode(&link.Header{Kind: link.Message, Size: 1 << 60}, b[n:])]) // so that one read has both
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
	b := make([]byte, wire.MaxHeaderLen)
	m.write(b[:m.frames.Encode(&link.Header{Kind: link.Message, Size: 1 << 60}, b)])
	_ = m.conn.Close()
	must(e.EQ().Wait(bounded(t)))(t)
	m = dialMock(t, e)
	m.connectAsC(1, 8)
	m.send(link.Header{Kind: link.Message}, "next")
	var got [1]cq.Entry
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
	pieces := [link.MaxPieces]link.Piece{{Len: 2, Key: key}, {Len: 2, Key: key + 1}}
	m.send(link.Header{Kind: link.Write, Flags: link.WantAck, NPieces: 2, Pieces: pieces}, "oops")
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
	first.send(link.Header{Kind: link.Message}, "")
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
			survivor.write(wire.Control{Type: wire.Accept, Data: wire.Greeting{PID: 7}.Bytes(false)}.Bytes())
		}
		if _, payload := survivor.receive(); payload != "once" {
			t.Errorf("the surviving connection got %q", payload)
		}
	}
}

func TestMismatchesAreNamed(t *testing.T) {
	later := wire.Control{Type: wire.Reject, Native: true}.Bytes()
	later[4] = 9
	for says, answer := range map[string][]byte{
		"version 9 and this build speaks version 1":   later,
		"version 4 of its protocol and not version 3": {4},
		"tcp;ofi_rxm":            wire.Control{Type: wire.Reject, Data: []byte{1, 1}}.Bytes(),
		"the same endpoint type": wire.Control{Type: wire.Accept}.Bytes(),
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
	request := wire.Control{Type: wire.Request, Native: true}.Bytes()
	request[4] = 9
	m.write(request)
	if answer := m.control(); answer.Type != wire.Reject || answer.GoVersion != link.Version {
		t.Errorf("the answer is %+v", answer)
	}
}

func TestAListenerThatDoesNotAcceptIsNamedAsACause(t *testing.T) {
	d := open(t, fabric.EndpointAttr{}).Domain()
	l := must(d.Fabric().Listen(fabric.ListenAttr{}))(t)
	_, _, err := d.Dial(bounded(t), l.Name(), nil, fabric.EndpointAttr{HandshakeTimeout: time.Millisecond})
	wantError(t, err, fabric.ErrUnreachable, "has not accepted")
}
