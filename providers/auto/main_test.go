package auto

import (
	"log"
	"os"
	"testing"

	"github.com/go-ofi/gofabric/fabtests"
	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) {
	if s := os.Getenv(agentVariable); s == "" {
		testenv.Main(m)
	} else if err := runAgent(s, os.Stdin); err != nil {
		log.Fatal(err)
	}
}

// Its sessions start on tcp, and on Linux move to shm while each case runs.
func TestConformance(t *testing.T) { fabtests.Test(t, fabtests.Config{Provider: providerName}) }
