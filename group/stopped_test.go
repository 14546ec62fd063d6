//go:build unix

package group

import (
	"syscall"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestSilentRank(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		if !jobs.Emulated() {
			t.Setenv("PEER_TIMEOUT", "1500ms")
		}
		wantBlame(t, "barriers", syscall.SIGSTOP)
	})
}
