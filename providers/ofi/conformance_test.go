//go:build ofi && linux && cgo

package ofi_test

import (
	"os"
	"testing"

	"github.com/go-ofi/gofabric/fabtests"
	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestConformance(t *testing.T) {
	for _, variant := range []string{"tcp", "shm"} {
		t.Run(variant, func(t *testing.T) { fabtests.Test(t, fabtests.Config{Provider: "ofi:" + variant}) })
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
