// Reply connects two processes. The server sends 4 KiB as soon as it accepts, and the client sends them back.
// Neither registers memory, and it does not matter how late a receive is posted.
//
//	reply -listen :7000
//	reply server:7000
//
// FI_PROVIDER picks the provider.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all"
)

const size = 4096

var (
	listen = flag.String("listen", "", "serve one client at this `address`")
	delay  = flag.Duration("delay", 0, "how long to wait before receiving, such as 2s")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	var err error
	switch {
	case *listen != "" && flag.NArg() == 0:
		err = serve(context.Background(), *listen)
	case *listen == "" && flag.NArg() == 1 && flag.Arg(0) != "help":
		err = answer(context.Background(), flag.Arg(0))
	default:
		err = errors.New("usage: reply -listen ADDRESS, or reply ADDRESS")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, address string) (err error) {
	found, err := fabric.GetInfo(ctx, fabric.Hints{Type: fabric.MSG, Source: address})
	if err != nil {
		return err
	}
	f, err := fabric.OpenFabric(found[0])
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	ep, err := accept(ctx, f)
	if err != nil {
		return err
	}

	message := make([]byte, size)
	_, _ = rand.Read(message) // it never fails
	if err := ep.Send(ctx, message, av.Any); err != nil {
		return err
	}
	time.Sleep(*delay)
	reply, err := ep.Recv(ctx, make([]byte, size), av.Any)
	if err != nil {
		return fmt.Errorf("no reply: %w", err)
	}
	if !bytes.Equal(reply.Buf, message) {
		return errors.New("the reply differs from the message")
	}
	fmt.Printf("%d bytes came back over %s\n", reply.Len, ep.Info().Provider)
	return nil
}

// accept prints where it listens, and waits for one client.
func accept(ctx context.Context, f *fabric.Fabric) (*fabric.Endpoint, error) {
	domain, err := f.OpenDomain(fabric.DomainAttr{})
	if err != nil {
		return nil, err
	}
	listener, err := f.Listen(fabric.ListenAttr{})
	if err != nil {
		return nil, err
	}
	fmt.Println(listener.Name())
	request, err := listener.Next(ctx)
	if err != nil {
		return nil, err
	}
	return domain.Accept(request, nil, fabric.EndpointAttr{})
}

func answer(ctx context.Context, server string) (err error) {
	ep, err := fabric.Open(ctx, fabric.Hints{Type: fabric.MSG, Dest: server})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ep.Close()) }()
	fmt.Println("connected to", ep.Peer())

	time.Sleep(*delay)
	message, err := ep.Recv(ctx, make([]byte, size), av.Any)
	if err != nil {
		return err
	}
	return ep.Send(ctx, message.Buf, av.Any)
}
