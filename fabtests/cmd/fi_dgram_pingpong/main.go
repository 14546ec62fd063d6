// Command fi_dgram_pingpong measures latency of datagrams.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.DgramPingPong.Main() }
