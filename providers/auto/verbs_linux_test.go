//go:build verbs

package auto

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
)

func packetsSent(t *testing.T) (total int) {
	counters, _ := filepath.Glob("/sys/class/infiniband/*/ports/*/hw_counters/sent_pkts")
	for _, counter := range counters {
		text, err := os.ReadFile(counter)
		if err != nil {
			t.Fatal(err)
		}
		n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		total += n
	}
	return total
}

// Each end has a place of its own for shm, as if they were on two hosts.
func TestMovesToVerbs(t *testing.T) {
	address := os.Getenv("RDMA_ADDR")
	if address == "" {
		testenv.Missing(t, "an RDMA device, whose address is in RDMA_ADDR")
	}
	const size, packet = 64 << 10, 4096
	sender := start(t, nil, setup{Size: size}, "FI_TCP_IFACE="+address, "FI_SHM_DIR="+t.TempDir())
	receiver := start(t, nil, setup{Size: size}, "FI_TCP_IFACE="+address, "FI_SHM_DIR="+t.TempDir())
	sender.ask(receiver.ask("").Name)
	sender.has("verbs ", "")
	receiver.has("verbs ", "")
	before, enough := packetsSent(t), receiver.ask("").Received+200 // more than credit lets be on their way
	receiver.await("messages arrive", func(r report) bool { return r.Received > enough })
	if sent := packetsSent(t) - before; sent < 100*size/packet {
		t.Errorf("the device has sent %d packets", sent)
	}
}
