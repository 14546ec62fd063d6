// Command fi_rdm_cntr_pingpong measures latency of messages on an RDM endpoint, completed through counters.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.RDMCounterPingPong.Main() }
