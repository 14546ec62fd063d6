//go:build linux

package shm

import (
	"testing"

	"github.com/go-ofi/gofabric/fabtests"
)

func TestConformance(t *testing.T) { fabtests.Test(t, fabtests.Config{Provider: providerName}) }

func TestConformanceWithoutCMA(t *testing.T) {
	t.Setenv(disableCMASetting.Name, "1")
	fabtests.Test(t, fabtests.Config{Provider: providerName, MaxSize: 2 * maxChunk})
}
