//go:build ofi && linux && cgo

package ofi_test

import (
	"os"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/fabtests"
	"github.com/go-ofi/gofabric/internal/testenv"
)

func timeScale() float64 {
	if testenv.Racing() {
		return 3
	}
	return 1
}

func TestConformance(t *testing.T) {
	for _, variant := range []string{"tcp", "shm"} {
		t.Run(variant, func(t *testing.T) {
			fabtests.Test(t, fabtests.Config{Provider: "ofi:" + variant, TimeScale: timeScale()})
		})
	}
}

// TestVerbs is for tools/rdma-vm, or a host whose RDMA device has the address in RDMA_ADDR.
func TestVerbs(t *testing.T) {
	host := os.Getenv("RDMA_ADDR")
	if host == "" {
		testenv.Missing(t, "RDMA_ADDR names no RDMA device; run this under tools/rdma-vm")
	}
	fabtests.Test(t, fabtests.Config{Provider: "ofi:verbs", Host: host, TimeScale: 10, MaxSize: 256 << 10})
}

// onFabrics runs test on the providers that tools/test-ofi has put in C's place, or beside its own.
func onFabrics(t *testing.T, test func(t *testing.T, provider string)) {
	variants := strings.Fields(os.Getenv("GOFABRIC_OFI_FABRICS"))
	if len(variants) == 0 {
		testenv.Missing(t, "GOFABRIC_OFI_FABRICS names no provider of C; run this through tools/test-ofi")
	}
	for _, variant := range variants {
		t.Run(variant, func(t *testing.T) { test(t, "ofi:"+variant) })
	}
}

func TestFabricConformance(t *testing.T) {
	onFabrics(t, func(t *testing.T, provider string) {
		fabtests.Test(t, fabtests.Config{Provider: provider, TimeScale: timeScale()})
	})
}
