//go:build linux && (amd64 || arm64)

package all_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
	_ "github.com/go-ofi/gofabric/providers/all"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// These are format version 1, which every later release must read.
func TestStoredNames(t *testing.T) {
	for name, stored := range map[string]string{
		"tcp://127.0.0.1:4000":   "0200 0fa0 7f000001 0000000000000000",
		"tcp://[::1]:4000":       "0a00 0fa0 00000000 00000000000000000000000000000001 00000000",
		"tcp://[fe80::1%7]:4000": "0a00 0fa0 00000000 fe800000000000000000000000000001 07000000",
		"udp://127.0.0.1:4000":   "0200 0fa0 7f000001 0000000000000000",
		"shm://cache":            "73686d3a2f2f 6361636865 00",
		"shm://127.0.0.1:4000":   "73686d3a2f2f 3132372e302e302e313a34303030 00",
	} {
		provider, _, _ := strings.Cut(name, ":")
		info, stored := fabric.Info{Provider: provider}, strings.ReplaceAll(stored, " ", "")
		raw, err := info.RawName(name)
		if got := hex.EncodeToString(raw); got != stored || err != nil {
			t.Errorf("%s is %s (%v), want %s", name, got, err, stored)
		}
		if got, err := info.ParseName(raw); got != name || err != nil {
			t.Errorf("%s was read as %q (%v), want %s", stored, got, err, name)
		}
	}
}
