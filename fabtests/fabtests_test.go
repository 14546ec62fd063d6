package fabtests_test

import (
	"testing"

	"github.com/go-ofi/gofabric/fabtests"
	"github.com/go-ofi/gofabric/internal/testenv"
	_ "github.com/go-ofi/gofabric/providers/all"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTCP(t *testing.T) { fabtests.Test(t, fabtests.Config{Provider: "tcp"}) }
