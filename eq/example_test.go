package eq_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A server learns that a client has gone, and whether it closed cleanly.
func ExampleQueue_Wait() {
	ctx := context.Background()
	server, err := fabric.Open(ctx, fabric.Hints{Source: "localhost:0"})
	check(err)
	client, err := fabric.Open(ctx, fabric.Hints{Source: "localhost:0"})
	check(err)
	peer, err := client.AV().Insert(ctx, server.Name())
	check(err)
	check(client.Inject(ctx, []byte("goodbye"), peer))
	check(client.Close())

	event, err := server.EQ().Wait(ctx)
	check(err)
	if event.Kind == eq.PeerLost && event.Peer == client.Name() {
		fmt.Println("closed cleanly:", errors.Is(event.Err, io.EOF))
	}
	check(server.Close())
	// Output: closed cleanly: true
}

func ExampleRequest_Reject() {
	ctx := context.Background()
	found, err := fabric.GetInfo(ctx, fabric.Hints{Type: fabric.MSG, Source: "localhost:0"})
	check(err)
	f, err := fabric.OpenFabric(found[0])
	check(err)
	domain, err := f.OpenDomain(fabric.DomainAttr{})
	check(err)
	listener, err := f.Listen(fabric.ListenAttr{})
	check(err)

	go func() {
		event, err := listener.EQ().Wait(ctx)
		check(err)
		check(event.Request.Reject(append([]byte("no such job: "), event.Request.Data()...)))
	}()

	_, reason, err := domain.Dial(ctx, listener.Name(), []byte("42"), fabric.EndpointAttr{})
	fmt.Printf("%v; %s\n", errors.Is(err, fabric.ErrRejected), reason)
	check(f.Close())
	// Output: true; no such job: 42
}
