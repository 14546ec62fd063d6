// Echo is a server with a handler for each connection, and its client. The client sends a size and then that
// many random bytes, and compares what comes back. The two can be of different architectures.
//
//	echo -listen :7000
//	echo server:7000
//
// With -gpu, the server receives each frame into its GPU, inverts it there, and sends it back from there.
// FI_PROVIDER picks the provider.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all"
)

const (
	messageSize = 1 << 20
	maxSize     = 64 << 20
)

func main() {
	log.SetFlags(0)
	listen := flag.String("listen", "", "serve at this `address`")
	onGPU := flag.Bool("gpu", false, "as the server, invert each frame on the first NVIDIA GPU")
	timeout := flag.Duration("timeout", 10*time.Second, "the client's deadline, such as 30s")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch {
	case *listen != "" && flag.NArg() == 0 && *onGPU:
		err = serveOnGPU(ctx, *listen)
	case *listen != "" && flag.NArg() == 0:
		err = serve(ctx, *listen, fabric.CapMsg, echo)
	case *listen == "" && !*onGPU && flag.NArg() == 1 && flag.Arg(0) != "help":
		err = ask(ctx, flag.Arg(0), *timeout)
	default:
		err = errors.New("usage: echo [-gpu] -listen ADDRESS, or echo [-timeout DURATION] ADDRESS")
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// answerFunc receives a frame of at most this size, and sends the reply.
type answerFunc func(ctx context.Context, ep *fabric.Endpoint, size int64) error

func serve(ctx context.Context, address string, caps fabric.Caps, answer answerFunc) (err error) {
	found, err := fabric.GetInfo(ctx, fabric.Hints{Type: fabric.MSG, Caps: caps, Source: address})
	if err != nil {
		return err
	}
	f, err := fabric.OpenFabric(found[0])
	if err != nil {
		return err
	}
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer func() { err = errors.Join(err, f.Close()) }()
	domain, err := f.OpenDomain(fabric.DomainAttr{})
	if err != nil {
		return err
	}
	listener, err := f.Listen(fabric.ListenAttr{})
	if err != nil {
		return err
	}
	fmt.Println(listener.Name())

	for {
		request, err := listener.Next(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		handlers.Go(func() {
			ep, err := domain.Accept(request, nil, fabric.EndpointAttr{})
			if err == nil {
				err = errors.Join(handle(ctx, ep, answer), ep.Close())
			}
			if err != nil && ctx.Err() == nil {
				log.Print(err)
			}
		})
	}
}

// handle answers frames until the client closes.
func handle(ctx context.Context, ep *fabric.Endpoint, answer answerFunc) error {
	for {
		var header [8]byte
		if _, err := ep.Recv(ctx, header[:], av.Any); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		size := binary.LittleEndian.Uint64(header[:])
		if size > maxSize {
			return fmt.Errorf("%s announced %d bytes, and the limit is %d", ep.Peer(), size, maxSize)
		}
		if err := answer(ctx, ep, int64(size)); err != nil {
			return err
		}
	}
}

func echo(ctx context.Context, ep *fabric.Endpoint, size int64) error {
	message, err := ep.Recv(ctx, make([]byte, size), av.Any)
	if err != nil {
		return err
	}
	return ep.Send(ctx, message.Buf, av.Any)
}

func ask(ctx context.Context, address string, timeout time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ep, err := fabric.Open(ctx, fabric.Hints{Type: fabric.MSG, Dest: address})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ep.Close()) }()

	message := make([]byte, messageSize)
	_, _ = rand.Read(message) // it cannot fail
	if err := ep.Send(ctx, binary.LittleEndian.AppendUint64(nil, messageSize), av.Any); err != nil {
		return err
	}
	if err := ep.Send(ctx, message, av.Any); err != nil {
		return err
	}
	reply, err := ep.Recv(ctx, make([]byte, messageSize), av.Any)
	if err != nil {
		return err
	}
	switch {
	case bytes.Equal(reply.Buf, message):
		fmt.Printf("%d bytes came back over %s\n", reply.Len, ep.Info().Provider)
	case slices.EqualFunc(reply.Buf, message, func(got, sent byte) bool { return got == ^sent }):
		fmt.Printf("%d bytes came back inverted over %s\n", reply.Len, ep.Info().Provider)
	default:
		return errors.New("the echo differs from the message")
	}
	return nil
}
