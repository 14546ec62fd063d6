package rpc_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	_ "github.com/go-ofi/gofabric/providers/all"
	"github.com/go-ofi/gofabric/rpc"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	values := map[string][]byte{"greeting": []byte("Hello, world")}
	get := func(ctx context.Context, r *rpc.Request) ([]byte, error) {
		value, ok := values[string(r.Args)]
		if !ok {
			return nil, &rpc.Error{Code: 404, Message: "no such key"}
		}
		return []byte("text/plain"), r.Push(ctx, 0, value)
	}
	server, err := rpc.Config{}.Listen(ctx, "localhost:0", map[string]rpc.Handler{"get": get})
	check(err)

	client, err := rpc.Config{}.Dial(ctx, server.Name())
	check(err)
	pages := [][]byte{make([]byte, 6), make([]byte, 6)}
	reply, err := client.CallBulk(ctx, "get", []byte("greeting"), rpc.Bulk{Recv: pages})
	check(err)
	fmt.Printf("%s: %s\n", reply, bytes.Join(pages, nil))

	check(client.Close())
	check(server.Shutdown(ctx))
	// Output: text/plain: Hello, world
}
