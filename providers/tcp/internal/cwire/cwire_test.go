package cwire

import (
	"bytes"
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/wire"
)

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func piece(addr, size, key uint64) [wire.MaxPieces]wire.Piece {
	return [wire.MaxPieces]wire.Piece{{Addr: addr, Len: size, Key: key}}
}

// framesOfC are as libfabric 2.6.0 sends them. Where ours is set, that is how we send the same.
var framesOfC = []struct {
	theirs, ours string
	header       wire.Header
}{
	{"03 01 0000 00 00 18 06 1d00000000000000 0900000000000000", "03 01 0000 00 00 18 00 1d00000000000000 0900000000000000",
		wire.Header{Kind: wire.Message, Flags: wire.Tagged, Len: 5, Size: 5, Tag: 9}},
	{"03 00 0000 02 00 10 00 1000000000000000", "03 00 0000 02 00 10 01 1000000000000000", wire.Header{Kind: wire.Ack, ID: 2}},
	{"03 04 0d00 00 01 30 0b 3600000000000000 eeffc00000000000 6400000000000000 0600000000000000 2a00000000000000",
		"03 04 0500 00 01 30 02 3600000000000000 eeffc00000000000 6400000000000000 0600000000000000 2a00000000000000",
		wire.Header{Kind: wire.Write, Flags: wire.HasData | wire.WantAck, Len: 6, Size: 6, Data: 0xc0ffee, NPieces: 1, Pieces: piece(100, 6, 42)}},
	{"03 02 0000 00 01 28 0b 2800000000000000 c800000000000000 0400000000000000 2b00000000000000",
		"03 02 0000 00 01 28 03 2800000000000000 c800000000000000 0400000000000000 2b00000000000000",
		wire.Header{Kind: wire.Read, NPieces: 1, Pieces: piece(200, 4, 43)}},
	{"03 03 0000 00 02 10 0a 1d00000000000000", "03 03 0000 00 00 10 04 1d00000000000000", wire.Header{Kind: wire.Response, Len: 13, Size: 13}},
	{"03 05 0000 01 00 20 00 2000000000000000 0100000000000000 e93f000000000000", "",
		wire.Header{Kind: wire.RequestToSend, Flags: wire.Tagged, ID: 1, Size: 16361, Tag: 1}},
	{"03 07 0500 01 00 10 00 1200000000000000", "", wire.Header{Kind: wire.Payload, ID: 1, Len: 2, Size: 2}}, // with the request's flags
}

func TestFramesOfC(t *testing.T) {
	frames := NewFrames(false)
	for _, c := range framesOfC {
		var got wire.Header
		b := unhex(t, c.theirs)
		if n, err := frames.Decode(&got, b); n != len(b) || err != nil || got != c.header {
			t.Errorf("%s\ndecoded as %+v, %d, %v", c.theirs, got, n, err)
		}
		if c.ours == "" {
			continue
		}
		b = make([]byte, MaxHeaderLen)
		if diff := cmp.Diff(unhex(t, c.ours), b[:frames.Encode(&c.header, b)]); diff != "" {
			t.Errorf("encoding %+v (-want +got):\n%s", c.header, diff)
		}
	}
}

func TestFramesThatWouldCrashC(t *testing.T) {
	for name, text := range map[string]string{
		"unknown op":         "03 08 0000 00 00 10 00 1000000000000000",
		"short header":       "03 00 0000 00 00 0f 00 1000000000000000",
		"long header":        "03 00 0000 00 00 79 00 7900000000000000",
		"size below header":  "03 00 0000 00 00 10 00 0f00000000000000",
		"absurd size":        "03 00 0000 00 00 10 00 ffffffffffffffff",
		"no room for a tag":  "03 01 0000 00 00 10 00 1000000000000000",
		"five pieces":        "03 04 0000 00 05 10 00 1000000000000000",
		"ack with a payload": "03 00 0000 02 00 10 00 1100000000000000",
	} {
		if _, err := NewFrames(false).Decode(new(wire.Header), unhex(t, text)); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

// goldenRequest is a Go peer's RDM request. Its version has that place in every release.
const goldenRequest = `03 00 001a 02000000 676f666162726963 0300000000000000 0100000000000000
	0000 a1bf 0000232b  00000000000000000000ffff7f000001 0fa0`

func TestHandshakeBytes(t *testing.T) {
	want := Greeting{Port: 41407, PID: 9003, Local: netip.MustParseAddrPort("127.0.0.1:4000")}
	b := unhex(t, goldenRequest)
	if diff := cmp.Diff(b, Control{Type: Request, Native: true, Features: RDM | Wildcard, Data: want.Bytes(true)}.Bytes()); diff != "" {
		t.Errorf("encoding (-want +got):\n%s", diff)
	}
	input := bytes.NewReader(append(b, "frames"...))
	c, err := ReadControl(input)
	if err != nil || input.Len() != len("frames") || !c.Native || c.BigEndian || c.GoVersion != wire.Version {
		t.Fatalf("read %+v, %v, and left %d bytes", c, err, input.Len())
	}
	got, err := ParseGreeting(c)
	if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b netip.AddrPort) bool { return a == b })); diff != "" || err != nil {
		t.Errorf("decoding: %v (-want +got):\n%s", err, diff)
	}
}

func FuzzFrames(f *testing.F) {
	for _, c := range framesOfC {
		f.Add(unhex(f, c.theirs), false)
	}
	f.Fuzz(func(t *testing.T, b []byte, bigEndian bool) {
		var h wire.Header
		n, err := NewFrames(bigEndian).Decode(&h, b)
		if err == nil && (n > min(len(b), MaxHeaderLen) || h.Len < 0 || h.NPieces > wire.MaxPieces || h.Kind > wire.Chunk && h.Len != 0) {
			t.Fatalf("accepted %+v, of %d bytes", h, n)
		}
	})
}

func FuzzHandshake(f *testing.F) {
	f.Add(unhex(f, goldenRequest))
	f.Add(Control{Data: Greeting{Port: 1, PID: 2}.Bytes(false)}.Bytes())
	f.Fuzz(func(t *testing.T, b []byte) {
		input := bytes.NewReader(b)
		c, err := ReadControl(input)
		if err != nil {
			return
		}
		if read := len(b) - input.Len(); len(c.Data) > MaxData || read != controlLen+len(c.Data) {
			t.Fatalf("read %d bytes for %+v", read, c)
		}
		_, _ = ParseGreeting(c)
	})
}
