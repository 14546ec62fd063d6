// Package tcp is the provider that works everywhere: pure Go, over IPv4 and IPv6. Import it for its effect:
//
//	import _ "github.com/go-ofi/gofabric/providers/tcp"
//
// It speaks the wire protocol of C libfabric's tcp provider, so either end of a MSG or RDM connection can be an
// unmodified C program. Two Go ends agree on more in the handshake.
//
// On Linux its sockets are polled by whoever waits for them. Elsewhere each connection is a
// net.Conn with goroutines of its own.
//
// Its settings are FI_TCP_IFACE, FI_TCP_ADVERTISE, FI_TCP_PORT_LOW_RANGE, FI_TCP_PORT_HIGH_RANGE and FI_TCP_PORTABLE.
package tcp
