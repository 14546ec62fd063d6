// Workers is a service that starts several workers, and hands their names to a client on another host. Each
// worker listens on all addresses, and its name is still one that the client can reach.
//
//	workers -listen :7000
//	workers server:7000
//
// On a host with several networks, -domain or FI_TCP_IFACE picks one by its interface or subnet, and -near picks
// the one that leads to a given host. FI_PROVIDER picks the provider.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all"
)

var (
	listen = flag.String("listen", "", "serve one client at this `address`")
	count  = flag.Int("n", 3, "how many workers to start")
	domain = flag.String("domain", "", "put the workers on this `interface` or subnet")
	near   = flag.String("near", "", "put the workers on the interface that leads to this `host`")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	var err error
	switch {
	case *listen != "" && flag.NArg() == 0 && *count > 0:
		err = serve(context.Background(), *listen)
	case *listen == "" && flag.NArg() == 1 && flag.Arg(0) != "help":
		err = hire(context.Background(), flag.Arg(0))
	default:
		err = errors.New("usage: workers -listen ADDRESS [-n COUNT] [-domain INTERFACE] [-near HOST], or workers ADDRESS")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, address string) error {
	service, err := fabric.Open(ctx, fabric.Hints{Source: address})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	names := make([]string, *count)
	for i := range names {
		worker, err := fabric.Open(ctx, fabric.Hints{Domain: *domain, Dest: *near})
		if err != nil {
			return err
		}
		names[i] = worker.Name()
		group.Go(func() error { return answerOnce(ctx, worker, bytes.ToUpper) })
	}
	fmt.Println(service.Name())
	group.Go(func() error {
		return answerOnce(ctx, service, func([]byte) []byte { return []byte(strings.Join(names, " ")) })
	})
	return group.Wait()
}

// answerOnce replies to whoever asks first, and closes ep. The reply goes by the connection that the request came by.
func answerOnce(ctx context.Context, ep *fabric.Endpoint, answer func(request []byte) []byte) error {
	request, err := receive(ctx, ep, av.Any)
	if err == nil {
		err = ep.Send(ctx, answer(request.Buf), request.Source)
	}
	return errors.Join(err, ep.Close())
}

func receive(ctx context.Context, ep *fabric.Endpoint, from av.Addr) (cq.Entry, error) {
	return ep.Do(ctx, &fabric.Op{Kind: fabric.OpRecv, Peer: from, MaxAlloc: 1 << 20})
}

func hire(ctx context.Context, service string) (err error) {
	ep, err := fabric.Open(ctx, fabric.Hints{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ep.Close()) }()
	names, err := ask(ctx, ep, service, "workers?")
	if err != nil {
		return err
	}
	for i, name := range strings.Fields(names) {
		result, err := ask(ctx, ep, name, fmt.Sprint("job ", i))
		if err != nil {
			return err
		}
		fmt.Printf("%q answered %q\n", name, result)
	}
	return nil
}

func ask(ctx context.Context, ep *fabric.Endpoint, name, request string) (string, error) {
	peer, err := ep.AV().Insert(ctx, name)
	if err != nil {
		return "", err
	}
	if err := ep.Send(ctx, []byte(request), peer); err != nil {
		return "", err
	}
	reply, err := receive(ctx, ep, peer)
	return string(reply.Buf), err
}
