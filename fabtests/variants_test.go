//go:build variants

package fabtests_test

import (
	"net"
	"testing"

	"github.com/go-ofi/gofabric/fabtests"
	"github.com/go-ofi/gofabric/internal/testenv"
	_ "github.com/go-ofi/gofabric/providers/all"
)

func TestTCPOverIPv6(t *testing.T) {
	l, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		testenv.Missing(t, "there is no IPv6 loopback: %v", err)
	}
	_ = l.Close()
	fabtests.Test(t, fabtests.Config{Provider: "tcp", Host: "::1", MaxSize: 1 << 20})
}

func TestPortableTCP(t *testing.T) {
	t.Setenv("FI_TCP_PORTABLE", "1")
	fabtests.Test(t, fabtests.Config{Provider: "tcp"})
}
