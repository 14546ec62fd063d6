// Command fi_rma_bw measures bandwidth of remote writes or reads.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.RMABandwidth.Main() }
