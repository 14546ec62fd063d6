// Command runfabtests runs the conformance suite, and each benchmark with data checks, on every available
// provider: on one host, or as server and client across two. Run it with -h for its flags.
package main

import (
	"os"

	"github.com/go-ofi/gofabric/fabtests/internal/runner"
)

func main() { os.Exit(runner.Main(os.Args[1:])) }
