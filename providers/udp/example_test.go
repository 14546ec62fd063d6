package udp_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"strings"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
)

func Example() {
	ctx := context.Background()
	server, err := fabric.Open(ctx, fabric.Hints{Provider: "udp", Type: fabric.DGRAM, Source: "localhost:0"})
	check(err)
	socket, err := net.Dial("udp", strings.TrimPrefix(server.Name(), "udp://"))
	check(err)
	_, err = socket.Write([]byte("Hello"))
	check(err)

	entry, err := server.Recv(ctx, make([]byte, 1472), av.Any)
	check(err)
	check(server.Send(ctx, entry.Buf, entry.Source)) // the sender need not have been inserted

	reply := make([]byte, 5)
	_, err = socket.Read(reply)
	check(err)
	fmt.Printf("%s\n", reply)
	check(socket.Close())
	check(server.Close())
	// Output: Hello
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
