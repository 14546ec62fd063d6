package harness

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
)

// The forms of a record follow from the provider's name alone, apart from socket addresses.
var (
	tcpInfo = fabric.Info{Provider: "tcp"}
	shmInfo = fabric.Info{Provider: "shm"}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestGoldenRecords(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the golden bytes are those of a little-endian host")
	}
	const port = "0fa0"
	family := hex.EncodeToString(must(tcpInfo.RawName("127.0.0.1:4000"))[:2]) // which differs between systems
	for want, got := range map[string][]byte{
		"00000010" + "02000000" + family + port + "7f000001" + "0000000000000000": must(encodeNameRecord(tcpInfo, "tcp://127.0.0.1:4000")),
		"00000008" + "09000000" + "73686d3a2f2f6100":                              must(encodeNameRecord(shmInfo, "shm://a")),
		"0000000000000000" + "0010000000000000" + "dec0000000000000":              must(encodeRemote(tcpInfo, fabric.Remote{Key: 0xC0DE, Len: 4096})),
		"31323000000000000000": encodeCount(120),
	} {
		if hex.EncodeToString(got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func FuzzNameRecord(f *testing.F) {
	f.Add(must(encodeNameRecord(tcpInfo, "tcp://127.0.0.1:4000")))
	f.Add(must(encodeNameRecord(tcpInfo, "tcp://[::1]:4000")))
	f.Add(must(encodeNameRecord(shmInfo, "shm://a")))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, record []byte) {
		r := bytes.NewReader(record)
		name, err := readNameRecord(tcpInfo, r)
		if read := len(record) - r.Len(); read > 8+maxControl || err == nil && (name == "" || len(name) > maxControl) {
			t.Errorf("read %d bytes, and got %q, %v", read, name, err)
		}
	})
}

func FuzzName(f *testing.F) {
	f.Add(padded(must(encodeName(tcpInfo, "tcp://[::1]:4000")), maxControl))
	f.Add([]byte("shm://a\x00garbage"))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, b []byte) {
		name, err := decodeName(tcpInfo, b)
		if err != nil {
			if !errors.Is(err, errUnexpected) {
				t.Errorf("the error %v does not blame the peer", err)
			}
			return
		}
		if again, err := decodeName(shmInfo, must(encodeName(shmInfo, name))); again != name || err != nil {
			t.Errorf("%q came back as %q, %v", name, again, err)
		}
	})
}

func FuzzRemote(f *testing.F) {
	for _, info := range []fabric.Info{tcpInfo, shmInfo} {
		f.Add(must(encodeRemote(info, fabric.Remote{Key: 7, Base: 8, Len: 9})))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, info := range []fabric.Info{tcpInfo, shmInfo} {
			if remote, err := decodeRemote(info, b); err == nil {
				if again, err := decodeRemote(info, must(encodeRemote(info, remote))); again != remote || err != nil {
					t.Errorf("on %s, %v came back as %v, %v", info.Provider, remote, again, err)
				}
			}
		}
	})
}

func FuzzCount(f *testing.F) {
	f.Add(encodeCount(10))
	f.Add([]byte("-1"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if n, err := decodeCount(b); err == nil && (n < 0 || must(decodeCount(encodeCount(n))) != n) {
			t.Errorf("%q gave %d", b, n)
		}
	})
}

func FuzzCheck(f *testing.F) {
	f.Add(uint16(200), uint16(199), uint8(61))
	f.Add(uint16(62), uint16(0), uint8(7))
	f.Fuzz(func(t *testing.T, size, damaged uint16, first uint8) {
		buf := make([]byte, size)
		fill(buf, int(first))
		for i, got := range buf {
			if got != alphabet[(int(first)+i)%len(alphabet)] {
				t.Fatalf("fill wrote %q at %d", got, i)
			}
		}
		if damaged < size {
			buf[damaged] ^= 1
		}
		if err := check(buf, int(first)); (err != nil) != (damaged < size) {
			t.Fatalf("with byte %d of %d damaged: %v", damaged, size, err)
		}
		if size > 0 && check(buf, int(first)) == nil {
			t.Error("the same data passed twice")
		}
	})
}
