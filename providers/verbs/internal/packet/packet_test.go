package packet

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/wire"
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

func TestHandshakeComesBack(t *testing.T) {
	for _, h := range []wire.Handshake{{Type: driver.RDM}, {Type: driver.MSG, Data: []byte("hi\x00")}, {Type: driver.MSG, Reason: "no"}} {
		b, err := EncodeHandshake(h, RequestRoom)
		if err != nil || !bytes.HasPrefix(b, unhex(t, "6766 0200")) { // where every version looks for the version
			t.Fatalf("%+v became %x, %v", h, b, err)
		}
		got, err := DecodeHandshake(append(b, make([]byte, 20)...))
		if diff := cmp.Diff(h, got); err != nil || diff != "" {
			t.Errorf("decoding with padding: %v %s", err, diff)
		}
		if _, err := DecodeHandshake(b[:len(b)-1]); err == nil {
			t.Errorf("%x was taken without its last byte", b)
		}
	}
}

func TestHandshakeKeepsToItsRoom(t *testing.T) {
	if _, err := EncodeHandshake(wire.Handshake{Type: driver.MSG, Data: make([]byte, MaxPrivateData)}, RequestRoom); err != nil || MaxPrivateData != 48 {
		t.Errorf("MaxPrivateData is %d, and gives %v", MaxPrivateData, err)
	}
	if _, err := EncodeHandshake(wire.Handshake{Type: driver.MSG, Data: make([]byte, MaxPrivateData+1)}, RequestRoom); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("one byte more gave %v", err)
	}
	if b, err := EncodeHandshake(wire.Handshake{Reason: strings.Repeat("x", 300)}, AnswerRoom); err != nil || len(b) != AnswerRoom {
		t.Errorf("a long reason gave %d bytes, %v", len(b), err)
	}
}

func TestHandshakeOfOthers(t *testing.T) {
	if _, err := DecodeHandshake(make([]byte, RequestRoom)); !errors.Is(err, ErrStranger) {
		t.Errorf("zeros gave %v", err)
	}
	if _, err := DecodeHandshake(unhex(t, "6766 0100 01000000")); !errors.Is(err, fault.ErrUnsupported) ||
		!strings.Contains(err.Error(), "version 1 and this build speaks version 2") {
		t.Errorf("another version gave %v", err)
	}
}

func TestPacketComesBack(t *testing.T) {
	header, b := Header{Greeting, 0x3040506}, make([]byte, HeaderLen+SaltLen)
	header.Encode(b)
	if got, body, err := Decode(b); err != nil || got != header || len(body) != SaltLen {
		t.Errorf("decoded %+v, %x, %v", got, body, err)
	}
	for n := range b {
		if _, _, err := Decode(b[:n]); !wire.IsViolation(err) {
			t.Errorf("its first %d bytes gave %v", n, err)
		}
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
	f.Add(unhex(f, "6766 0200 01 01 0200 6e6f"))
	f.Add(unhex(f, "03000000 02000000 55"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if h, body, err := Decode(b); err == nil {
			again := append(make([]byte, HeaderLen), body...)
			if h.Encode(again); !bytes.Equal(again, b) {
				t.Errorf("%x came back as %x", b, again)
			}
		}
		if h, err := DecodeHandshake(b); err == nil && fault.Text(h.Reason) != h.Reason {
			t.Errorf("the reason %q is not safe to print", h.Reason)
		}
	})
}
