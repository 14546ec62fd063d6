package main

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestMain(m *testing.M) {
	jobs.Main(m, func() {
		if path := os.Getenv("INPUT"); path != "" {
			os.Stdin, _ = os.Open(path) // a failure shows when it is read
		}
		main()
	})
}

func TestBlockstore(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		server := jobs.Start(t, nil, jobs.Self(t), "-listen", jobs.AnyPort()).Line()
		put := func(block string, size int) (*jobs.Process, string) {
			data, path := make([]byte, size), filepath.Join(t.TempDir(), "input")
			_, _ = rand.Read(data)
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
			return jobs.Start(t, []string{"INPUT=" + path}, jobs.Self(t), server, "put", block), string(data)
		}

		want := map[string]string{"9": ""}
		for _, sizes := range []map[string]int{{"0": 1000, "1": 7, "15": blockSize}, {"0": 100_003, "1": 0}} {
			var clients []*jobs.Process
			for block, size := range sizes {
				client, data := put(block, size)
				clients, want[block] = append(clients, client), data
			}
			for _, client := range clients {
				client.Output()
			}
		}
		for _, bad := range []struct {
			block string
			size  int
			says  string
		}{{"16", 1, "blocks 0 to 15"}, {"0", blockSize + 1, "longer than a block"}} {
			client, _ := put(bad.block, bad.size)
			if _, stderr, err := client.Wait(); err == nil || !strings.Contains(stderr, bad.says) {
				t.Errorf("a put of %d bytes in block %s ended with %v: %s", bad.size, bad.block, err, stderr)
			}
		}
		for block, data := range want {
			if got := jobs.Start(t, nil, jobs.Self(t), server, "get", block).Output(); got != data {
				t.Errorf("block %s has %d bytes that are not the %d that were put", block, len(got), len(data))
			}
		}
	})
}
