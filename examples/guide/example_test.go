package guide_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabnet"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/group"
	_ "github.com/go-ofi/gofabric/providers/all"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example_firstMessage() {
	ctx := context.Background()
	alice, err := fabric.Open(ctx, fabric.Hints{Source: "localhost:0"})
	check(err)
	bob, err := fabric.Open(ctx, fabric.Hints{Source: "localhost:0"})
	check(err)

	toBob, err := alice.AV().Insert(ctx, bob.Name())
	check(err)
	check(alice.Send(ctx, []byte("Hello"), toBob))

	entry, err := bob.Recv(ctx, make([]byte, 64), av.Any)
	check(err)
	fmt.Printf("%s\n", entry.Buf)

	check(alice.Close())
	check(bob.Close())
	// Output: Hello
}

func twoEndpoints(ctx context.Context) (alice, bob *fabric.Endpoint, toBob av.Addr, closeBoth func()) {
	alice, err := fabric.Open(ctx, fabric.Hints{Source: "localhost:0"})
	check(err)
	bob, err = fabric.Open(ctx, fabric.Hints{Source: "localhost:0"})
	check(err)
	toBob, err = alice.AV().Insert(ctx, bob.Name())
	check(err)
	return alice, bob, toBob, func() {
		check(alice.Close())
		check(bob.Close())
	}
}

func Example_tags() {
	ctx := context.Background()
	alice, bob, toBob, closeBoth := twoEndpoints(ctx)
	defer closeBoth()

	for tag, text := range []string{"routine", "urgent"} {
		_, err := alice.Do(ctx, &fabric.Op{Kind: fabric.OpSendTagged, Peer: toBob, Tag: uint64(tag), Buf: []byte(text)})
		check(err)
	}
	entry, err := bob.Do(ctx, &fabric.Op{Kind: fabric.OpRecvTagged, Tag: 1, MaxAlloc: 1 << 20})
	check(err)
	fmt.Printf("%s\n", entry.Buf)
	// Output: urgent
}

func Example_lateReply() {
	const requestID = 7
	ctx := context.Background()
	alice, _, toBob, closeBoth := twoEndpoints(ctx)
	defer closeBoth()

	impatient, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	_, err := alice.Do(impatient, &fabric.Op{Kind: fabric.OpRecvTagged, Flags: fabric.Discard, Peer: toBob, Tag: requestID, MaxAlloc: 1 << 20})
	fmt.Println(errors.Is(err, fabric.ErrCanceled))
	// Output: true
}

func Example_background() {
	ctx := context.Background()
	alice, bob, toBob, closeBoth := twoEndpoints(ctx)
	defer closeBoth()
	bulk := bytes.Repeat([]byte("bulk"), 1<<16)
	region, err := bob.Domain().Register(make([]byte, len(bulk)), fabric.RegionAttr{RemoteWrite: true})
	check(err)

	check(alice.Post(&fabric.Op{Kind: fabric.OpWrite, Flags: fabric.Background, Peer: toBob, Remote: region.Remote(), Buf: bulk}))
	check(alice.Send(ctx, []byte("urgent"), toBob))
	_, err = alice.Do(ctx, &fabric.Op{Kind: fabric.OpSend, Flags: fabric.Fence, Peer: toBob, Buf: []byte("written")})
	check(err)

	for range 2 {
		entry, err := bob.Recv(ctx, make([]byte, 64), av.Any)
		check(err)
		fmt.Printf("%s ", entry.Buf)
	}
	fmt.Println(bytes.Equal(region.Bytes(), bulk))
	// Output: urgent written true
}

func Example_serveAfterLoss() {
	ctx := context.Background()
	alice, bob, toBob, closeBoth := twoEndpoints(ctx)
	defer closeBoth()
	check(alice.Send(ctx, []byte("request"), toBob))

	entry, err := bob.Recv(ctx, make([]byte, 64), av.Any)
	check(err)
	if err := bob.Ready(ctx, entry.Source); err != nil {
		log.Print(err) // an earlier session's loss does not concern this request
	}
	check(bob.Send(ctx, []byte("reply"), entry.Source))

	entry, err = alice.Recv(ctx, make([]byte, 64), toBob)
	check(err)
	fmt.Printf("%s\n", entry.Buf)
	// Output: reply
}

