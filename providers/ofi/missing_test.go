//go:build !(ofi && linux && cgo)

package ofi_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/ofi"
)

func TestSaysHowToBuildItIn(t *testing.T) {
	for _, name := range []string{"ofi", "ofi:efa", "efa"} {
		_, err := fabric.GetInfo(t.Context(), fabric.Hints{Provider: name})
		if !errors.Is(err, fabric.ErrNoProvider) || !strings.Contains(err.Error(), "-tags ofi") {
			t.Errorf("asking for %q gave %v", name, err)
		}
	}
}
