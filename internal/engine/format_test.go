package engine

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/atomics"
	"github.com/go-ofi/gofabric/internal/driver"
)

func wantFrom[T ~uint8 | ~uint64](t *testing.T, first T, values ...T) {
	t.Helper()
	for i, v := range values {
		if v != first+T(i) {
			t.Errorf("%T %v is %d, and was %d", v, v, v, first+T(i))
		}
	}
}

// These numbers are part of link.Version 1, like the bytes in that package's tests.
func TestNumbersOnTheWire(t *testing.T) {
	wantFrom(t, 0, allowed, deniedKey, deniedRange, deniedWrite, deniedRead, deniedOther)
	wantFrom(t, 0, driver.RDM, driver.MSG)
	wantFrom(t, 1, atomics.Min, atomics.Max, atomics.Sum, atomics.Prod, atomics.LogicalOr, atomics.LogicalAnd,
		atomics.BitOr, atomics.BitAnd, atomics.LogicalXor, atomics.BitXor, atomics.Read, atomics.Write,
		atomics.Cswap, atomics.CswapNE, atomics.CswapLE, atomics.CswapLT, atomics.CswapGE, atomics.CswapGT, atomics.MaskSwap)
	wantFrom(t, 1, atomics.Int8, atomics.Uint8, atomics.Int16, atomics.Uint16, atomics.Int32, atomics.Uint32,
		atomics.Int64, atomics.Uint64, atomics.Float32, atomics.Float64)
	access := []driver.Access{driver.RemoteRead, driver.RemoteWrite, driver.Watched, driver.Direct}
	if diff := cmp.Diff([]driver.Access{1, 2, 4, 8}, access); diff != "" {
		t.Error(diff)
	}
	if maxReads != 4096 || maxAtomicSize != 4096 {
		t.Error("a peer ends the connection if these limits are exceeded")
	}
}
