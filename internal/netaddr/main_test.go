package netaddr

import (
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
