package fabric_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// openPair opens two endpoints, which would usually be in two processes, and returns a's handle for b.
func openPair(ctx context.Context) (a, b *fabric.Endpoint, toB av.Addr) {
	a = must(fabric.Open(ctx, fabric.Hints{Source: "localhost:0"}))
	b = must(fabric.Open(ctx, fabric.Hints{Source: "localhost:0"}))
	return a, b, must(a.AV().Insert(ctx, b.Name()))
}

// A request and its reply. The server never inserts the client: it answers the message's source.
func Example() {
	ctx := context.Background()
	server := must(fabric.Open(ctx, fabric.Hints{Source: "localhost:0"}))
	client := must(fabric.Open(ctx, fabric.Hints{Source: "localhost:0"}))

	peer := must(client.AV().Insert(ctx, server.Name()))
	check(client.Send(ctx, []byte("ping"), peer))

	request := must(server.Recv(ctx, make([]byte, 64), av.Any))
	check(server.Send(ctx, append(request.Buf, " pong"...), request.Source))

	reply := must(client.Recv(ctx, make([]byte, 64), peer))
	fmt.Printf("%s\n", reply.Buf)
	check(errors.Join(client.Close(), server.Close()))
	// Output: ping pong
}

func ExampleGetInfo() {
	ctx := context.Background()
	found := must(fabric.GetInfo(ctx, fabric.Hints{Caps: fabric.CapTagged | fabric.CapRMA, Source: "localhost:0"}))
	fmt.Println(found[0].Provider, found[0].Type)

	// The error's text has each provider's reason.
	_, err := fabric.GetInfo(ctx, fabric.Hints{Caps: fabric.CapTagged, Type: fabric.DGRAM})
	fmt.Println(errors.Is(err, fabric.ErrNoProvider))
	// Output:
	// tcp RDM
	// true
}

// Tagged messages can be received in any order. With MaxAlloc, the receiver need not know their size.
func ExampleEndpoint_Do() {
	ctx := context.Background()
	a, b, toB := openPair(ctx)

	must(a.Do(ctx, &fabric.Op{Kind: fabric.OpSendTagged, Peer: toB, Tag: 1, Buf: []byte("first")}))
	must(a.Do(ctx, &fabric.Op{Kind: fabric.OpSendTagged, Peer: toB, Tag: 2, Buf: []byte("second")}))

	for _, tag := range []uint64{2, 1} {
		entry := must(b.Do(ctx, &fabric.Op{Kind: fabric.OpRecvTagged, Tag: tag, MaxAlloc: 1 << 20}))
		fmt.Printf("%d: %s\n", entry.Tag, entry.Buf)
	}
	check(errors.Join(a.Close(), b.Close()))
	// Output:
	// 2: second
	// 1: first
}

func ExampleEndpoint_Recv_truncated() {
	ctx := context.Background()
	a, b, toB := openPair(ctx)
	check(a.Send(ctx, []byte("Hello, world"), toB))

	entry, err := b.Recv(ctx, make([]byte, 5), av.Any)
	fmt.Printf("%s, of %d bytes; %v\n", entry.Buf, entry.Len, errors.Is(err, fabric.ErrTruncated))
	check(errors.Join(a.Close(), b.Close()))
	// Output: Hello, of 12 bytes; true
}

// A full queue is waited out, not spun on.
func ExampleEndpoint_Ready() {
	ctx := context.Background()
	a, b, toB := openPair(ctx)
	const count = 10000

	go func() {
		for sent := 0; sent < count; {
			if err := a.TryInject([]byte("tick"), toB); errors.Is(err, fabric.ErrAgain) {
				check(a.Ready(ctx, toB))
			} else {
				check(err)
				sent++
			}
		}
	}()

	buf, total := make([]byte, 4), 0
	for range count {
		total += must(b.Recv(ctx, buf, av.Any)).Len
	}
	fmt.Println(total, "bytes")
	check(errors.Join(a.Close(), b.Close()))
	// Output: 40000 bytes
}

// The owner of a region takes no part in a write. A message that follows the write tells it when to look.
func ExampleDomain_Register() {
	ctx := context.Background()
	a, b, toB := openPair(ctx)

	region := must(b.Domain().Register([]byte("Hello, _____"), fabric.RegionAttr{RemoteWrite: true}))
	handle := must(region.Remote().MarshalBinary()) // to send to the peer

	var remote fabric.Remote
	check(remote.UnmarshalBinary(handle))
	must(a.Do(ctx, &fabric.Op{Kind: fabric.OpWrite, Peer: toB, Remote: remote, Offset: 7, Buf: []byte("world")}))
	check(a.Send(ctx, nil, toB))

	must(b.Recv(ctx, nil, av.Any))
	fmt.Printf("%s\n", region.Bytes())
	check(errors.Join(region.Close(), a.Close(), b.Close()))
	// Output: Hello, world
}

func ExampleFetchAdd() {
	ctx := context.Background()
	a, b, toB := openPair(ctx)
	tickets := must(b.Domain().Alloc(8, fabric.RegionAttr{RemoteRead: true, RemoteWrite: true}))

	for range 3 {
		fmt.Println(must(fabric.FetchAdd(ctx, a, toB, tickets.Remote(), 0, uint64(1))))
	}
	check(errors.Join(tickets.Close(), a.Close(), b.Close()))
	// Output:
	// 0
	// 1
	// 2
}

// A connection, with private data both ways. Closing the fabric closes all that came from it.
func ExampleDomain_Dial() {
	ctx := context.Background()
	found := must(fabric.GetInfo(ctx, fabric.Hints{Type: fabric.MSG, Source: "localhost:0"}))
	f := must(fabric.OpenFabric(found[0]))
	domain := must(f.OpenDomain(fabric.DomainAttr{}))
	listener := must(f.Listen(fabric.ListenAttr{}))

	go func() {
		request := must(listener.Next(ctx))
		ep := must(domain.Accept(request, append([]byte("welcome, "), request.Data()...), fabric.EndpointAttr{}))
		check(ep.Inject(ctx, []byte("the first message"), av.Any))
	}()

	ep, answer, err := domain.Dial(ctx, listener.Name(), []byte("client 7"), fabric.EndpointAttr{})
	check(err)
	fmt.Printf("%s\n%s\n", answer, must(ep.Recv(ctx, make([]byte, 64), av.Any)).Buf)
	check(f.Close())
	// Output:
	// welcome, client 7
	// the first message
}
