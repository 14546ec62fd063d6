package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
)

// pairWithC runs our program with the C one at path, as the server and then as the client. A -p ends the line, and
// is ours alone.
func pairWithC(t *testing.T, path, line, rows string, env ...string) {
	t.Helper()
	_, args, _ := strings.Cut(line, " ")
	args, _, _ = strings.Cut(args, " -p ")
	if strings.Contains(line, "dgram") {
		args += " -p udp"
	} else {
		args += " -p tcp"
	}
	server := ours(t, blocking(line)).start()
	server.address()
	client := command(t, path, args+" 127.0.0.1", env...).start()
	succeed(t, server, client)
	client.prints(rows)

	server = command(t, path, args, env...).start()
	client = ours(t, blocking(line+" 127.0.0.1")).start()
	succeed(t, client, server)
	client.prints(rows)
}

// succeed waits for our end first, since C would wait for ever for a peer that has failed.
func succeed(t *testing.T, our, their *process) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the C end: %v", their)
		}
	}()
	our.exits(0)
	their.exits(0)
}

func TestWithCPingPong(t *testing.T) {
	prefix := os.Getenv("C_PEERS")
	path, err := exec.LookPath(PingPong.name)
	if prefix == "" || err != nil {
		testenv.Missing(t, "it needs libfabric's fi_pingpong on PATH, and C_PEERS to name a prefix with libfabric 2.6")
	}
	library := "LD_LIBRARY_PATH=" + filepath.Join(prefix, "lib")
	eachIsolated(t, []string{"-e msg", "-e rdm", "-e rdm -m tagged", "-e dgram", "-e rdm -m tagged -p auto"}, func(t *testing.T, args string) {
		rows := defaultRows
		if args == "-e dgram" {
			rows = "64 256 1k"
		}
		pairWithC(t, path, "fi_pingpong -c "+args, rows, library)
	})
}

// twinRuns has each fabtests program with each of -v, -U, -E and -b that its C twin supports.
func twinRuns() []string {
	var lines []string
	add := func(variants string, programs ...string) {
		for _, program := range programs {
			for variant := range strings.SplitSeq(variants, ",") {
				lines = append(lines, strings.TrimSpace(program+" "+variant))
			}
		}
	}
	// On a connected endpoint, C needs -O beside -b or -E, and its -o tagged does not work on tcp.
	const connected = ",-v,-O 127.0.0.1 -E,-O 127.0.0.1 -b -v"
	add(connected, "fi_msg_pingpong", "fi_msg_bw")
	add(",-v,-U,-E,-b -v", "fi_rdm_pingpong", "fi_rdm_tagged_pingpong", "fi_rdm_bw", "fi_rdm_tagged_bw")
	add("-r -v,-r -b,-t counter", "fi_rdm_pingpong", "fi_rdm_tagged_pingpong")
	add("-t counter -v,--use-fi-more,-w 0 -v", "fi_rdm_tagged_bw")
	add(",-v,-E,-b -v", "fi_rdm_cntr_pingpong", "fi_dgram_pingpong")
	add(",-U,-g,-n 2", "fi_rdm_bw_mt")
	add(",-U,-E,-b,-e msg", "fi_rma_pingpong")
	add(",-v,-U,-E,-b -v,-b,-e msg -v", "fi_rma_pingpong -o writedata", "fi_rma_pingpong -o read",
		"fi_rma_bw", "fi_rma_bw -o writedata", "fi_rma_bw -o read")
	add("-l -v", "fi_rma_bw -o read")
	return lines
}

func TestWithCFabtests(t *testing.T) {
	folder := os.Getenv("C_FABTESTS")
	if folder == "" {
		t.Skip("C_FABTESTS does not name the folder of libfabric's fabtests 2.6")
	}
	eachIsolated(t, append(twinRuns(), "fi_rma_pingpong -o read -v -W 2 -S all", "fi_rdm_tagged_bw -v -p auto", "fi_rma_bw -v -p auto",
		"fi_rma_bw -o read -b -v -p auto"), func(t *testing.T, line string) {
		name, _, _ := strings.Cut(line, " ")
		sizes, rows := " -W 4"+someSizes, someRows
		switch {
		case name == DgramPingPong.name:
			sizes, rows = "", "64 256 1k"
		case strings.HasSuffix(name, "_bw") && !strings.Contains(name, "rma") && strings.Contains(line, " -b"):
			sizes, rows = " -W 4 -S 307200", "300k" // C's server keeps a receive that is too small for the next size
		case strings.HasSuffix(line, "all"): // for which C lays its memory out in another way
			sizes, rows = " -w 0", allRows
		}
		pairWithC(t, filepath.Join(folder, name), strings.Replace(line, name, name+" -I 9"+sizes, 1), rows)
	})
}

const allRows = "1 2 3 4 6 8 12 16 24 32 48 64 96 128 192 256 384 512 768 1k 1.5k 2k 3k 4k 6k 8k 12k 16k 24k 32k 48k 64k " +
	"96k 128k 192k 256k 384k 512k 768k 1m 1.5m 2m 3m 4m 6m 8m"
