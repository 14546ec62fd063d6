//go:build linux

package shm

import (
	"testing"

	"github.com/go-ofi/gofabric/fabtests"
)

func TestConformance(t *testing.T) { fabtests.Test(t, fabtests.Config{Provider: providerName}) }
