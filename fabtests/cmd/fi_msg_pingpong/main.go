// Command fi_msg_pingpong measures latency of messages on a connected endpoint.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.MsgPingPong.Main() }
