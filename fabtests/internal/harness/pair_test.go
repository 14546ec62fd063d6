package harness

import (
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
)

const sameOptions = "both ends need the same program and the same options"

// endless prints a row, and then runs until it is stopped.
const endless = " -w 0 -I 200 -S r:1,1,100k"

func TestMismatchedOptions(t *testing.T) {
	for _, c := range []struct{ server, client, says string }{
		{"fi_rdm_pingpong -I 10 -S 64", "fi_rdm_pingpong -I 10 -S 128", "128 bytes, where one of 64 was due"},
		{"fi_rdm_pingpong -I 10 -S 64", "fi_rdm_pingpong -I 10 -S 1m", "truncated"},
		{"fi_msg_pingpong -I 20 -S 64", "fi_msg_pingpong -I 10 -S 64", "4 bytes, where one of 64 was due"},
		{"fi_msg_bw -I 100 -S 64 -W 32", "fi_msg_bw -I 100 -S 64 -W 8", ""},
		{"fi_rma_pingpong -I 10 -S 64 -o read", "fi_rma_pingpong -I 10 -S 64 -o writedata", ""},
		{"fi_rdm_pingpong", "fi_rdm_tagged_pingpong", "lost the peer"},
		{"fi_rdm_pingpong -S 64", "fi_rma_pingpong -S 64", "24 bytes"},
	} {
		t.Run(c.server+" and "+c.client, func(t *testing.T) {
			t.Parallel()
			server, address := serve(t, c.server+" --timeout 2")
			client := ours(t, blocking(c.client+" --timeout 2 "+address)).start()
			client.exits(13, 61, 74, 107, 111).says("the same options")
			server.exits(61, 74, 107).says(sameOptions, c.says)
		})
	}
}

func TestDeadPeer(t *testing.T) {
	each(t, []string{"fi_rdm_tagged_pingpong", "fi_msg_bw", "fi_rma_pingpong"}, func(t *testing.T, line string) {
		for _, victim := range []int{0, 1} {
			server, address := serve(t, line+endless)
			ends := []*process{server, ours(t, blocking(line+endless+" "+address)).start()}
			ends[1].Await(&ends[1].Stdout, "bytes")
			ends[victim].Kill()
			ends[1-victim].exits(61, 107).says("peer", sameOptions)
		}
	})
}

func TestPortInUse(t *testing.T) {
	t.Parallel()
	_, address := serve(t, "fi_msg_bw")
	ours(t, "fi_msg_bw -s "+address).start().exits(98).says("in use")
}

// The client is the test itself, which starts as the real one does and then sends one wrong byte.
func TestDataCheckFindsDamage(t *testing.T) {
	each(t, []string{"fi_msg_pingpong -I 1", "fi_msg_bw -I 3"}, func(t *testing.T, line string) {
		server, address := serve(t, line+" -v -w 0 -S 200")
		ep, err := fabric.Open(t.Context(), fabric.Hints{Type: fabric.MSG, Dest: address})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = ep.Close() }()
		good, bad := make([]byte, 200), make([]byte, 200)
		fill(good, 0)
		fill(bad, 0)
		bad[150] = '!'
		messages := [][]byte{nil, bad}
		if strings.Contains(line, "bw") { // later messages must not hide it
			messages = append(messages, good, good)
		}
		for _, message := range messages {
			if err := ep.Send(t.Context(), message, ep.PeerAddr()); err != nil {
				t.Fatal(err)
			}
		}
		server.exits(5).says("byte 150 of 200 is 0x21")
	})
}
