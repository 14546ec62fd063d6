// Command fi_msg_bw measures bandwidth of messages on a connected endpoint.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.MsgBandwidth.Main() }
