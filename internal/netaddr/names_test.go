package netaddr

import (
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/fault"
)

func TestPeerAcceptsWhatPeopleType(t *testing.T) {
	for typed, want := range map[string]string{
		"tcp://10.0.0.7:4000":             "tcp://10.0.0.7:4000",
		"  TCP://LocalHost:4000/ \n":      "tcp://127.0.0.1:4000",
		"localhost: 80":                   "tcp://127.0.0.1:80",
		":4000":                           "tcp://127.0.0.1:4000",
		"0.0.0.0:4000":                    "tcp://127.0.0.1:4000",
		"[::]:4000":                       "tcp://[::1]:4000",
		"[0:0::1]:4000":                   "tcp://[::1]:4000",
		"[::ffff:127.0.0.2]:1":            "tcp://127.0.0.2:1",
		"fi_sockaddr_in://127.0.0.1:7471": "tcp://127.0.0.1:7471",
	} {
		a, err := Peer(t.Context(), "tcp", typed)
		if got := Format("tcp", a); got != want || err != nil {
			t.Errorf("%q gave %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestPeerSaysWhatIsWrong(t *testing.T) {
	for typed, want := range map[string]string{
		"":                       "has no port",
		"localhost":              "has no port",
		"::1":                    "has no port",
		"localhost:65536":        "0 to 65535",
		"localhost:http":         "0 to 65535",
		"4000":                   `":4000"`,
		"1:2:3":                  "[::1]:4000",
		"shm://cache":            `provider "shm"`,
		"a b:1":                  "not a host name",
		"\x1b[2J:1":              `\x1b`,
		strings.Repeat("a", 999): "too long",
	} {
		if _, err := Peer(t.Context(), "tcp", typed); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gave %v; want it to say %q", typed, err, want)
		}
	}
}

func TestRawNames(t *testing.T) {
	linux := []byte{2, 0, 0x87, 0x7d, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0}
	const name = "tcp://127.0.0.1:34685"
	for _, family := range [][]byte{{2, 0}, {0, 2}, {16, 2}} { // little-endian, big-endian, BSD
		if got, err := FromRaw("tcp", append(family, linux[2:]...)); got != name || err != nil {
			t.Errorf("family %v gave %q, %v", family, got, err)
		}
	}
	want := linux
	if runtime.GOOS == "darwin" {
		want = append([]byte{16, 2}, linux[2:]...)
	}
	got, err := Raw("tcp", name)
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func FuzzRaw(f *testing.F) {
	v6, _ := Raw("tcp", "[fe80::1%7]:9")
	f.Add(v6)
	f.Add([]byte{2, 0, 1, 1, 10, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, raw []byte) {
		name, err := FromRaw("tcp", raw)
		if err != nil {
			return
		}
		again, err := Raw("tcp", name)
		if back, _ := FromRaw("tcp", again); back != name || err != nil {
			t.Fatalf("%q came back as %q, %v", name, back, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("tcp://10.0.0.7:4000")
	f.Add(" [fe80::1%eth0]:1")
	f.Fuzz(func(t *testing.T, name string) {
		_, _, _ = splitHostPort(name) // the rest of Source would ask a name server
		a, err := Parse("tcp", name)
		if err != nil || len(name) > MaxLen-40 {
			return
		}
		if again, err := Parse("tcp", Format("tcp", a)); again != a || err != nil {
			t.Fatalf("%v came back as %v, %v", a, again, err)
		}
	})
}
