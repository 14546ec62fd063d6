// Command fi_info lists the providers and domains that this host can use, and says why the others cannot
// be used. Run it with -h for its flags.
package main

import (
	"context"
	"os"

	"github.com/go-ofi/gofabric/fabtests/internal/fiinfo"
)

func main() { os.Exit(fiinfo.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)) }
