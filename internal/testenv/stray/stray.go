// Package stray does to a test's server what port checks, health checks and scanners do.
package stray

import (
	"net"
	"strings"
	"testing"
)

// many is more silent connections than any server here keeps.
const many = 600

var openings = []string{
	"", "\n", "a long line of nonsense\n", "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
	"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03", // the start of TLS
	"\x00\x00\x00\x08\x04\xd2\x16\x2f",             // PostgreSQL's
	"\x00\x00", strings.Repeat("\x00", 2000), strings.Repeat("\xff", 2000),
}

// Connect sends each kind of opening to a TCP port twice, hanging up or not, and then makes many silent
// connections. Those that are left open stay so until the test ends.
func Connect(t testing.TB, address string) {
	t.Helper()
	for _, opening := range openings {
		_ = send(t, "tcp", address, opening).Close()
		send(t, "tcp", address, opening)
	}
	for range many {
		send(t, "tcp", address, "")
	}
}

// Datagrams sends each kind of opening to a UDP port.
func Datagrams(t testing.TB, address string) {
	t.Helper()
	for _, opening := range openings {
		send(t, "udp", address, opening)
	}
}

func send(t testing.TB, network, address, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, address)
	if err != nil {
		t.Fatalf("the server no longer listens: %v", err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_, _ = conn.Write([]byte(text)) // the server may have hung up
	return conn
}
