// Command fi_pingpong measures round trips of messages, as a first test of a provider.
// Run it with -h for its flags.
package main

import "github.com/go-ofi/gofabric/fabtests/internal/harness"

func main() { harness.PingPong.Main() }
