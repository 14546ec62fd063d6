// Package auto is a provider that reaches each peer in the best way: a neighbour by shm, a host with RDMA by verbs,
// and any other by tcp, over every card that the two share. Importing it registers the provider "auto", which is
// used only when it is asked for by name.
//
// Its names are tcp's, and peers meet over tcp, so a tcp endpoint or a C program is a peer like any other. MSG
// endpoints stay on tcp.
package auto

import (
	_ "github.com/go-ofi/gofabric/providers/shm"   // registers itself
	_ "github.com/go-ofi/gofabric/providers/tcp"   // registers itself
	_ "github.com/go-ofi/gofabric/providers/verbs" // registers itself
)
