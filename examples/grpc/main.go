// Grpc is a gRPC server and client over package fabnet, and for comparison over TCP or a Unix socket. The client
// prints the mean time of a call, or with -stream of a message, in microseconds.
//
//	FI_PROVIDER=shm go run . -listen localhost:7000
//	FI_PROVIDER=shm go run . -dial localhost:7000
//
// It is a module of its own, so that the library does not depend on gRPC.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
)

// maxSize leaves room for the framing in gRPC's default limit on a message.
const maxSize = 4<<20 - 16

var (
	network  = flag.String("network", overFabric, "fabric, tcp or unix")
	listenAt = flag.String("listen", "", "serve at this `address`")
	dialTo   = flag.String("dial", "", "call the server at this `address`")
	timed    = flag.Int("n", 1000, "the number of calls to time")
	warmup   = flag.Int("warmup", 100, "the number of calls before those")
	size     = flag.Int("size", 64, "the `bytes` in a message")
	stream   = flag.Bool("stream", false, "send the messages one way on a stream")
	callers  = flag.Int("callers", 1, "the number of goroutines that each make that many calls")
	beside   = flag.Int("beside", 0, "keep so many `streams` of 4 MiB messages going meanwhile")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch {
	case (*listenAt == "") == (*dialTo == "") || flag.NArg() > 0:
		err = errors.New("give one of -listen ADDRESS and -dial ADDRESS")
	case *timed < 1 || *callers < 1 || *size < 0 || *size > maxSize:
		err = fmt.Errorf("-n and -callers must be at least 1, and -size from 0 to %d", maxSize)
	case *listenAt != "":
		err = serve(ctx)
	default:
		err = measure(ctx)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context) error {
	l, err := listen(ctx, *network, *listenAt)
	if err != nil {
		return err
	}
	fmt.Println(l.Addr())
	server := grpc.NewServer()
	server.RegisterService(&service, nil)
	context.AfterFunc(ctx, server.Stop)
	if err := server.Serve(l); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func measure(ctx context.Context) (err error) {
	c, err := connect(*network, *dialTo)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	run, payload := echoAll, make([]byte, *size)
	if *stream {
		run = streamAll
	}
	_, _ = rand.Read(payload) // it cannot fail
	var streams sync.WaitGroup
	defer streams.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	for range *beside {
		streams.Go(func() { stop(streamAll(ctx, c, make([]byte, maxSize), math.MaxInt)) })
	}
	runAll := func(n int) error {
		failures := make([]error, *callers)
		var all sync.WaitGroup
		for i := range failures {
			all.Go(func() { failures[i] = run(ctx, c, payload, n) })
		}
		all.Wait()
		return cmp.Or(failures...)
	}
	if err := runAll(max(*warmup, 0)); err != nil {
		return err
	}
	start := time.Now()
	if err := runAll(*timed); err != nil {
		return err
	}
	fmt.Printf("{\"usec\": %.3f}\n", time.Since(start).Seconds()*1e6/float64(*timed)/float64(*callers))
	return nil
}
