package pages

import (
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// Otherwise every operation would pay for a check.
func TestTheHeapIsRecognised(t *testing.T) {
	for _, size := range []int{1, 1 << 20, 200 << 20} {
		if OffHeap(make([]byte, size)) {
			t.Errorf("a slice of %d bytes seems to lie outside the heap", size)
		}
	}
}
