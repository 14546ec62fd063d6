package link

import (
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

// These bytes are version 1. If a change needs others, it needs a new Version, and must still read these.

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

var goldenHeaders = []struct {
	header Header
	bytes  string
}{
	{Header{Kind: Message, Flags: Tagged | HasData, Ack: 7, Len: 5, Size: 5, Tag: 9, Data: 0xc0ffee},
		"01 03 00 20 07000000 00000000 05000000 0900000000000000 eeffc00000000000"},
	{Header{Kind: Credit, Flags: Answer, Size: 1 << 22, Tag: 4096, Data: 2},
		"14 20 00 28 00000000 00000000 00000000 0010000000000000 0200000000000000 0000400000000000"},
	{Header{Kind: Write, Flags: WantAck, ID: 3, Len: 2, Size: 6, NPieces: 1, Pieces: [MaxPieces]Piece{{100, 6, 42}}},
		`02 04 01 40 00000000 03000000 02000000 0000000000000000 0000000000000000 0600000000000000
		 6400000000000000 0600000000000000 2a00000000000000`},
}

func TestHeaderBytes(t *testing.T) {
	for _, golden := range goldenHeaders {
		want, b := unhex(t, golden.bytes), make([]byte, MaxHeaderLen)
		if diff := cmp.Diff(want, b[:golden.header.Encode(b)]); diff != "" {
			t.Errorf("encoding (-want +got):\n%s", diff)
		}
		var got Header
		if n, err := got.Decode(want[:len(want)-1]); n != 0 || err != nil {
			t.Errorf("part of a header gave %d, %v", n, err)
		}
		if n, err := got.Decode(want); n != len(want) || err != nil || got != golden.header {
			t.Errorf("decoded %+v, %d, %v; want %+v", got, n, err, golden.header)
		}
	}
}

func TestNumbersOnTheWire(t *testing.T) {
	kinds := []Kind{Message, Write, Read, Atomic, Response, Payload, Fragment,
		Offer, Grant, Revoke, Revoked, Credit, Ask, Ack, Deny, Ping, Touch, Closing, Bye}
	if diff := cmp.Diff([]Kind{1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27}, kinds); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]Flags{1, 2, 4, 8, 16, 32}, []Flags{Tagged, HasData, WantAck, Applied, Fetch, Answer}); diff != "" {
		t.Error(diff)
	}
}

const goldenHello = "0100 01 03 0200 0100 0100000000000000 0200000000000000 0300000000000000 613a31 fffe 78"

func TestHelloBytes(t *testing.T) {
	want := Hello{Type: driver.MSG, ID: 1, Conn: 2, Replaces: 3, Name: "a:1", Data: []byte{0xff, 0xfe}, Reason: "x"}
	b := unhex(t, goldenHello)
	if diff := cmp.Diff(b, want.Append(nil)); diff != "" {
		t.Errorf("encoding (-want +got):\n%s", diff)
	}
	got, err := ParseHello(append(b, 0, 0, 0))
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("decoding: %v (-want +got):\n%s", err, diff)
	}
	b[0] = 9
	if _, err = ParseHello(b); !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), "version 9 and this build speaks version 1") {
		t.Errorf("another version gave %v", err)
	}
}

func FuzzHeader(f *testing.F) {
	for _, golden := range goldenHeaders {
		f.Add(unhex(f, golden.bytes))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second Header
		n, err := first.Decode(b)
		if n == 0 || err != nil {
			return
		}
		again := make([]byte, MaxHeaderLen)
		if _, err := second.Decode(again[:first.Encode(again)]); err != nil || first != second || n > len(b) || first.Len < 0 {
			t.Fatalf("%+v, of %d bytes, came back as %+v, %v", first, n, second, err)
		}
	})
}

func FuzzHello(f *testing.F) {
	f.Add(unhex(f, goldenHello))
	f.Add(Hello{Name: "a\x1b[2Jb", Reason: "one\ntwo"}.Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		h, err := ParseHello(b)
		if text := h.Name + h.Reason; err == nil && (len(h.Data) > MaxPrivateData || strings.ContainsAny(text, "\x00\x1b\r\n")) {
			t.Fatalf("accepted %+v", h)
		}
	})
}
