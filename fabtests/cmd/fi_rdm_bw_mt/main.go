// Command fi_rdm_bw_mt measures bandwidth of messages between several threads, each with its own domain.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.RDMThreadedBandwidth.Main() }
