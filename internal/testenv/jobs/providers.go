// Package jobs runs a test on each provider, and its own binary as the processes of a job. It needs no Go
// toolchain, so it also works in the RDMA guest.
package jobs

import (
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"strconv"
	"testing"

	_ "github.com/go-ofi/gofabric/providers/all" // whichever FI_PROVIDER names
)

// Providers returns the one that FI_PROVIDER names, or else all that keep every promise here. That includes
// verbs if it is built in, and RDMA_ADDR has the address of a device.
func Providers() []string {
	if named := os.Getenv("FI_PROVIDER"); named != "" {
		return []string{named}
	}
	all := []string{"tcp"}
	if runtime.GOOS == "linux" {
		all = append(all, "shm")
	}
	if hasVerbs && os.Getenv("RDMA_ADDR") != "" {
		all = append(all, "verbs")
	}
	return all
}

// OnEachProvider runs test once for each of [Providers], with FI_PROVIDER set to it.
func OnEachProvider(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	for _, provider := range Providers() {
		t.Run(provider, func(t *testing.T) {
			t.Setenv("FI_PROVIDER", provider)
			test(t)
		})
	}
}

// Emulated reports whether the provider under test is verbs, whose guest is too slow for large jobs.
func Emulated() bool { return os.Getenv("FI_PROVIDER") == "verbs" }

// Host returns the address that the provider under test must bind to.
func Host() string {
	if device := os.Getenv("RDMA_ADDR"); Emulated() && device != "" {
		return device
	}
	return "127.0.0.1"
}

// AnyPort returns [Host] with port 0.
func AnyPort() string { return net.JoinHostPort(Host(), "0") }

// FreeAddress returns [Host] with a TCP port that was free a moment ago. It is below those that the system hands
// out, so that no other socket is given it meanwhile.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := net.JoinHostPort(Host(), strconv.Itoa(12000+rand.IntN(20000)))
		if l, err := net.Listen("tcp", address); err == nil && l.Close() == nil {
			return address
		}
	}
	t.Fatalf("no port of %s is free", Host())
	return ""
}