func Example_scatteredPages() {
	const pageSize = 2
	ctx := context.Background()
	alice, bob, toBob, closeBoth := twoEndpoints(ctx)
	defer closeBoth()
	pages := [][]byte{[]byte("aa"), []byte("bb"), []byte("cc")}
	cache, err := bob.Domain().Register(bytes.Repeat([]byte("."), 6*pageSize), fabric.RegionAttr{RemoteWrite: true})
	check(err)

	op := fabric.Op{Kind: fabric.OpWrite, Peer: toBob}
	for i, slot := range []uint64{5, 0, 2} {
		op.Vec = append(op.Vec, pages[i])
		op.Pieces = append(op.Pieces, fabric.Piece{Remote: cache.Remote(), Offset: slot * pageSize, Len: pageSize})
	}
	_, err = alice.Do(ctx, &op)
	check(err)

	check(alice.Send(ctx, nil, toBob))
	_, err = bob.Recv(ctx, nil, av.Any)
	check(err)
	fmt.Printf("%s\n", cache.Bytes())
	// Output: bb..cc....aa
}

func Example_queues() {
	ctx := context.Background()
	alice, bob, toBob, closeBoth := twoEndpoints(ctx)
	defer closeBoth()

	words := []string{"one", "two", "three"}
	for slot, word := range words {
		check(bob.PostRecv(make([]byte, 64), av.Any, slot))
		check(alice.Inject(ctx, []byte(word), toBob))
	}
	entries := make([]cq.Entry, 16)
	for left := len(words); left > 0; {
		n, err := bob.RxCQ().Wait(ctx, entries)
		check(err)
		for _, entry := range entries[:n] {
			check(entry.Err)
			fmt.Printf("%v: %s\n", entry.Token, entry.Buf)
		}
		left -= n
	}
	// Output:
	// 0: one
	// 1: two
	// 2: three
}

func Example_remoteMemory() {
	ctx := context.Background()
	alice, bob, toBob, closeBoth := twoEndpoints(ctx)
	defer closeBoth()

	region, err := bob.Domain().Alloc(4096, fabric.RegionAttr{RemoteRead: true, RemoteWrite: true})
	check(err)
	handle, err := region.Remote().MarshalBinary() // for Bob to send to Alice
	check(err)

	var remote fabric.Remote
	check(remote.UnmarshalBinary(handle))
	_, err = alice.Do(ctx, &fabric.Op{Kind: fabric.OpWrite, Peer: toBob, Remote: remote, Offset: 8, Buf: []byte("Hello")})
	check(err)
	check(alice.Send(ctx, []byte("written"), toBob))

	_, err = bob.Recv(ctx, make([]byte, 64), av.Any)
	check(err)
	fmt.Printf("%s\n", region.Bytes()[8:13])
	check(region.Close())
	// Output: Hello
}

func Example_http() {
	ctx := context.Background()
	network := fabnet.Config{} // or fabnet.Config{Provider: "shm"}
	listener, err := network.Listen(ctx, "localhost:0")
	check(err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "Hello")
	})}
	go func() { _ = server.Serve(listener) }()

	client := &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return network.Dial(ctx, address)
		},
	}}
	response, err := client.Get("http://" + listener.Addr().String())
	check(err)
	body, err := io.ReadAll(response.Body)
	check(err)
	fmt.Printf("%s\n", body)

	check(response.Body.Close())
	client.CloseIdleConnections()
	check(server.Shutdown(ctx))
	// Output: Hello
}

func worker(ctx context.Context, hints fabric.Hints, config group.Config) {
	ep, err := fabric.Open(ctx, hints)
	check(err)
	g, err := group.Join(ctx, ep, config)
	check(err)

	next := (g.Rank() + 1) % g.Size()
	check(ep.Send(ctx, []byte{byte(g.Rank())}, g.Addr(next)))
	entry, err := ep.Recv(ctx, make([]byte, 1), av.Any)
	check(err)

	total := []int{int(entry.Buf[0])}
	check(group.Allreduce(ctx, g, total, group.Sum))
	if g.Rank() == 0 {
		fmt.Println("the ranks add up to", total[0])
	}
	check(g.Close())
	check(ep.Close())
}

func Example_job() {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	check(free.Close())
	var ranks sync.WaitGroup
	for rank := range 4 {
		ranks.Go(func() {
			worker(context.Background(), fabric.Hints{Source: "localhost:0"}, group.Config{Root: free.Addr().String(), Rank: rank, Size: 4})
		})
	}
	ranks.Wait()
	// Output: the ranks add up to 6
}
