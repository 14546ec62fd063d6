// Command fi_rdm_tagged_bw measures bandwidth of tagged messages on an RDM endpoint.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.RDMTaggedBandwidth.Main() }
