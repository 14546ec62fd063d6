package fabnet_test

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/go-ofi/gofabric/fabnet"
	_ "github.com/go-ofi/gofabric/providers/all"
)

func Example() {
	ctx := context.Background()
	network := fabnet.Config{} // or fabnet.Config{Provider: "shm"}
	listener, err := network.Listen(ctx, "localhost:0")
	check(err)

	client, err := network.Dial(ctx, listener.Addr().String()) // usually in another process
	check(err)
	_, err = io.WriteString(client, "Hello")
	check(err)
	check(client.Close())

	server, err := listener.Accept()
	check(err)
	text, err := io.ReadAll(server)
	check(err)
	fmt.Printf("%s\n", text)
	check(server.Close())
	check(listener.Close())
	// Output: Hello
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
