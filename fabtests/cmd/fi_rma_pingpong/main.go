// Command fi_rma_pingpong measures latency of remote writes or reads.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.RMAPingPong.Main() }
