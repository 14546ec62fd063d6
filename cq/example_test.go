package cq_test

import (
	"context"
	"fmt"
	"log"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Each posted operation gives one entry, with its token. Failures are entries too.
func ExampleQueue_Wait() {
	ctx := context.Background()
	ep, err := fabric.Open(ctx, fabric.Hints{Source: "localhost:0"})
	check(err)
	self, err := ep.AV().Insert(ctx, ep.Name())
	check(err)

	check(ep.PostRecv(make([]byte, 8), av.Any, "roomy"))
	check(ep.PostRecv(make([]byte, 2), av.Any, "short"))
	check(ep.Inject(ctx, []byte("one"), self))
	check(ep.Inject(ctx, []byte("two"), self))

	entries := make([]cq.Entry, 16)
	for left := 2; left > 0; {
		n, err := ep.RxCQ().Wait(ctx, entries)
		check(err)
		for _, e := range entries[:n] {
			fmt.Printf("%v: %q, failed: %v\n", e.Token, e.Buf, e.Err != nil)
		}
		left -= n
	}
	check(ep.Close())
	// Output:
	// roomy: "one", failed: false
	// short: "tw", failed: true
}

// A counter waits for many operations that write no entries.
func ExampleCounter() {
	ctx := context.Background()
	found, err := fabric.GetInfo(ctx, fabric.Hints{Source: "localhost:0"})
	check(err)
	f, err := fabric.OpenFabric(found[0])
	check(err)
	domain, err := f.OpenDomain(fabric.DomainAttr{})
	check(err)
	sent, err := domain.OpenCounter()
	check(err)
	ep, err := domain.OpenEndpoint(fabric.EndpointAttr{TxCounter: sent})
	check(err)
	self, err := ep.AV().Insert(ctx, ep.Name())
	check(err)

	for range 10 {
		check(ep.Post(&fabric.Op{Kind: fabric.OpSend, Flags: fabric.NoCompletion, Peer: self, Buf: []byte("quiet")}))
	}
	check(sent.Wait(ctx, 10))
	fmt.Println(sent.Value())
	check(f.Close())
	// Output: 10 0
}
