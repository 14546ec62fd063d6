//go:build !(verbs && cgo && linux)

package verbs_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
	_ "github.com/go-ofi/gofabric/providers/verbs"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestSaysHowToBuildItIn(t *testing.T) {
	t.Setenv("FI_PROVIDER", "")
	_, err := fabric.GetInfo(t.Context(), fabric.Hints{Provider: "verbs"})
	if !errors.Is(err, fabric.ErrNoProvider) || !strings.Contains(err.Error(), "-tags verbs") {
		t.Fatalf("got %v, want ErrNoProvider that names the build tag", err)
	}
}
