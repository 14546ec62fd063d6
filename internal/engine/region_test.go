package engine_test

import (
	"context"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/memlink"
)

// Otherwise a deferred Close would hang, and the panic would never be printed.
func TestAPanicInARegionsConditionReleasesTheDomain(t *testing.T) {
	onRig(t, memlink.Faults{}, func(r *rig) {
		region := must(r.domains[0].Alloc(8, fabric.RegionAttr{Watch: true}))
		func() {
			defer func() {
				if recover() == nil {
					r.Error("the panic was lost")
				}
			}()
			_ = region.Wait(context.Background(), func([]byte) bool { panic("in the condition") })
		}()
		must(0, region.Wait(r.Context(), func([]byte) bool { return true }))
		must(0, region.Close())
	})
}
