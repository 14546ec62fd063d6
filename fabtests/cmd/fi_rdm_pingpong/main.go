// Command fi_rdm_pingpong measures latency of messages on an RDM endpoint.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.RDMPingPong.Main() }
