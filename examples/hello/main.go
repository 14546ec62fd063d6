// Hello passes one message between two processes, which can start in either order.
//
//	hello         receives, at localhost:1234
//	hello -send   sends, from localhost:4321, and exits
//
// FI_PROVIDER picks the provider.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all"
)

var (
	send     = flag.Bool("send", false, "be the sender")
	sender   = flag.String("sender", "localhost:4321", "the sender's `address`")
	receiver = flag.String("receiver", "localhost:1234", "the receiver's `address`")
	room     = flag.Uint("room", 64, "the `size` of the receiver's buffer")
	timeout  = flag.Duration("timeout", time.Minute, "how long the receiver waits, such as 30s")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 {
		log.Fatal("usage: hello [-send] [FLAGS]; -h lists them")
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), *timeout)
	defer cancel()
	own, other := *receiver, *sender
	if *send {
		own, other = other, own
	}
	ep, err := fabric.Open(ctx, fabric.Hints{Source: own})
	if err != nil {
		return err
	}
	// Close waits until the peer has the message, and reports if it never got there.
	defer func() { err = errors.Join(err, ep.Close()) }()

	peer, err := ep.AV().Insert(ctx, other)
	if err != nil {
		return err
	}
	if *send {
		return ep.Inject(ctx, []byte("Hello\x00"), peer)
	}

	if err := ep.PostRecv(make([]byte, *room), peer, nil); err != nil {
		return err
	}
	entries := make([]cq.Entry, 1)
	if _, err := ep.RxCQ().Wait(ctx, entries); err != nil {
		return fmt.Errorf("no message from %v: %w", peer, err)
	}
	fmt.Printf("%q, of %d bytes, over %s\n", entries[0].Buf, entries[0].Len, ep.Info().Provider)
	return entries[0].Err
}
