//go:build linux

package shm

import (
	"os"
	"runtime"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
)

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// There are more peers than C libfabric's shm takes, and each has filled both rings before it goes idle.
func TestIdlePeersHoldLittleMemory(t *testing.T) {
	if os.Getpagesize() > 4096 {
		testenv.Missing(t, "pages of 4 KiB")
	}
	const peers, limit = 260, 64 << 10
	t.Setenv(disableCMASetting.Name, "1")
	hub, spokes := open(t, ""), open(t, "").Domain()
	before := heapInUse()
	for i := range peers {
		ep, err := spokes.OpenEndpoint(fabric.EndpointAttr{})
		check(t, err)
		n := []int{ring.Size, residentLen / 2, 1, 1}[i%4]
		carry(t, ep, hub.Name(), hub, n)
		carry(t, hub, ep.Name(), ep, n)
	}
	heap := (heapInUse() - before) / peers / 2 // this process has both ends of each link
	eventually(t, "every link is within the limit", func() bool {
		all := mappings(t, "gofabric-rings")
		for _, kib := range all {
			if kib<<10+2*os.Getpagesize()+heap > limit { // with the bell and the gate
				return false
			}
		}
		return len(all) == 2*peers
	})
	carry(t, hub, hub.Name(), hub, ring.Size)
}
