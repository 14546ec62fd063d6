package guide_test

import (
	"context"
	"encoding/json"
	"expvar"
	"fmt"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
)

func Example_watch() {
	ctx := context.Background()
	ep, err := fabric.Open(ctx, fabric.Hints{Source: "localhost:0"})
	check(err)
	gone, err := ep.Domain().OpenEndpoint(fabric.EndpointAttr{})
	check(err)
	check(gone.Close())
	expvar.Publish("fabric", expvar.Func(func() any { return ep.Stats() }))
	expvar.Publish("peers", expvar.Func(func() any { return ep.Peers() }))

	peer, err := ep.AV().Insert(ctx, gone.Name())
	check(err)
	check(ep.PostSend(nil, peer, "hello"))
	_ = ep.Connect(ctx, peer) // so that a dial has failed

	var stats fabric.Stats
	var peers []struct {
		Addr, Waiting string
		Paths         []struct{ Err string }
	}
	check(json.Unmarshal([]byte(expvar.Get("fabric").String()), &stats))
	check(json.Unmarshal([]byte(expvar.Get("peers").String()), &peers))
	fmt.Println(stats.TxPending, peers[0].Addr == gone.Name(), strings.Contains(peers[0].Paths[0].Err, "nothing listens"))
	check(ep.Disconnect(peer))
	check(ep.Close())
	// Output: 1 true true
}
