// Package udp is the provider of DGRAM endpoints, in pure Go. Import it for its side effect:
//
//	import _ "github.com/go-ofi/gofabric/providers/udp"
//
// A message is one UDP datagram with no header, as with C libfabric's udp provider, so the two
// pair. Messages may be lost or reordered. Names look like "udp://10.0.0.7:4000".
package udp
