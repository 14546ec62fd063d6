//go:build ofi && linux && cgo

package ofi_test

import (
	"testing"

	"github.com/go-ofi/gofabric/fabtests"
	"github.com/go-ofi/gofabric/internal/testenv"
	_ "github.com/go-ofi/gofabric/providers/ofi"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestConformance(t *testing.T) {
	for _, variant := range []string{"tcp", "shm"} {
		t.Run(variant, func(t *testing.T) { fabtests.Test(t, fabtests.Config{Provider: "ofi:" + variant}) })
	}
}
