//go:build verbs && cgo && linux

package verbs

import (
	"os"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests"
	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestConformance(t *testing.T) {
	discover(t, fabric.Hints{})
	collectGarbage(t)
	c := fabtests.Config{Provider: "verbs"}
	if os.Getenv("RDMA_VM") != "" {
		if c.TimeScale = 5; !testenv.Long() {
			c.MaxSize = 256 << 10
		}
	}
	fabtests.Test(t, c)
}
