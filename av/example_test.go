package av_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all"
)

// Inserting makes no connection, so the peer need not exist yet.
func ExampleVector_Insert() {
	ctx := context.Background()
	ep, err := fabric.Open(ctx, fabric.Hints{Source: "localhost:0"})
	if err != nil {
		log.Fatal(err)
	}
	peer, err := ep.AV().Insert(ctx, "localhost:1234")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(peer, peer == av.Any)

	// A handle that was removed never comes to mean another peer.
	if err := ep.AV().Remove(peer); err != nil {
		log.Fatal(err)
	}
	fmt.Println(errors.Is(ep.TryInject(nil, peer), fabric.ErrInvalid), ep.Close())
	// Output:
	// tcp://127.0.0.1:1234 false
	// true <nil>
}
