package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

var hellos = []struct {
	hello  link.Hello
	golden string
}{
	{
		link.Hello{Type: driver.RDM, ID: 1, Conn: 2, Replaces: 3, Name: "verbs://10.0.0.7:258"},
		"6766 0100 00 03 00 00 0100000000000000 0200000000000000 0300000000000000 00000000000000000000ffff0a000007 0201",
	},
	{link.Hello{Type: driver.MSG, Data: []byte("hi\x00")}, "6766 0100 01 00 03 00 686900"},
	{link.Hello{Type: driver.MSG, Reason: "no"}, "6766 0100 01 04 02 00 6e6f"},
}

func TestHelloGoldenBytes(t *testing.T) {
	for _, c := range hellos {
		golden := unhex(t, c.golden)
		if got, err := EncodeHello(c.hello, RequestRoom); err != nil || !bytes.Equal(got, golden) {
			t.Errorf("%+v became %x, %v; want %x", c.hello, got, err, golden)
		}
		got, err := DecodeHello(append(golden, make([]byte, 20)...))
		if diff := cmp.Diff(c.hello, got); err != nil || diff != "" {
			t.Errorf("decoding with padding: %v %s", err, diff)
		}
		if _, err := DecodeHello(golden[:len(golden)-1]); err == nil {
			t.Errorf("%x was taken without its last byte", golden)
		}
	}
}

func TestHelloKeepsToItsRoom(t *testing.T) {
	if _, err := EncodeHello(link.Hello{Type: driver.MSG, Data: make([]byte, MaxPrivateData)}, RequestRoom); err != nil {
		t.Errorf("MaxPrivateData does not fit: %v", err)
	}
	if _, err := EncodeHello(link.Hello{Type: driver.MSG, Data: make([]byte, MaxPrivateData+1)}, RequestRoom); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("one byte more gave %v", err)
	}
	if b, err := EncodeHello(link.Hello{Reason: strings.Repeat("x", 300)}, AnswerRoom); err != nil || len(b) != AnswerRoom {
		t.Errorf("a long reason gave %d bytes, %v", len(b), err)
	}
}

func TestHelloOfOthers(t *testing.T) {
	if _, err := DecodeHello(make([]byte, RequestRoom)); !errors.Is(err, ErrStranger) {
		t.Errorf("zeros gave %v", err)
	}
	if _, err := DecodeHello(unhex(t, "6766 0900 00000000")); !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), "version 9") {
		t.Errorf("another version gave %v", err)
	}
}

func TestPacketGoldenBytes(t *testing.T) {
	header, place := Header{Loan, Touch | Confirm, 0x102, 3, 4}, Place{0x1122334455, 0x667788}
	golden := unhex(t, "05 03 0201 0300 0400 5544332211000000 88776600 00")
	packet := make([]byte, len(golden))
	header.Encode(packet)
	place.Encode(packet[HeaderLen:])
	if !bytes.Equal(packet, golden) {
		t.Errorf("got %x, want %x", packet, golden)
	}
	if got, body, err := Decode(golden); err != nil || got != header || DecodePlace(body) != place {
		t.Errorf("decoded %+v, %x, %v", got, body, err)
	}
}

func TestHandleCoversEveryField(t *testing.T) {
	var s Sealer
	const salt = 7
	sealed := driver.Remote{Key: 1, Len: 2, Handle: 3, Addr: 4, Access: driver.RemoteRead}
	sealed.Handle = s.Handle(&sealed, salt)
	if want := uint64(0x56abb1d100000003); sealed.Handle != want || s.Handle(&sealed, salt) != want {
		t.Fatalf("the handle is %#x, want %#x", sealed.Handle, want)
	}
	if s.Handle(&sealed, salt+1) == sealed.Handle {
		t.Error("another domain's salt passes")
	}
	for i, alter := range []func(*driver.Remote){
		func(r *driver.Remote) { r.Key++ }, func(r *driver.Remote) { r.Base++ }, func(r *driver.Remote) { r.Len++ },
		func(r *driver.Remote) { r.Handle++ }, func(r *driver.Remote) { r.Addr++ }, func(r *driver.Remote) { r.Access++ },
	} {
		r := sealed
		if alter(&r); s.Handle(&r, salt) == r.Handle {
			t.Errorf("alteration %d passes", i)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range hellos {
		f.Add(unhex(f, c.golden))
	}
	f.Add(unhex(f, "05 03 0201 0300 0400 5544332211000000 88776600 00"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if h, body, err := Decode(b); err == nil {
			again := append(make([]byte, HeaderLen), body...)
			if h.Encode(again); !bytes.Equal(again, b) {
				t.Errorf("%x came back as %x", b, again)
			}
		}
		if h, err := DecodeHello(b); err == nil && fault.Text(h.Reason) != h.Reason {
			t.Errorf("the reason %q is not safe to print", h.Reason)
		}
	})
}
