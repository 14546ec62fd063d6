package wire

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

func TestAFrameDecodesAsItWasEncodedAndNotBefore(t *testing.T) {
	word := rapid.OneOf(rapid.Just[uint64](0), rapid.Uint64())
	rapid.Check(t, func(t *rapid.T) {
		payload := rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "payload")
		want := Header{
			Kind: Kind(rapid.IntRange(int(Message), int(Bye)).Draw(t, "kind")), Flags: Flags(rapid.Byte().Draw(t, "flags")),
			Ack: rapid.Uint32().Draw(t, "ack"), Len: len(payload), NPieces: rapid.Uint8Max(MaxPieces).Draw(t, "pieces"),
			ID: word.Draw(t, "id"), Size: uint64(len(payload)) + word.Draw(t, "more"), Tag: word.Draw(t, "tag"), Data: word.Draw(t, "data"),
		}
		for i := range want.NPieces {
			want.Pieces[i] = Piece{word.Draw(t, "addr"), word.Draw(t, "len"), word.Draw(t, "key")}
		}
		b := append(want.Append(nil), payload...)
		if rapid.Bool().Draw(t, "short") {
			want = Header{Kind: Message, Flags: want.Flags & Tagged, Ack: want.Ack, Len: want.Len, Size: uint64(want.Len), Tag: want.Tag}
			b = append(make([]byte, ShortLen), payload...)
			NewShort(want.Flags, want.Tag, want.Len).WithAck(want.Ack).Put((*[ShortLen]byte)(b))
		}
		for cut := range b {
			if _, n, err := new(Header).Decode(b[:cut]); n != 0 || err != nil {
				t.Fatalf("%d of %d bytes gave %d, %v", cut, len(b), n, err)
			}
		}
		var got Header
		if body, n, err := got.Decode(append(b, 0xff)); n != len(b) || err != nil || got != want || !bytes.Equal(body, payload) {
			t.Fatalf("decoded %+v, of %d bytes: %v", got, n, err)
		}
	})
}

// Every release finds the version in the first two bytes, whatever follows.
func TestAnotherVersionIsNamed(t *testing.T) {
	if b := (Handshake{}).Append(nil); !bytes.HasPrefix(b, []byte{2, 0}) {
		t.Errorf("a handshake starts with % x", b)
	}
	_, err := ParseHandshake([]byte{1, 0})
	if !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), "version 1 and this build speaks version 2") {
		t.Errorf("version 1 got %v", err)
	}
}

func TestHandshakesAndHellosSurviveTheWire(t *testing.T) {
	for _, want := range []Handshake{{}, {Type: driver.MSG, Data: []byte("data")}, {Reason: "why"}} {
		if got, err := ParseHandshake(append(want.Append(nil), 0, 0)); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%+v came as %+v, %v", want, got, err)
		}
	}
	want := Hello{Verb: Resume, ID: 1, Token: Token{2, 15: 3}, Replaces: Token{4, 15: 5}, Generation: 6, Received: 7, Text: "name"}
	b := want.Append(nil)
	if got, n, err := ParseHello(append(b, "next"...)); err != nil || n != len(b) || !cmp.Equal(got, want) {
		t.Errorf("%+v came as %+v, of %d bytes: %v", want, got, n, err)
	}
	if got, _, _ := ParseHello(Hello{Text: "a\nb"}.Append(nil)); strings.Contains(got.Text, "\n") {
		t.Errorf("a peer's text stays raw: %q", got.Text)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Hello{Text: "name"}.Append(nil))
	f.Add(Handshake{Data: []byte("data")}.Append(nil))
	f.Add((&Header{Kind: Write, NPieces: 2, Size: 9, ID: 1}).Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		var h Header
		if payload, n, _ := h.Decode(b); n > min(len(b), MaxFrameLen) || n > 0 && (len(payload) != h.Len || h.NPieces > MaxPieces) {
			t.Fatalf("accepted %+v, of %d bytes", h, n)
		}
		if hello, n, _ := ParseHello(b); n > len(b) {
			t.Fatalf("accepted %+v, of %d bytes", hello, n)
		}
		if shake, err := ParseHandshake(b); err == nil && len(shake.Data) > MaxPrivateData {
			t.Fatalf("accepted %d bytes of private data", len(shake.Data))
		}
	})
}
