//go:build linux && variants

package shm

import (
	"testing"

	"github.com/go-ofi/gofabric/fabtests"
)

func TestConformanceWithoutCMA(t *testing.T) {
	t.Setenv(disableCMASetting.Name, "1")
	fabtests.Test(t, fabtests.Config{Provider: providerName, MaxSize: 2 * maxChunk})
}
