// Command fi_rdm_bw measures bandwidth of messages on an RDM endpoint.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.RDMBandwidth.Main() }
