package harness

import (
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv/stray"
)

func TestStrayConnectionsBeforeTheClient(t *testing.T) {
	eachIsolated(t, []string{
		"fi_pingpong", "fi_pingpong -e msg", "fi_pingpong -e dgram", "fi_pingpong -p shm", "fi_pingpong -p shm -e msg",
		"fi_rdm_tagged_bw", "fi_rdm_tagged_bw -b", "fi_rdm_pingpong -E -p shm", "fi_rdm_bw_mt -n 2", "fi_dgram_pingpong",
		"fi_msg_pingpong", "fi_msg_pingpong -E", "fi_msg_bw -b", "fi_rma_bw -e msg -b",
	}, func(t *testing.T, line string) {
		line = blocking(line + " -I 10 -S 64")
		server := ours(t, line).start()
		for word := range strings.FieldsSeq(server.Await(&server.Stderr, `listening on (.*)\n`)) {
			switch port := strings.Trim(word[strings.LastIndex(word, ":")+1:], ","); {
			case strings.HasPrefix(word, "udp://"):
				stray.Datagrams(t, "127.0.0.1:"+port)
			case strings.Contains(word, ":"):
				stray.Connect(t, "127.0.0.1:"+port)
			}
		}
		ours(t, line+" 127.0.0.1").start().exits(0).prints("64")
		server.exits(0).prints("64")
	})
}

// fi_pingpong's server tells each connection of an endpoint on the interface that it came by.
func TestStrayConnectionOnAnotherInterface(t *testing.T) {
	eachIsolated(t, []string{"fi_pingpong", "fi_pingpong -e msg"}, func(t *testing.T, line string) {
		needIPv6(t)
		line = blocking(line + " -I 10 -S 64")
		server := ours(t, line).start()
		server.address()
		stray.Connect(t, "[::1]:47592")
		ours(t, line+" 127.0.0.1").start().exits(0).says("to tcp://127.0.0.1:")
		server.exits(0).prints("64")
	})
}

func TestStrayDatagramsDuringARun(t *testing.T) {
	t.Parallel()
	isolated(t, func(t *testing.T) {
		line := blocking("fi_dgram_pingpong -I 1000 -S r:100,1,1000")
		server := ours(t, line).start()
		client := ours(t, line+" 127.0.0.1").start()
		client.Await(&client.Stdout, "bytes")
		stray.Datagrams(t, "127.0.0.1:9228")
		sent := strings.Count(client.Stdout.String(), "\n")
		for range sent + 3 {
			client.Line()
		}
		if strings.Contains(server.Stderr.String(), "unexpected") {
			t.Error(server)
		}
	})
}

func TestSideSocketKeepsToThePortRange(t *testing.T) {
	eachIsolated(t, []string{"fi_pingpong -B 0", "fi_rdm_bw -b=0 -p shm", "fi_dgram_pingpong -b=0"}, func(t *testing.T, line string) {
		server := ours(t, line, "FI_TCP_PORT_LOW_RANGE=5000", "FI_TCP_PORT_HIGH_RANGE=5000").start()
		if port := server.Await(&server.Stderr, `listening on .*:(\d+)\n`); port != "5000" {
			t.Errorf("the side socket is on port %s: %v", port, server)
		}
		ours(t, line, "FI_TCP_PORT_LOW_RANGE=5000", "FI_TCP_PORT_HIGH_RANGE=5000", "FI_PROVIDER=shm,udp").start().exits(98).says("in use")
	})
}
